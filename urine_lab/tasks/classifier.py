"""The fine-tuned classifier's settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from urine_lab.augment.backends import source_side
from urine_lab.augment.policy import Policy
from urine_lab.data.crops import Crops, Particles
from urine_lab.features.levelling import Input
from urine_lab.tasks.base import Budget, Fitted, Graph, Job, Watch
from urine_lab.tasks.descent import Descent
from urine_lab.tasks.hardware import Training


class Classifier(Descent):
    task: Literal["classifier"]
    max_stride: PositiveInt | None
    input: Input = "rgb"  # older bundles lack it
    normalise_features: bool
    hidden: tuple[PositiveInt, ...]
    dropout: float = Field(ge=0, lt=1)
    label_smoothing: float = Field(ge=0, lt=1)
    balanced: bool

    def budget(self, policy: Policy, training: Training, data: Crops, train: np.ndarray) -> Budget:
        # Batch normalisation needs two images in a pass.
        return self._budget(policy, training, epoch=len(train), side=self.size, least_in_a_pass=2)

    def prepare(self, job: Job[Crops], device: str) -> None:
        self.width_of(backbone := self.create(load=True, max_stride=self.max_stride))
        self.say_trainable_share(backbone)
        job.data.pixels(source_side(self.size), job.cache)

    def fit(self, job: Job[Crops], device: str, watch: Watch) -> Fitted:
        from urine_lab.tasks.classifier_module import fit_classifier

        return fit_classifier(self, job, device, watch)

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        from urine_lab.tasks.classifier_module import load_classifier

        return load_classifier(self, folder, n_classes)

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        from urine_lab.tasks.classifier_module import classifier_graphs

        return classifier_graphs(self, folder, n_classes)
