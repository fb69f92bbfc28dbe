"""A run's images, in a fixed order, cut into Lightning's epochs. No loader processes are used."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule

from urine_lab.augment.draws import stream_key
from urine_lab.tasks.base import Job

# A run can be checkpointed after each stage.
MOST_STEPS_IN_A_STAGE = 200


@dataclass(frozen=True)
class Loader:
    """Starts afresh for each pass. Lightning reads ahead and starts again, so a bare generator loses batches."""

    start: Callable[[], Iterator[Any]]
    length: int

    def __iter__(self) -> Iterator[Any]:
        return self.start()

    def __len__(self) -> int:
        return self.length


def sample_order(n_train: int, n_images: int | None, length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training row and the sample id of each image shown. The id alone fixes row and augmentation."""

    def shuffled_rounds(size: int, total: int, stream: str) -> np.ndarray:
        rng = np.random.default_rng(stream_key(seed, stream))
        return np.concatenate([rng.permutation(size) for _ in range(math.ceil(total / size))])[:total]

    samples = shuffled_rounds(n_images, length, "pool") if n_images else np.arange(length)
    return shuffled_rounds(n_train, n_images or length, "crops")[samples], samples


class Stages(LightningDataModule):
    def __init__(self, job: Job[Any], validations: int, device: str) -> None:
        super().__init__()
        assert job.budget is not None
        self.job, self.budget, self.device = job, job.budget, device
        steps = self.budget.steps
        places, self.samples = sample_order(
            len(job.train), job.policy.n_images, steps * self.budget.batch_size, job.split_seed
        )
        self.rows = job.train[places]
        self.validations = min(validations, steps)
        self.stages_per_validation = math.ceil(steps / self.validations / MOST_STEPS_IN_A_STAGE)
        self.stages = self.validations * self.stages_per_validation

    @abstractmethod
    def passes(self, rows: np.ndarray, samples: np.ndarray) -> Iterator[Any]:
        """The batches of these images, each in `budget.passes_per_step` parts."""

    def train_dataloader(self) -> Loader:
        stage = self.trainer.current_epoch if self.trainer else 0
        first, last = (self.budget.steps * edge // self.stages for edge in (stage, stage + 1))
        part = slice(first * self.budget.batch_size, last * self.budget.batch_size)
        return Loader(
            lambda: self.passes(self.rows[part], self.samples[part]), (last - first) * self.budget.passes_per_step
        )
