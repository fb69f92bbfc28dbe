"""The fine-tuned classifier's settings and training budget."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from urine_lab.augment.backends import source_side
from urine_lab.augment.policy import Policy
from urine_lab.models.backbones import Backbone
from urine_lab.tasks.base import Budget, Fitted, Job, Particles, Task
from urine_lab.tasks.hardware import Training

# Activations and their gradients, roughly, for a heavy network such as VGG-16.
BYTES_PER_INPUT_PIXEL = 4096


class Classifier(Task, Backbone):
    task: Literal["classifier"]
    max_stride: PositiveInt | None
    frozen_stride: PositiveInt | None
    normalise_features: bool
    hidden: tuple[PositiveInt, ...]
    dropout: float = Field(ge=0, lt=1)

    optimizer: Literal["adamw", "sgd"]
    lr: PositiveFloat
    head_lr_factor: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: float = Field(ge=0, lt=1)
    decay: bool
    batch_size: int = Field(ge=2)
    label_smoothing: float = Field(ge=0, lt=1)
    balanced: bool

    default_epochs: PositiveInt
    min_steps: PositiveInt

    def identity(self, policy: Policy) -> dict[str, Any]:
        # These two count through the steps that they lead to.
        return {key: value for key, value in self.portable().items() if key not in ("default_epochs", "min_steps")}

    def budget(self, policy: Policy, training: Training, n_train: int) -> Budget:
        limits = [training.steps] if training.steps else []
        if training.epochs:
            limits.append(math.ceil(training.epochs * (policy.n_images or n_train) / self.batch_size))
        usual = max(self.min_steps, math.ceil(self.default_epochs * n_train / self.batch_size))

        at_once = training.micro_batch or training.bytes_for_a_pass() // (BYTES_PER_INPUT_PIXEL * self.size**2)
        # Batch normalisation needs two images in a pass.
        passes = min(math.ceil(self.batch_size / max(at_once, 1)), self.batch_size // 2)
        return Budget(min(limits, default=usual), self.batch_size, passes, training.chosen_precision())

    def prepare(self, job: Job, device: str) -> None:
        _try_network(self)
        job.crops.pixels(source_side(self.size), job.cache)

    def fit(self, job: Job, device: str, on_progress: Callable[[float], None]) -> Fitted:
        from urine_lab.tasks.classifier_module import fit_classifier

        return fit_classifier(self, job, device, on_progress)

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        from urine_lab.tasks.classifier_module import load_classifier

        return load_classifier(self, folder, n_classes)


@cache
def _try_network(settings: Classifier) -> None:
    settings.width_of(settings.create(load=True, max_stride=settings.max_stride))
