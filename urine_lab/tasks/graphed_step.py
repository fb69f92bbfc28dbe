"""A whole training step on a GPU as one CUDA graph: forward, backward and the optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from urine_lab.core.cuda_graphs import Replayed


class GraphedStep:
    """For a fused optimiser, whose schedule changes nothing but its rates."""

    def __init__(
        self, loss_of: Callable[[Any], torch.Tensor], optimizer: torch.optim.Optimizer, device: torch.device
    ) -> None:
        self._loss_of, self._optimizer = loss_of, optimizer
        # A graph would keep a number as it was when captured, but it reads a tensor anew.
        self._rates = [torch.zeros((), device=device) for _ in optimizer.param_groups]
        self._replayed = Replayed(self._step)

    def __call__(self, batch: Any) -> torch.Tensor:
        tensors, self._layout = tree_flatten(batch)
        for rate, group in zip(self._rates, self._optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        return self._replayed(*tensors)

    def _step(self, *tensors: torch.Tensor) -> torch.Tensor:
        groups = self._optimizer.param_groups
        plain = [group.copy() for group in groups]
        loss = self._loss_of(tree_unflatten(tensors, self._layout))
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
            for group, rate in zip(groups, self._rates, strict=True):
                group.update(lr=rate, capturable=True)
            self._optimizer.step()
        self._optimizer.zero_grad()
        for group, settings in zip(groups, plain, strict=True):  # for the schedule and the checkpoints
            group.update(settings)
        return loss.detach()
