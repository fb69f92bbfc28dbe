"""The Lightning module that fine-tunes a classifier. A batch is images of 0 to 255, and their class indices."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from urine_lab.models.folding import folded
from urine_lab.models.turning import over_turns
from urine_lab.models.weights import save_weights
from urine_lab.tasks.base import Curves
from urine_lab.tasks.classifier.data import Batch, CropDataModule
from urine_lab.tasks.crop_metrics import CropMetrics
from urine_lab.tasks.fine_tuning_module import FineTuningModule
from urine_lab.tasks.optimisation import Optimisation

WORTH_FOLDING = 7  # batches


class ClassifierModule(FineTuningModule):
    network: nn.Sequential
    log_prior: torch.Tensor

    def __init__(
        self,
        network: nn.Sequential,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        log_prior: torch.Tensor,
        scored_as: Mapping[str, str],
        optimisation: Optimisation,
    ) -> None:
        super().__init__(network, optimisation)
        self.loss, self.metrics = loss, CropMetrics(scored_as)
        self.register_buffer("log_prior", log_prior)
        # A callback that mixes the next batch's images gives the other labels here, and their share.
        self.mixed_with: tuple[torch.Tensor, float] | None = None
        # A function and not a module, so that a folded copy never lands in a checkpoint
        self._scorer: Callable[[torch.Tensor], torch.Tensor] | None = None

    @property
    def backbone(self) -> nn.Module:
        return self.network[0]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)

    def loss_of(self, batch: Batch) -> torch.Tensor:
        images, targets = batch
        scores = self(images) + self.log_prior
        loss = self.loss(scores, targets)
        if self.mixed_with:
            (others, share), self.mixed_with = self.mixed_with, None
            loss = (1 - share) * loss + share * self.loss(scores, others)
        return loss

    def validation_step(self, batch: Batch, index: int) -> None:
        if index == 0:
            self._scorer = self.scorer(batch[0], sum(self.trainer.num_val_batches)).forward  # type: ignore[arg-type]
        self.metrics.update((self._scorer or self)(batch[0]), batch[1])

    def on_validation_epoch_end(self) -> None:
        self._scorer = None
        self.metrics.log_to(self, "val")

    def test_step(self, batch: Batch, index: int) -> None:
        self.metrics.update(self(batch[0]), batch[1])

    def on_test_epoch_end(self) -> None:
        self.metrics.log_to(self, "test")

    def predict_step(self, batch: Batch, index: int) -> torch.Tensor:
        """Uncalibrated scores, with a column for each trained class in sorted order."""
        return self(batch[0]).float()

    def scorer(self, images: torch.Tensor, batches: int) -> nn.Module:
        """The network as it is now, in its quickest form for this many batches. A user's own has no head of ours."""
        if images.device.type != "cpu" or batches < WORTH_FOLDING or len(self.network) == 1:
            return self.network
        return folded(self.network, torch.linspace(0, 255, images[0].numel()).view_as(images[:1]))


class FittedClassifier(NamedTuple):
    module: ClassifierModule
    data: CropDataModule
    curves: Curves
    kept_share: float
    turns: int

    @torch.inference_mode()
    def score_rows(self, rows: np.ndarray) -> Any:
        batches = self.data.plain(rows)
        score = over_turns(self.module.scorer(next(iter(batches))[0], len(batches) * self.turns), self.turns)
        return torch.cat([score(images) for images, _ in batches]).cpu().numpy()

    def save(self, folder: Path) -> None:
        save_weights(self.module.network, folder)
