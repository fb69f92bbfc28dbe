"""The hybrid model's data module. A batch names crops, so that their features can come from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from urine_lab.data.crops import Crops
from urine_lab.features.extraction import View
from urine_lab.tasks.base import Job
from urine_lab.tasks.step_data import Loader, RowsDataModule


@dataclass(frozen=True)
class CropRows:
    crops: Crops
    rows: np.ndarray
    view: View | None  # None for the plain crops
    cache: Path

    @property
    def targets(self) -> np.ndarray:
        return self.crops.targets[self.rows]


class ViewDataModule(RowsDataModule):
    """A batch for each view of the training crops: reading the cache in small batches would be slow."""

    def __init__(self, job: Job[Crops], test: np.ndarray | None, views: Sequence[View | None]) -> None:
        super().__init__(job, test)
        self.views = views

    def train_dataloader(self) -> Loader:
        job = self.job
        return Loader(lambda: (CropRows(job.data, job.train, view, job.cache) for view in self.views), len(self.views))

    def plain(self, rows: np.ndarray) -> Loader:
        return Loader(lambda: [CropRows(self.job.data, rows, None, self.job.cache)], 1)

    def transfer_batch_to_device(self, batch: CropRows, *_: object) -> CropRows:
        return batch
