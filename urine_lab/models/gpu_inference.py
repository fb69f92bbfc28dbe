"""A saved network on a GPU, for the many threads that read photos."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import nn

from urine_lab.core.cuda_graphs import Replayed, leave_default_stream


@cache
def _thread_of(device: str) -> ThreadPoolExecutor:
    """One alone uses the card, since cuDNN sets its kernels up anew for each thread."""
    return ThreadPoolExecutor(1, initializer=leave_default_stream, initargs=(device,))


class ServedByGpu(nn.Module):
    """It takes and gives tensors of the CPU."""

    def __init__(self, network: nn.Module, device: str) -> None:
        super().__init__()
        self._network, self._device, self._replayed = network.to(device), device, Replayed(self._exactly)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return _thread_of(self._device).submit(self._there_and_back, pixels).result()

    @torch.inference_mode()
    def _there_and_back(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._replayed(pixels.to(self._device)).cpu()

    def _exactly(self, pixels: torch.Tensor) -> torch.Tensor:
        # TF32 would move boxes and scores away from those of a CPU.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return self._network(pixels)
