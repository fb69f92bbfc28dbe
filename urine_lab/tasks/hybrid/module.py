"""The Lightning module of the hybrid model. Its steps extract features, and the last of an epoch fits the pipeline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningModule
from sklearn.pipeline import Pipeline

from urine_lab.data.crops import extents_of
from urine_lab.features.blocks import Block, ImageBlock, Size, extractors_of
from urine_lab.features.extraction import Extraction
from urine_lab.models.estimators import class_scores
from urine_lab.models.weights import save_weights
from urine_lab.tasks.crop_metrics import CropMetrics
from urine_lab.tasks.hybrid.data import CropRows, ViewDataModule
from urine_lab.tasks.hybrid.pipeline import fitted_parts, make_pipeline
from urine_lab.tasks.hybrid.predictor import FITTED_FILE


class HybridModule(LightningModule):
    """Nothing here is learnt by gradient descent, so it stops its trainer after one epoch."""

    def __init__(
        self, blocks: Mapping[str, Block], criterion: str, estimator: Any, scored_as: Mapping[str, str]
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.blocks, self.criterion, self.estimator, self.n_classes = blocks, criterion, estimator, len(scored_as)
        self.metrics = CropMetrics(scored_as)
        self.pipeline: Pipeline | None = None
        self._collected: list[tuple[list[np.ndarray], np.ndarray]] = []

    def configure_optimizers(self) -> None:
        return None

    def extract(self, batch: CropRows) -> list[np.ndarray]:
        """Each block's features. Those that the cache has are not computed again."""
        return [
            Extraction(block, batch.view, batch.crops, batch.cache).of(batch.rows, str(self.device))
            if isinstance(block, ImageBlock)
            else Size.measure(extents_of(batch.crops)[batch.rows])
            for block in self.blocks.values()
        ]

    def training_step(self, batch: CropRows, index: int) -> None:
        self._collected.append((self.extract(batch), batch.targets))
        if index + 1 == self.trainer.num_training_batches:
            widths = [features.shape[1] for features in self._collected[0][0]]
            features, targets = (
                np.block([own for own, _ in self._collected]),
                np.hstack([own for _, own in self._collected]),
            )
            self._collected.clear()
            self.pipeline = make_pipeline(self.blocks, widths, self.criterion, self.estimator, batch.cache)
            self.pipeline.fit(features, targets)
            self.trainer.should_stop = True

    def validation_step(self, batch: CropRows, index: int) -> None:
        if self.pipeline:  # a sanity check comes before the fit
            self.metrics.update(
                self.predict_step(batch, index).to(self.device), torch.tensor(batch.targets, device=self.device)
            )

    def on_validation_epoch_end(self) -> None:
        if self.pipeline:
            self.metrics.log_to(self, "val")

    def test_step(self, batch: CropRows, index: int) -> None:
        self.validation_step(batch, index)

    def on_test_epoch_end(self) -> None:
        self.metrics.log_to(self, "test")

    def predict_step(self, batch: CropRows, index: int) -> torch.Tensor:
        """Uncalibrated scores, with a column for each trained class in sorted order."""
        if not self.pipeline:
            raise RuntimeError("This module has not been fitted.")
        features = self.pipeline[:-1].transform(np.hstack(self.extract(batch)))
        return torch.from_numpy(class_scores(self.pipeline[-1], features, self.n_classes))


class FittedHybrid(NamedTuple):
    module: HybridModule
    data: ViewDataModule

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.vstack([self.module.predict_step(batch, 0).numpy() for batch in self.data.plain(rows)])

    def save(self, folder: Path) -> None:
        import skops.io  # slow to import, and most runs save nothing

        save_weights(extractors_of(self.module.blocks, load=True), folder)
        skops.io.dump(fitted_parts(self.module.pipeline, list(self.module.blocks)), folder / FITTED_FILE)
