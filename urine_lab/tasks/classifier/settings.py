"""The fine-tuned classifier's settings, and the network, module and data that they describe."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

from urine_lab.augment.backends import shrink, source_side
from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, Part, blamed_on, build_callable
from urine_lab.data.crops import Crops, Particles
from urine_lab.features.levelling import Input, level_input
from urine_lab.models.losses import SmoothedCrossEntropy
from urine_lab.models.own_networks import own_network
from urine_lab.models.turning import over_turns
from urine_lab.models.weights import load_weights
from urine_lab.tasks.base import Budget, Fitted, Graph, Job, on_gpu
from urine_lab.tasks.classifier.predictor import predictor
from urine_lab.tasks.fine_tuning import FineTuning
from urine_lab.tasks.training import Training

if TYPE_CHECKING:
    from pytorch_lightning import Callback

    from urine_lab.tasks.classifier.data import CropDataModule
    from urine_lab.tasks.classifier.module import ClassifierModule

USUAL_WIDTH = 128  # of the features, up to which the head has its full learning rate


class Classifier(FineTuning):
    task: Literal["classifier"]
    BY_SIDE: ClassVar[dict[int, dict[str, Any]]] = {
        0: {"size": 64, "max_stride": 16},
        192: {"size": 96, "max_stride": 16},
        384: {"size": 160, "max_stride": 32},
    }
    max_stride: PositiveInt | None
    input: Input = "rgb"  # older bundles lack it
    normalise_features: bool
    hidden: tuple[PositiveInt, ...]
    dropout: float = Field(ge=0, lt=1)
    loss: Part | None = None
    label_smoothing: float = Field(ge=0, lt=1)
    balanced: bool
    turns: int = Field(1, ge=1, le=8)

    def suited_to(self, data: Crops) -> Self:
        # A user's network may take only one size.
        return self if self.network else self.sized_for(data.usual_side, len(data.rows))

    def adaptations(self) -> list[str]:
        depth = f" and model.max_stride={self.max_stride}" if "max_stride" in self.from_data else ""
        return (
            [f"To suit these crops, model.size={self.size}{depth}."]
            if "size" in self.from_data and not self.network
            else []
        )

    def idle_options(self, policy: Policy) -> dict[str, str]:
        ours = ["max_stride", "normalise_features", "hidden", "dropout", "head_lr_factor"] if self.network else []
        idle = super().idle_options(policy) | dict.fromkeys(ours, "model.network is the whole network")
        return idle | ({"label_smoothing": "model.loss takes the place of our loss"} if self.loss else {})

    def budget(self, policy: Policy, training: Training, data: Crops, train: np.ndarray) -> Budget:
        # Batch normalisation needs two images in a pass.
        return self._budget(policy, training, epoch=len(train), side=self.size, least_in_a_pass=2)

    def build_network(self, n_classes: int, *, load: bool) -> nn.Sequential:
        """The backbone, then the head. `load` is false where a bundle supplies the weights."""
        if self.network:
            whole, scores = own_network(self.network, self.size, n_classes)
            if getattr(scores, "shape", None) != (2, n_classes):
                gave = tuple(scores.shape) if isinstance(scores, torch.Tensor) else type(scores).__name__
                raise UserError(
                    f"{self.network[TARGET]} gives {gave} for 2 images. It must give scores of (2, {n_classes})."
                )
            level_input(whole, self.input)
            return nn.Sequential(whole)

        backbone = self.create(load=load, max_stride=self.max_stride)
        level_input(backbone, self.input)
        width = self.width_of(backbone)
        head = nn.Sequential(*([nn.BatchNorm1d(width)] if self.normalise_features else []))
        for units in self.hidden:
            head.extend([nn.Dropout(self.dropout), nn.Linear(width, units), nn.ReLU()])
            width = units
        output = nn.Linear(width, n_classes)
        # Random outputs would send noise into the pretrained layers during the first steps.
        nn.init.zeros_(output.weight)
        head.extend([nn.Dropout(self.dropout), output])
        return nn.Sequential(backbone, head).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _own_loss(self, n_classes: int) -> Any:
        return self.loss and build_callable(self.loss, n_classes=n_classes, num_classes=n_classes)

    def prepare(self, job: Job[Crops], device: str) -> None:
        n_classes = len(job.data.trained_classes)
        self.check_training(self.model_copy(update={"hidden": ()}).build_network(n_classes, load=True)[0])
        if self.loss:
            with blamed_on(self.loss, "Scores and class indices cannot pass through"):
                self._own_loss(n_classes)(torch.zeros(2, n_classes, requires_grad=True), torch.arange(2)).backward()
        job.data.pixels(source_side(self.size), job.cache)

    def module(self, job: Job[Crops]) -> "ClassifierModule":
        from urine_lab.tasks.classifier.module import ClassifierModule

        crops = job.data
        counts = np.bincount(crops.targets[job.train], minlength=len(crops.trained_classes))
        network = self.build_network(len(counts), load=True)
        if self.warm_start:
            self.warm_start.apply(network, network[0], [*network.modules()][-1], crops.trained_classes)
        self.freeze_early_layers(network[0])
        # Adding the log prior in training leaves scores that treat all classes as equally common.
        log_prior = torch.tensor(np.log(counts.clip(1)) * self.balanced, dtype=torch.float32)
        loss = (
            self._own_loss(len(counts))
            if self.loss
            else SmoothedCrossEntropy(log_prior.softmax(0), self.label_smoothing)
        )
        return ClassifierModule(network, loss, log_prior, crops.scored_as, self._optimisation(network))

    def _optimisation(self, network: nn.Sequential) -> Self:
        """Each of many normalised features moves the scores as much as each of few, so a wide head would overshoot."""
        if self.network or not self.normalise_features:
            return self
        width = next(layer for layer in network[1].modules() if isinstance(layer, nn.Linear)).in_features
        return self.model_copy(update={"head_lr_factor": self.head_lr_factor * min(1, USUAL_WIDTH / width)})

    def data_module(self, job: Job[Crops], *, test: np.ndarray | None = None, device: str = "cpu") -> "CropDataModule":
        from urine_lab.tasks.classifier.data import CropDataModule

        return CropDataModule(job, test, device, self.size)

    def fit(
        self, job: Job[Crops], device: str, callbacks: Sequence["Callback"] = (), folder: Path | None = None
    ) -> Fitted:
        from urine_lab.tasks.classifier.module import FittedClassifier

        return FittedClassifier(*self.train(job, device, callbacks, folder), self.turns)

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, self.graphs(folder, n_classes))

    def load_on_gpu(self, folder: Path, n_classes: int, device: str) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, on_gpu(self.graphs(folder, n_classes), device))

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        network = self.build_network(n_classes, load=False)
        load_weights(network, folder)
        example = torch.zeros(2, 3, *[source_side(self.size)] * 2, dtype=torch.uint8)
        return {"network": Graph(_FromSources(over_turns(network, self.turns), self.size).eval(), example, (0,))}


class _FromSources(nn.Module):
    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size

    def forward(self, sources: torch.Tensor) -> torch.Tensor:
        return self.network(shrink(sources, self.size))
