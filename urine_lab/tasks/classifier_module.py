"""The Lightning module that fine-tunes a backbone."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from urine_lab.augment.backends import shrink, source_side
from urine_lab.data.crops import Crops, Particles
from urine_lab.features.levelling import level_input
from urine_lab.metrics.calibration import probabilities
from urine_lab.metrics.classification import overall
from urine_lab.models.folding import folded
from urine_lab.models.weights import load_weights, save_weights
from urine_lab.tasks.base import Curves, Graph, Job, Watch
from urine_lab.tasks.batches import CropBatches
from urine_lab.tasks.classifier import Classifier
from urine_lab.tasks.descent_module import DescentModule

WORTH_FOLDING = 200  # crops


def build_network(settings: Classifier, n_classes: int, *, load: bool) -> nn.Sequential:
    """The backbone, then the head."""
    backbone = settings.create(load=load, max_stride=settings.max_stride)
    level_input(backbone, settings.input)
    width = settings.width_of(backbone)
    head = nn.Sequential(*[nn.BatchNorm1d(width)] * settings.normalise_features)
    for units in settings.hidden:
        head.extend([nn.Dropout(settings.dropout), nn.Linear(width, units), nn.ReLU()])
        width = units
    output = nn.Linear(width, n_classes)
    # Random outputs would send noise into the pretrained layers during the first steps.
    nn.init.zeros_(output.weight)
    head.extend([nn.Dropout(settings.dropout), output])
    network = nn.Sequential(backbone, head)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _scorer(network: nn.Module, size: int, crops: int, device: str) -> Callable[[torch.Tensor], torch.Tensor]:
    """A function and not a module, so that a folded copy never lands in a checkpoint."""
    if device == "cpu" and crops >= WORTH_FOLDING:
        network = folded(network, torch.linspace(0, 255, 3 * size**2).view(1, 3, size, size))
    return network.forward


class ClassifierModule(DescentModule):
    network: nn.Sequential
    log_prior: torch.Tensor

    def __init__(self, settings: Classifier, data: CropBatches, watch: Watch) -> None:
        super().__init__(settings, data, watch)
        self.settings, crops = settings, data.job.data
        counts = np.bincount(crops.targets[data.job.train], minlength=len(crops.trained_classes))
        self.network = build_network(settings, len(counts), load=True)
        # Adding the log prior in training leaves scores that treat all classes as equally common.
        self.register_buffer("log_prior", torch.tensor(np.log(counts.clip(1)) * settings.balanced, dtype=torch.float32))
        self._scores: list[torch.Tensor] = []

    @property
    def backbone(self) -> nn.Module:
        return self.network[0]

    def loss(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        images, targets = batch
        # Smoothed towards the prior: an equal share for every class would outweigh the label once the prior is gone.
        labels = functional.one_hot(targets, len(self.log_prior)).float()
        smoothed = labels.lerp(self.log_prior.softmax(0), self.settings.label_smoothing)
        return functional.cross_entropy(self.network(images) + self.log_prior, smoothed)

    def on_validation_start(self) -> None:
        self._score = _scorer(self.network, self.settings.size, len(self.data.job.val), self.data.device)

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor], index: int) -> None:
        self._scores.append(self._score(batch[0]).float())

    def validation_scores(self) -> dict[str, float]:
        crops, scores = self.data.job.data, torch.cat(self._scores).cpu().numpy()
        self._scores.clear()
        truth = np.searchsorted(crops.scored_classes, crops.rows["scored"].iloc[self.data.job.val].to_numpy(str))
        figures = overall(truth, probabilities(scores, 1, crops.scored_as))
        return {f"val_{name}": figures[name] for name in ("loss", "accuracy", "balanced_accuracy")}


@dataclass(frozen=True)
class FittedClassifier:
    network: nn.Module
    data: CropBatches
    curves: Curves

    @torch.inference_mode()
    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        score = _scorer(self.network.to(self.data.device).eval(), self.data.size, len(rows), self.data.device)
        return torch.cat([score(images) for images, _ in self.data.plain(rows)]).cpu().numpy()

    def save(self, folder: Path) -> None:
        save_weights(self.network, folder)


def fit_classifier(settings: Classifier, job: Job[Crops], device: str, watch: Watch) -> FittedClassifier:
    """Train to the end of the budget. The last weights are kept, so validation data stays free to choose arms."""
    data = CropBatches(job, settings.size, settings.validation_count, device)
    module = ClassifierModule(settings, data, watch)
    module.run_to_the_end()
    return FittedClassifier(module.network, data, module.curves)


class _Saved(nn.Module):
    def __init__(self, settings: Classifier, folder: Path, n_classes: int) -> None:
        super().__init__()
        self.size, self.network = settings.size, build_network(settings, n_classes, load=False)
        load_weights(self.network, folder)

    def forward(self, sources: torch.Tensor) -> torch.Tensor:
        return self.network(shrink(sources, self.size))


def load_classifier(settings: Classifier, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
    network = _Saved(settings, folder, n_classes).eval()

    @torch.inference_mode()
    def score(particles: Particles) -> np.ndarray:
        return network(torch.from_numpy(particles.cut(source_side(settings.size)))).numpy()

    return score


def classifier_graphs(settings: Classifier, folder: Path, n_classes: int) -> dict[str, Graph]:
    example = torch.zeros(2, 3, *[source_side(settings.size)] * 2, dtype=torch.uint8)
    return {"network": Graph(_Saved(settings, folder, n_classes), example, (0,))}
