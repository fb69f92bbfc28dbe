"""Losses of the classifier. Each is called with scores and class indices."""

import torch
from torch import nn
from torch.nn import functional


class SmoothedCrossEntropy(nn.Module):
    """Smoothed towards the prior: an equal share for every class would outweigh the label once the prior is gone."""

    prior: torch.Tensor

    def __init__(self, prior: torch.Tensor, smoothing: float) -> None:
        super().__init__()
        self.register_buffer("prior", prior)
        self.smoothing = smoothing

    def forward(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        labels = functional.one_hot(targets, len(self.prior)).float()
        return functional.cross_entropy(scores, labels.lerp(self.prior, self.smoothing))


class FocalLoss(nn.Module):
    """Cross-entropy that discounts the crops which are already right (Lin et al. 2017)."""

    def __init__(self, gamma: float = 2) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        entropies = functional.cross_entropy(scores, targets, reduction="none")
        return ((-torch.expm1(-entropies)).clamp(min=1e-8) ** self.gamma * entropies).mean()
