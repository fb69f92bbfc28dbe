"""The settings and the budget of any model that fine-tunes a backbone by gradient descent."""

import math
import re
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from urine_lab.augment.policy import Policy
from urine_lab.models.backbones import Backbone
from urine_lab.storage import digest
from urine_lab.tasks.base import Budget, Job, Task
from urine_lab.tasks.hardware import Training
from urine_lab.terminal import say

# Activations and their gradients, roughly, for a heavy network such as VGG-16.
BYTES_PER_INPUT_PIXEL = 4096
_FROZEN_AS_BEFORE = r"mobilenetv[23]_|resnet\d+\.|efficientnet_b|vgg|convnext_"


class Descent(Task, Backbone):
    frozen_stride: PositiveInt | None

    optimizer: Literal["adamw", "adam", "sgd"]
    lr: PositiveFloat
    head_lr_factor: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: float = Field(ge=0, lt=1)
    decay: bool
    batch_size: int = Field(ge=2)

    default_epochs: PositiveInt
    min_steps: PositiveInt

    @property
    def validation_count(self) -> int:
        return 5

    def identity(self, policy: Policy) -> dict[str, Any]:
        # These two count through the steps that they lead to.
        identity = {key: value for key, value in self.portable().items() if key not in ("default_epochs", "min_steps")}
        # Runs of other networks from 0.2.0 froze other layers, and must not be reused.
        refrozen = self.pretrained and self.frozen_stride and not re.match(_FROZEN_AS_BEFORE, self.backbone)
        return identity | ({"freezing": 2} if refrozen else {})

    def freeze_early_layers(self, backbone: nn.Module) -> None:
        if self.pretrained and self.frozen_stride:
            self.freeze(backbone, self.frozen_stride)

    def say_trainable_share(self, backbone: nn.Module) -> None:
        self.freeze_early_layers(backbone)
        sizes = [(parameter.numel(), parameter.requires_grad) for parameter in backbone.parameters()]
        total, trained = sum(size for size, _ in sizes), sum(size for size, free in sizes if free)
        say(f"{self.backbone}: {trained / total:.1%} of its {total / 1e6:.2f} million parameters are trainable.")

    def cost_identity(self, job: Job[Any]) -> dict[str, Any]:
        """What may change how long a step takes."""
        free = {"lr", "head_lr_factor", "weight_decay", "warmup", "decay", "default_epochs", "min_steps"}
        settings = self.model_dump(mode="json", exclude=free | {"dropout", "label_smoothing", "weights"})
        return settings | {"budget": job.budget and (job.budget.passes_per_step, job.budget.precision)}

    def needs(self, job: Job[Any]) -> str:
        return digest(self.cost_identity(job), self.weights, job.data.digest)

    def _budget(self, policy: Policy, training: Training, *, epoch: int, side: int, least_in_a_pass: int) -> Budget:
        """`epoch` counts the images in one round through the training set, and `side` is theirs."""
        limits = [training.steps] if training.steps else []
        if training.epochs:
            limits.append(math.ceil(training.epochs * (policy.n_images or epoch) / self.batch_size))
        usual = max(self.min_steps, math.ceil(self.default_epochs * epoch / self.batch_size))

        at_once = training.micro_batch or training.bytes_for_a_pass() // (BYTES_PER_INPUT_PIXEL * side**2)
        passes = min(math.ceil(self.batch_size / max(at_once, 1)), self.batch_size // least_in_a_pass)
        return Budget(min(limits, default=usual), self.batch_size, passes, training.chosen_precision())
