"""The validation and test metrics of a module that classifies crops."""

from collections.abc import Mapping

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import nn
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassConfusionMatrix


class CropMetrics(nn.Module):
    """Of the scored classes: a coarse class has the sum of its fine classes' probabilities."""

    membership: torch.Tensor

    def __init__(self, scored_as: Mapping[str, str]) -> None:
        super().__init__()
        scored = np.array([scored_as[name] for name in sorted(scored_as)])
        self.register_buffer("membership", torch.tensor(scored[:, None] == np.unique(scored)).float(), persistent=False)
        self.confusion = MulticlassConfusionMatrix(self.membership.shape[1], validate_args=False)
        self.loss = MeanMetric(nan_strategy="disable")

    def update(self, scores: torch.Tensor, targets: torch.Tensor) -> None:
        chances = (scores.float().softmax(dim=1)[:, :, None] * self.membership).sum(dim=1)
        truth = self.membership.argmax(dim=1)[targets]
        self.confusion.update(chances.argmax(dim=1), truth)
        self.loss.update(-chances.gather(1, truth[:, None]).clamp(min=1e-12).log())

    def log_to(self, module: LightningModule, partition: str) -> None:
        counts = self.confusion.compute()
        # torchmetrics' own macro average would count a class that is predicted, but absent, as a recall of 0.
        balanced = (counts.diagonal() / counts.sum(dim=1)).nanmean()
        figures = {
            "loss": self.loss.compute(),
            "accuracy": counts.trace() / counts.sum(),
            "balanced_accuracy": balanced,
        }
        module.log_dict({f"{partition}_{name}": value for name, value in (figures | {"score": balanced}).items()})
        self.confusion.reset()
        self.loss.reset()
