"""The trainer's settings, and what they come to on this machine."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import joblib
import psutil
import torch
from pydantic import PositiveInt

from urine_lab.errors import UserError
from urine_lab.settings import Seconds, Settings

Precision = Literal["32-true", "bf16-mixed", "16-mixed"]
GIB = 2**30
# Fixed, not read from the machine, so that a run has the same id on every CPU.
CPU_BYTES_FOR_A_PASS = 4 * GIB
BYTES_FOR_A_WORKER = 3 * GIB // 2


class Training(Settings):
    steps: PositiveInt | None
    epochs: PositiveInt | None
    max_time: Seconds | None
    micro_batch: PositiveInt | None
    precision: Precision | None
    accelerator: Literal["auto", "cpu", "gpu"]
    workers: PositiveInt | None

    def limited_to(self, steps: int) -> Self:
        """With the steps that `max_time` has come to."""
        return self.model_copy(update={"steps": min(steps, self.steps or steps), "max_time": None})

    def on_gpu(self) -> bool:
        if self.accelerator == "gpu" and not torch.cuda.is_available():
            raise UserError("trainer=gpu, but PyTorch finds no CUDA GPU. Use trainer=default or trainer=cpu.")
        return self.accelerator != "cpu" and torch.cuda.is_available()

    def chosen_precision(self) -> Precision:
        if self.precision or not self.on_gpu():
            return self.precision or "32-true"
        return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"

    def devices(self) -> list[str]:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())] if self.on_gpu() else ["cpu"]

    def bytes_for_a_pass(self) -> int:
        if not self.on_gpu():
            return CPU_BYTES_FOR_A_PASS
        sharing = math.ceil((self.workers or 1) / len(self.devices()))
        return torch.cuda.get_device_properties(0).total_memory // (2 * sharing)

    def slots(self, runs: int, *, use_gpus: bool) -> list["Slot"]:
        """A place for each worker. `runs` counts finished runs too: the thread count affects rounding."""
        cores, devices = joblib.cpu_count(), self.devices() if use_gpus else ["cpu"]
        usual = len(devices)
        if devices == ["cpu"]:
            usual = max(1, min(cores, psutil.virtual_memory().total // BYTES_FOR_A_WORKER - 1))
        count = min(self.workers or usual, runs)
        return [Slot(devices[index % len(devices)], max(1, cores // count)) for index in range(count)]


@dataclass(frozen=True)
class Slot:
    device: str
    threads: int
