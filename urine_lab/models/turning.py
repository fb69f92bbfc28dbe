"""Test-time augmentation: a particle is the same whichever way it lies."""

import torch
from torch import nn

# Whether to transpose, and the axes to flip. The first four are the quarter turns.
_TURNS: list[tuple[bool, tuple[int, ...]]] = [
    *((False, ()), (False, (2, 3)), (True, (2,)), (True, (3,))),
    *((False, (2,)), (False, (3,)), (True, ()), (True, (2, 3))),
]


class _Turning(nn.Module):
    def __init__(self, network: nn.Module, turns: int) -> None:
        super().__init__()
        self.network, self.turns = network, _TURNS[:turns]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        views = ((images.transpose(2, 3) if transposed else images, axes) for transposed, axes in self.turns)
        return torch.stack([self.network(view.flip(axes) if axes else view) for view, axes in views]).mean(dim=0)


def over_turns(network: nn.Module, turns: int) -> nn.Module:
    """The mean of the network's outputs over this many of the eight turns and flips."""
    return network if turns == 1 else _Turning(network, turns)
