"""The Lightning module that trains a RetinaNet."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from urine_lab.data.photos import Photos
from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import Detections
from urine_lab.models.anchors import GEOMETRY_FILE, Geometry
from urine_lab.models.detection_loss import Targets, detection_loss
from urine_lab.models.folding import folded
from urine_lab.models.retinanet import Finding, RetinaNet
from urine_lab.models.weights import load_weights, save_weights
from urine_lab.tasks.base import Curves, Graph, Job, Watch
from urine_lab.tasks.descent_module import DescentModule
from urine_lab.tasks.detector import Detector
from urine_lab.tasks.scanning import Finder, detect, scan
from urine_lab.tasks.tiles import Tiles


def build_network(settings: Detector, geometry: Geometry, n_classes: int, *, load: bool) -> RetinaNet:
    network = RetinaNet(
        settings.create_stages(settings.strides, load=load),
        n_classes=n_classes,
        channels=settings.channels,
        head_depth=settings.head_depth,
        normalised=settings.normalised,
        anchor_sizes=geometry.anchor_sizes,
        anchor_ratios=geometry.anchor_ratios,
    )
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def finder(network: RetinaNet, settings: Detector, device: str) -> Finder:
    example = torch.randint(100, 156, (1, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    fast = Finding(folded(network.to(device), example.to(device)), settings.max_overlap)

    @torch.inference_mode()
    def find(pixels: np.ndarray) -> np.ndarray:
        # Half precision would round the corners to several pixels.
        with torch.autocast(torch.device(device).type, enabled=False):
            return fast(torch.from_numpy(pixels).to(device)).cpu().numpy()

    return find


def detections(job: Job[Photos], found: dict[int, np.ndarray]) -> Detections:
    """What was found in some photos, beside what is in them, by scored class."""
    photos = job.data
    frame = pd.DataFrame(np.concatenate(list(found.values())), columns=[*CORNERS, "score", "label"])
    frame["photo"] = np.repeat(list(found), [len(rows) for rows in found.values()])
    frame["label"] = np.array(list(photos.scored_as.values()))[frame["label"].astype(int)]
    regions = photos.regions(job.train, "scored")
    return Detections.of(frame, regions[regions["photo"].isin(found)], pd.Index(photos.scored_classes), len(found))


class DetectorModule(DescentModule):
    network: RetinaNet
    data: Tiles

    def __init__(self, settings: Detector, geometry: Geometry, data: Tiles, watch: Watch) -> None:
        super().__init__(settings, data, watch)
        self.settings = settings
        self.network = build_network(settings, geometry, len(data.job.data.trained_classes), load=True)
        self.best: dict[str, torch.Tensor] | None = None

    @property
    def backbone(self) -> nn.Module:
        return self.network.body

    def loss(self, batch: tuple[torch.Tensor, list[Targets]]) -> torch.Tensor:
        images, targets = batch
        outputs = self.network(images)
        with torch.autocast(self.device.type, enabled=False):
            return detection_loss(outputs, targets, self.settings.loss, self.settings.matches)

    def look_at(self, photo: int, find: Finder) -> np.ndarray:
        width, height = self.data.job.data.rows[["width", "height"]].iloc[photo]
        return scan(self.data.pixels[photo], (width, height), find, level=self.settings.level_background)

    def on_validation_epoch_start(self) -> None:
        self._find = finder(self.network, self.settings, self.data.device)
        self._found: dict[int, np.ndarray] = {}

    def validation_step(self, photo: int, index: int) -> None:
        self._found[photo] = self.look_at(photo, self._find)

    def validation_scores(self) -> dict[str, float]:
        precisions = np.nanmean(detections(self.data.job, self._found).average_precisions(), axis=0)
        earlier = [score for _, score in self.curves.get("val_map50", [])]
        if self.settings.keep == "best" and precisions[0] >= max(earlier, default=0):
            self.best = copy.deepcopy(self.network.state_dict())
        return {"val_map50": float(precisions[0]), "val_map": float(precisions.mean())}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["best"] = self.best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.best = checkpoint["best"]


@dataclass(frozen=True)
class FittedDetector:
    module: DetectorModule
    geometry: Geometry
    find: Finder
    curves: Curves

    def score_rows(self, rows: np.ndarray) -> Detections:
        return detections(self.module.data.job, {photo: self.module.look_at(photo, self.find) for photo in rows})

    def detect(self, photo: Image.Image, zoom: float) -> np.ndarray:
        return detect(photo, self.geometry.scale * zoom, self.find, level=self.module.settings.level_background)

    def save(self, folder: Path) -> None:
        save_weights(self.module.network, folder)
        (folder / GEOMETRY_FILE).write_text(self.geometry.model_dump_json(indent=1))


def fit_detector(settings: Detector, job: Job[Photos], device: str, watch: Watch) -> FittedDetector:
    geometry = settings.geometry(job.data, job.train)
    module = DetectorModule(settings, geometry, Tiles(job, settings, geometry, device), watch)
    module.run_to_the_end()
    if module.best:
        module.network.load_state_dict(module.best)
    return FittedDetector(module, geometry, finder(module.network, settings, device), module.curves)


def _saved(settings: Detector, folder: Path, n_classes: int) -> tuple[RetinaNet, Geometry]:
    geometry = Geometry.model_validate_json((folder / GEOMETRY_FILE).read_bytes())
    network = build_network(settings, geometry, n_classes, load=False)
    load_weights(network, folder)
    return network, geometry


def load_detector(settings: Detector, folder: Path, n_classes: int) -> Callable[[Image.Image, float], np.ndarray]:
    network, geometry = _saved(settings, folder, n_classes)
    find = finder(network, settings, "cpu")
    return lambda photo, zoom: detect(photo, geometry.scale * zoom, find, level=settings.level_background)


def detector_graphs(settings: Detector, folder: Path, n_classes: int) -> dict[str, Graph]:
    network = Finding(_saved(settings, folder, n_classes)[0], settings.max_overlap)
    return {"network": Graph(network, torch.zeros(320, 480, 3, dtype=torch.uint8), (0, 1))}
