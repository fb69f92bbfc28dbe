"""A run's images, in a fixed order, cut into Lightning's epochs. No loader processes are used."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule

from urine_lab.augment.draws import stream_key
from urine_lab.tasks.base import Job

# A run can be checkpointed after each epoch.
MOST_STEPS_IN_AN_EPOCH = 200


@dataclass(frozen=True)
class Loader:
    """Starts afresh for each pass. Lightning reads ahead and starts again, so a bare generator loses batches."""

    start: Callable[[], Iterable[Any]]
    length: int

    def __iter__(self) -> Iterator[Any]:
        return iter(self.start())

    def __len__(self) -> int:
        return self.length


def sample_order(n_train: int, n_images: int | None, length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training row and the sample id of each image shown. The id alone fixes row and augmentation."""

    def shuffled_rounds(size: int, total: int, stream: str) -> np.ndarray:
        rng = np.random.default_rng(stream_key(seed, stream))
        return np.concatenate([rng.permutation(size) for _ in range(math.ceil(total / size))])[:total]

    samples = shuffled_rounds(n_images, length, "pool") if n_images else np.arange(length)
    return shuffled_rounds(n_train, n_images or length, "crops")[samples], samples


class RowsDataModule(LightningDataModule):
    """The rows of a job, and test rows where somebody gives them. `predict` takes the test rows."""

    def __init__(self, job: Job[Any], test: np.ndarray | None) -> None:
        super().__init__()
        self.job, self._test = job, job.val[:0] if test is None else test

    @abstractmethod
    def plain(self, rows: np.ndarray) -> Loader:
        """These rows without augmentation."""

    def val_dataloader(self) -> Loader:
        return self.plain(self.job.val)

    def test_dataloader(self) -> Loader:
        return self.plain(self._test)

    def predict_dataloader(self) -> Loader:
        return self.plain(self._test)


class StepDataModule(RowsDataModule):
    """An epoch is one round through the training set, unless `divide_budget` has shared out the budget's steps."""

    def __init__(self, job: Job[Any], test: np.ndarray | None, device: str, images_in_a_round: int) -> None:
        super().__init__(job, test)
        assert job.budget is not None
        self.budget, self.device = job.budget, device
        self._steps_in_a_round = math.ceil((job.policy.n_images or images_in_a_round) / self.budget.batch_size)
        self._edges: list[int] | None = None

    def divide_budget(self, validations: int) -> tuple[int, int]:
        """The number of epochs, and how many of them lie between two validations."""
        steps = self.budget.steps
        validations = min(validations, steps)
        between = math.ceil(steps / validations / MOST_STEPS_IN_AN_EPOCH)
        edges = [steps * edge // (validations * between) for edge in range(validations * between)]
        last = max(1, round(self.budget.kept_share * steps))
        self._edges = [*(edge for edge in edges if edge < last), last]
        return len(self._edges) - 1, between

    @abstractmethod
    def passes(self, rows: np.ndarray, samples: np.ndarray) -> Iterator[Any]:
        """The batches of these images, each in `budget.passes_per_step` parts."""

    def train_dataloader(self) -> Loader:
        first, last = self._steps_of_this_epoch()
        return Loader(self._this_epoch, (last - first) * self.budget.passes_per_step)

    def _steps_of_this_epoch(self) -> tuple[int, int]:
        epoch = self.trainer.current_epoch if self.trainer else 0
        if self._edges:
            epoch = min(epoch, len(self._edges) - 2)  # a callback may add one, as stochastic weight averaging does
            return self._edges[epoch], self._edges[epoch + 1]
        return epoch * self._steps_in_a_round, (epoch + 1) * self._steps_in_a_round

    def _this_epoch(self) -> Iterator[Any]:
        job, (first, last) = self.job, (step * self.budget.batch_size for step in self._steps_of_this_epoch())
        places, samples = sample_order(len(job.train), job.policy.n_images, last, job.split_seed)
        return self.passes(job.train[places[first:]], samples[first:])
