"""The classifier's data module: batches straight from cached pixels, with no loader processes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from urine_lab.augment.backends import Augmenter, shrink, source_side
from urine_lab.augment.draws import stream_key
from urine_lab.tasks.base import Budget, Job

# Training is cut into this many of Lightning's epochs, with a validation pass after each.
STAGES = 5
Batch = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Loader:
    """Starts afresh for each pass. Lightning reads ahead and starts again, so a bare generator loses batches."""

    start: Callable[[], Iterator[Batch]]
    length: int

    def __iter__(self) -> Iterator[Batch]:
        return self.start()

    def __len__(self) -> int:
        return self.length


def sample_order(n_train: int, n_images: int | None, length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training crop and the sample id of each image shown. The id alone fixes crop and augmentation."""

    def shuffled_rounds(size: int, total: int, stream: str) -> np.ndarray:
        rng = np.random.default_rng(stream_key(seed, stream))
        return np.concatenate([rng.permutation(size) for _ in range(math.ceil(total / size))])[:total]

    samples = shuffled_rounds(n_images, length, "pool") if n_images else np.arange(length)
    return shuffled_rounds(n_train, n_images or length, "crops")[samples], samples


class CropBatches(LightningDataModule):
    def __init__(self, job: Job, budget: Budget, size: int, device: str) -> None:
        super().__init__()
        self.job, self.budget, self.size, self.device = job, budget, size, device
        self.sources = torch.from_numpy(job.crops.pixels(source_side(size), job.cache))
        if device != "cpu" and self.sources.nbytes < torch.cuda.mem_get_info(device)[0] / 4:
            self.sources = self.sources.to(device)
        self.targets = torch.tensor(job.crops.targets, device=device)
        self.augmenter = Augmenter(job.policy, size, job.split_seed, device)

        shown = budget.steps * budget.batch_size
        crops, self.samples = sample_order(len(job.train), job.policy.n_images, shown, job.split_seed)
        self.rows = job.train[crops]
        self.stages = min(STAGES, budget.steps)

    def train_dataloader(self) -> Loader:
        stage = self.trainer.current_epoch if self.trainer else 0
        size, passes = self.budget.batch_size, self.budget.passes_per_step
        first, last = (self.budget.steps * edge // self.stages for edge in (stage, stage + 1))
        rows, samples = self.rows[first * size : last * size], self.samples[first * size : last * size]

        def start() -> Iterator[Batch]:
            images = self.augmenter.batches(self.sources, rows, samples, size)
            for batch, targets in zip(images, self.targets[torch.from_numpy(rows)].split(size), strict=True):
                yield from zip(batch.tensor_split(passes), targets.tensor_split(passes), strict=True)

        return Loader(start, (last - first) * passes)

    def val_dataloader(self) -> Loader:
        return self.plain(self.job.val)

    def plain(self, rows: np.ndarray) -> Loader:
        """These rows without augmentation."""
        # Small batches stay in a CPU's cache; a GPU needs large ones to be busy.
        parts = torch.from_numpy(rows).split(32 if self.device == "cpu" else 256)
        return Loader(
            lambda: ((shrink(self.sources[part].to(self.device), self.size), self.targets[part]) for part in parts),
            len(parts),
        )
