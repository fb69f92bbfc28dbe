"""The Lightning module that trains a RetinaNet. It is trained on tiles, and validated on whole photos."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn

from urine_lab.metrics.average_precision import AveragePrecision
from urine_lab.metrics.detection import Detections
from urine_lab.models.anchors import GEOMETRY_FILE
from urine_lab.models.detection_loss import DetectionLoss, Regions
from urine_lab.models.retinanet import Outputs, RetinaNet, finder
from urine_lab.models.weights import save_weights
from urine_lab.tasks.base import Curves
from urine_lab.tasks.detector.data import TileDataModule, WholePhoto
from urine_lab.tasks.detector.scanning import Finder, detect, scan
from urine_lab.tasks.detector.scoring import detections
from urine_lab.tasks.fine_tuning_module import FineTuningModule
from urine_lab.tasks.optimisation import Optimisation


class DetectorModule(FineTuningModule):
    network: RetinaNet

    def __init__(
        self,
        network: RetinaNet,
        loss: Callable[[Outputs, Any], torch.Tensor],
        scored_as: Mapping[str, str],
        optimisation: Optimisation,
        *,
        max_overlap: float,
        level_background: bool,
    ) -> None:
        super().__init__(network, optimisation)
        self.loss, self.max_overlap, self.level_background = loss, max_overlap, level_background
        classes, self._scored_index = np.unique(list(scored_as.values()), return_inverse=True)
        self.average_precision = AveragePrecision(len(classes))
        self._find: Finder | None = None

    @property
    def backbone(self) -> nn.Module:
        return self.network.body

    def forward(self, images: torch.Tensor) -> Outputs:
        return self.network(images)

    def loss_of(self, batch: tuple[torch.Tensor, Regions]) -> torch.Tensor:
        images, regions = batch
        outputs = self(images)
        with torch.autocast(self.device.type, enabled=False):
            return self.loss(outputs, regions if isinstance(self.loss, DetectionLoss) else regions.by_image())

    def validation_step(self, photo: WholePhoto, index: int) -> None:
        found = self.predict_step(photo, index)
        found[:, 5] = torch.from_numpy(self._scored_index[found[:, 5].long().numpy()])
        self.average_precision.update(found, torch.from_numpy(photo.regions))

    def on_validation_epoch_end(self) -> None:
        self._log_precisions("val")

    def test_step(self, photo: WholePhoto, index: int) -> None:
        self.validation_step(photo, index)

    def on_test_epoch_end(self) -> None:
        self._log_precisions("test")

    def predict_step(self, photo: WholePhoto, index: int) -> torch.Tensor:
        """A row of corners, score and trained class for each box, before any threshold."""
        if index == 0 or not self._find:  # the weights may have changed since the last pass
            self._find = finder(self.network, self.max_overlap, self.device)
        return torch.from_numpy(scan(photo.pixels, photo.original_size, self._find, level=self.level_background))

    def detect(self, photo: Image.Image, scale: float) -> np.ndarray:
        """With the weights of the last pass."""
        assert self._find is not None
        return detect(photo, scale, self._find, level=self.level_background)

    def _log_precisions(self, partition: str) -> None:
        figures = self.average_precision.compute()
        self.log_dict({f"{partition}_{name}": value for name, value in (figures | {"score": figures["map50"]}).items()})
        self.average_precision.reset()


class FittedDetector(NamedTuple):
    module: DetectorModule
    data: TileDataModule
    curves: Curves
    kept_share: float

    def score_rows(self, rows: np.ndarray) -> Detections:
        found = (self.module.predict_step(photo, index).numpy() for index, photo in enumerate(self.data.plain(rows)))
        return detections(self.data.job, dict(zip(rows, found, strict=True)))

    def detect(self, photo: Image.Image, zoom: float) -> np.ndarray:
        return self.module.detect(photo, self.data.geometry.scale * zoom)

    def save(self, folder: Path) -> None:
        save_weights(self.module.network, folder)
        (folder / GEOMETRY_FILE).write_text(self.data.geometry.model_dump_json(indent=1))
