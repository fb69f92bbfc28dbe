"""The detector's settings, and what they come to on a training set."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from PIL import Image
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from urine_lab.augment.policy import Policy
from urine_lab.data.photos import Photos
from urine_lab.data.samples import Unit
from urine_lab.errors import UserError
from urine_lab.models.anchors import (
    FIRST_STRIDE,
    MAX_LEVELS,
    Geometry,
    by_class,
    fit_anchor_ratios,
    fit_anchor_sizes,
    fit_scale,
)
from urine_lab.tasks.base import Budget, Fitted, Graph, Job, Watch
from urine_lab.tasks.descent import Descent
from urine_lab.tasks.hardware import Training
from urine_lab.tasks.scanning import STEP


class Detector(Descent):
    task: Literal["detector"]
    unit: ClassVar[Unit] = "photo"

    max_stride: Literal[8, 16, 32]
    channels: PositiveInt
    head_depth: NonNegativeInt
    normalised: bool

    object_size: PositiveFloat | None
    level_background: bool
    tiles_per_photo: PositiveInt | None
    background_share: float = Field(ge=0, le=1)

    anchor_size: PositiveFloat | None
    anchor_ratios: tuple[PositiveFloat, ...] | None = Field(min_length=1)
    anchors_per_level: PositiveInt
    levels: int = Field(ge=1, le=MAX_LEVELS)

    loss: Literal["focal", "quality"]
    matches: PositiveInt
    max_overlap: float = Field(gt=0, lt=1)
    validations: PositiveInt
    keep: Literal["last", "best"]

    @property
    def validation_count(self) -> int:
        return self.validations

    @property
    def strides(self) -> list[int]:
        """Those of the backbone's stages that are used."""
        return [stride for stride in (FIRST_STRIDE, 16, 32) if stride <= self.max_stride]

    def check(self, policy: Policy, training: Training) -> None:
        if policy.backend != "torch":
            raise UserError("aug.backend=augmentor cannot move boxes with the pixels. Leave it out for a detector.")

    def idle_options(self, policy: Policy) -> dict[str, str]:
        whole = dict.fromkeys(["size", "background_share"], "model.tiles_per_photo is null, so photos are taken whole")
        return {} if self.tiles_per_photo else whole

    def geometry(self, photos: Photos, train: np.ndarray) -> Geometry:
        extents = photos.extents(train)
        scale = fit_scale(extents, self.object_size) if self.object_size else 1
        if self.tiles_per_photo:
            tile = max(self.size, scale * by_class(extents, "length", 0.9).max())
        else:
            tile = scale * (photos.rows[["width", "height"]].max(axis=1) * photos.zooms).iloc[train].max()
        return Geometry(
            scale=scale,
            tile=STEP * math.ceil(tile / STEP),
            anchor_sizes=fit_anchor_sizes(
                extents, scale, self.anchors_per_level, max(self.levels, len(self.strides)), self.anchor_size
            ),
            anchor_ratios=self.anchor_ratios or fit_anchor_ratios(extents),
        )

    def cost_identity(self, job: Job[Photos]) -> dict[str, Any]:
        return super().cost_identity(job) | self.geometry(job.data, job.train).model_dump(include={"scale", "tile"})

    def budget(self, policy: Policy, training: Training, data: Photos, train: np.ndarray) -> Budget:
        epoch = len(train) * (self.tiles_per_photo or 1)
        return self._budget(policy, training, epoch=epoch, side=self.geometry(data, train).tile, least_in_a_pass=1)

    def prepare(self, job: Job[Photos], device: str) -> None:
        self.say_trainable_share(self.create_stages(self.strides, load=True))
        job.data.pixels(self.geometry(job.data, job.train).scale, job.cache)

    def fit(self, job: Job[Photos], device: str, watch: Watch) -> Fitted:
        from urine_lab.tasks.detector_module import fit_detector

        return fit_detector(self, job, device, watch)

    def load(self, folder: Path, n_classes: int) -> Callable[[Image.Image, float], np.ndarray]:
        from urine_lab.tasks.detector_module import load_detector

        return load_detector(self, folder, n_classes)

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        from urine_lab.tasks.detector_module import detector_graphs

        return detector_graphs(self, folder, n_classes)
