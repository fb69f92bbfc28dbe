"""Choosing a GPU, and getting data onto it."""

import re
from functools import cache
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np
import torch

from urine_lab.core.errors import UserError
from urine_lab.core.terminal import say

Accelerator = Literal["auto", "cpu", "gpu"]
_resident: WeakValueDictionary[tuple[str, str], torch.Tensor] = WeakValueDictionary()


def devices_for(accelerator: Accelerator) -> list[str]:
    """The GPUs to use, or else the CPU."""
    gpus = [] if accelerator == "cpu" else _usable_gpus()
    if accelerator == "gpu" and not gpus:
        raise UserError("A GPU was asked for, but PyTorch finds no CUDA GPU that it can use. Choose auto or cpu.")
    return gpus or ["cpu"]


@cache
def _usable_gpus() -> list[str]:
    usable = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        if torch.version.hip or _is_built_for(*torch.cuda.get_device_capability(index)):
            usable.append(f"cuda:{index}")
        else:
            say(
                f"The {torch.cuda.get_device_name(index)} is not used, because PyTorch {torch.__version__} was not "
                "built for it. To use it, install a build that supports it, from pytorch.org.",
                "yellow",
            )
    return usable


def _is_built_for(major: int, minor: int) -> bool:
    """Machine code (sm) runs on later cards of its own generation, and PTX (compute) on all later ones."""
    return any(
        int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major)
        for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    )


def device_name(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    processor = torch.cpu.get_capabilities()
    return processor.get("cpu_name") or f"{processor['architecture']} CPU"


def on_device(values: np.ndarray, device: str | torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Without waiting for the work that a GPU still has in its queue."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor if str(device) == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def resident(pixels: np.ndarray, name: str, device: str) -> torch.Tensor:
    """On the GPU if they leave room there. The runs of a process share the copy that has this name."""
    if (tensor := _resident.get((name, device))) is None:
        tensor = torch.from_numpy(pixels)
        if device != "cpu" and pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 16:
            _resident[name, device] = tensor = tensor.to(device)
    return tensor
