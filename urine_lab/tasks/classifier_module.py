"""The Lightning module that fine-tunes a backbone."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import LambdaCallback
from torch import nn
from torch.nn import functional
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy

from urine_lab.augment.backends import shrink, source_side
from urine_lab.models.weights import load_weights, save_weights
from urine_lab.tasks.base import Curves, Job, Particles
from urine_lab.tasks.batches import CropBatches
from urine_lab.tasks.classifier import Classifier
from urine_lab.tasks.lightning import quiet_trainer


def build_network(settings: Classifier, n_classes: int, *, load: bool) -> nn.Sequential:
    """The backbone, then the head."""
    backbone = settings.create(load=load, max_stride=settings.max_stride)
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


class ClassifierModule(LightningModule):
    log_prior: torch.Tensor

    def __init__(self, settings: Classifier, class_counts: np.ndarray, steps: int) -> None:
        super().__init__()
        self.settings, self.steps = settings, steps
        self.network = build_network(settings, len(class_counts), load=True)
        if settings.pretrained and settings.frozen_stride:
            settings.freeze(self.network[0], settings.frozen_stride)
        # Adding the log prior in training leaves scores that treat all classes as equally common.
        prior = np.log(class_counts.clip(1)) * settings.balanced
        self.register_buffer("log_prior", torch.tensor(prior, dtype=torch.float32))
        self.running = nn.ModuleDict(
            {
                "train_loss": MeanMetric(nan_strategy="disable"),
                "val_loss": MeanMetric(nan_strategy="disable"),
                "val_accuracy": MulticlassAccuracy(len(class_counts), average="micro", validate_args=False),
            }
        )
        self.curves: Curves = defaultdict(list)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor], index: int) -> torch.Tensor:
        images, targets = batch
        scores = self(images) + self.log_prior
        loss = functional.cross_entropy(scores, targets, label_smoothing=self.settings.label_smoothing)
        self._metrics["train_loss"].update(loss.detach())
        return loss

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor], index: int) -> None:
        images, targets = batch
        scores = self(images)
        self._metrics["val_loss"].update(functional.cross_entropy(scores, targets), len(targets))
        self._metrics["val_accuracy"].update(scores, targets)

    def on_train_epoch_end(self) -> None:
        for name, metric in self._metrics.items():
            if metric.update_called:
                value = float(metric.compute())
                if not math.isfinite(value):
                    raise FloatingPointError(f"{name} is {value} by step {self.global_step}. Lower model.lr.")
                self.curves[name].append((self.global_step, value))
                metric.reset()

    @property
    def _metrics(self) -> dict[str, Any]:
        return dict(self.running)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        backbone, head = self.network
        groups: list[dict[str, Any]] = [
            {"params": backbone.parameters()},
            {"params": head.parameters(), "lr": settings.lr * settings.head_lr_factor},
        ]
        shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay, "fused": True}
        optimizer: torch.optim.Optimizer
        if settings.optimizer == "adamw":
            optimizer = torch.optim.AdamW(groups, **shared)
        else:
            optimizer = torch.optim.SGD(groups, momentum=0.9, **shared)

        def rate(step: int) -> float:
            rising = (step + 1) / max(1, settings.warmup * self.steps)
            falling = (self.steps - step) / ((1 - settings.warmup) * self.steps) if settings.decay else 1
            return min(1, rising, falling)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


@dataclass(frozen=True)
class FittedClassifier:
    network: nn.Module
    data: CropBatches
    curves: Curves

    @torch.inference_mode()
    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        self.network.to(self.data.device).eval()
        return torch.cat([self.network(images) for images, _ in self.data.plain(rows)]).cpu().numpy()

    def save(self, folder: Path) -> None:
        save_weights(self.network, folder)


def fit_classifier(
    settings: Classifier, job: Job, device: str, on_progress: Callable[[float], None]
) -> FittedClassifier:
    """Train to the end of the budget. The last weights are kept, so validation data stays free to choose arms."""
    budget = job.budget
    assert budget is not None
    torch.manual_seed(job.split_seed)
    torch.backends.cudnn.deterministic = True
    counts = np.bincount(job.crops.targets[job.train], minlength=len(job.crops.trained_classes))
    module = ClassifierModule(settings, counts, budget.steps)
    data = CropBatches(job, budget, settings.size, device)
    trainer = quiet_trainer(
        device,
        precision=budget.precision,
        max_epochs=data.stages,
        accumulate_grad_batches=budget.passes_per_step,
        reload_dataloaders_every_n_epochs=1,
        limit_val_batches=None if len(job.val) else 0,
        callbacks=[LambdaCallback(on_train_batch_end=lambda *_: on_progress(module.global_step / budget.steps))],
    )
    trainer.fit(module, datamodule=data)
    return FittedClassifier(module.network, data, dict(module.curves))


def load_classifier(settings: Classifier, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
    network = build_network(settings, n_classes, load=False).eval()
    load_weights(network, folder)

    @torch.inference_mode()
    def score(particles: Particles) -> np.ndarray:
        sources = torch.from_numpy(particles.cut(source_side(settings.size)))
        return network(shrink(sources, settings.size)).numpy()

    return score
