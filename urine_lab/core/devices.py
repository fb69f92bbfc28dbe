"""Choosing a GPU, and getting data onto it."""

import numpy as np
import torch


def on_device(values: np.ndarray, device: str | torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Without waiting for the work that a GPU still has in its queue."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor if str(device) == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def resident(pixels: np.ndarray, device: str) -> torch.Tensor:
    return torch.from_numpy(pixels).to(device)
