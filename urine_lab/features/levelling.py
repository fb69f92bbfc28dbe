"""Taking from a crop the lighting by which a background gives its specimen away."""

from typing import Literal

import torch
from torch import nn

from urine_lab.augment.operations import luma

Input = Literal["rgb", "levelled", "grey"]
# About those of the photos that networks are trained on
LEVEL, SPREAD = 115, 58


class _Levelled(nn.Module):
    """The mean colour becomes grey. Contrast, and colours within the crop, stay."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images - images.mean(dim=(2, 3), keepdim=True) + LEVEL


class _Grey(nn.Module):
    """Without colour, and with the same brightness and contrast for every crop."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        grey = luma(images)
        spread, level = torch.std_mean(grey, dim=(2, 3), keepdim=True)
        return (LEVEL + SPREAD * (grey - level) / (spread + 1)).expand(-1, 3, -1, -1)


def level_input(network: nn.Sequential, how: Input) -> None:
    if how != "rgb":
        network.insert(0, _Grey() if how == "grey" else _Levelled())
