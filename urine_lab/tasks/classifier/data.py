"""The classifier's data module: batches straight from cached pixels."""

from collections.abc import Iterator

import numpy as np
import torch

from urine_lab.augment.backends import Augmenter, shrink, source_side
from urine_lab.core.devices import on_device, resident
from urine_lab.data.crops import Crops
from urine_lab.tasks.base import Job
from urine_lab.tasks.step_data import Loader, StepDataModule

Batch = tuple[torch.Tensor, torch.Tensor]
GPU_BATCH = 256


class CropDataModule(StepDataModule):
    def __init__(self, job: Job[Crops], test: np.ndarray | None, device: str, size: int) -> None:
        super().__init__(job, test, device, len(job.train))
        self.size = size
        self.sources = resident(job.data.pixels(source_side(size), job.cache), f"{job.data.digest} {size}", device)
        self.targets = torch.tensor(job.data.targets, device=device)
        self.augmenter = Augmenter(job.policy, size, job.split_seed, device)

    def passes(self, rows: np.ndarray, samples: np.ndarray) -> Iterator[Batch]:
        size, passes = self.budget.batch_size, self.budget.passes_per_step
        images = self.augmenter.batches(self.sources, rows, samples, size)
        for batch, targets in zip(images, self.targets[on_device(rows, self.device)].split(size), strict=True):
            yield from zip(batch.tensor_split(passes), targets.tensor_split(passes), strict=True)

    def plain(self, rows: np.ndarray) -> Loader:
        # Small batches stay in a CPU's cache; a GPU needs large ones to be busy.
        size = 32 if self.device == "cpu" else GPU_BATCH
        parts = [rows[start : start + size] for start in range(0, max(1, len(rows)), size)]
        return Loader(lambda: map(self._plain_batch, parts), len(parts))

    def _plain_batch(self, rows: np.ndarray) -> Batch:
        sources = self.sources[on_device(rows, self.sources.device)].to(self.device)
        return shrink(sources, self.size), self.targets[on_device(rows, self.device)]
