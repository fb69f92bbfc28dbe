"""The callbacks through which a study follows and resumes a run."""

import math
import random
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from urine_lab.core.storage import atomic, discard_damaged
from urine_lab.tasks.base import Curves

CHECKPOINT_SECONDS = 30


def _share_done(trainer: Trainer, of_this_epoch: float = 1) -> float:
    by_epochs = (trainer.current_epoch + of_this_epoch) / (trainer.max_epochs or math.inf)
    return max(0, by_epochs, trainer.global_step / trainer.max_steps)  # a limit that is not set is -1


def _logged(trainer: Trainer) -> dict[str, float]:
    return {name: float(value) for name, value in trainer.callback_metrics.items()}


class History(Callback):
    """Keeps whatever is logged as curves, with a point for each epoch."""

    def __init__(self) -> None:
        self.curves: Curves = {}
        self._validated = False

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validated = not trainer.sanity_checking

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name, value in _logged(trainer).items():
            if name in ("train_loss", "val_loss") and not math.isfinite(value):
                raise FloatingPointError(f"{name} is {value} by step {trainer.global_step}. Lower model.lr.")
            fresh = self._validated or not name.startswith("val")
            if fresh and math.isfinite(value) and name not in ("val_score", "step_loss"):
                self.curves.setdefault(name, []).append((trainer.global_step, value))
        self._validated = False

    def state_dict(self) -> dict[str, Any]:
        return {"curves": self.curves}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curves = state_dict["curves"]


class Progress(Callback):
    """Reports the share of the steps that is done, and the curves whenever they have grown."""

    def __init__(
        self, on_step: Callable[[float], object], on_curves: Callable[[Curves], object] = lambda _: None
    ) -> None:
        self._on_step, self._on_curves = on_step, on_curves

    def of_part(self, number: int, parts: int) -> "Progress":
        """For one of several trainings in a run. Their curves are not the run's."""
        return Progress(lambda done: self._on_step((number + done) / parts))

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, _: Any, __: Any, index: int) -> None:
        self._on_step(_share_done(trainer, (index + 1) / trainer.num_training_batches))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, History):
                self._on_curves(callback.curves)


class Resuming(Checkpoint):
    """Saves the run now and then, so that it can go on with the result that an unbroken run would have."""

    def __init__(self, path: Path) -> None:
        self._path, self._saved_at = path, time.monotonic()
        self._generators: dict[str, Any] | None = None

    def last_checkpoint(self) -> Path | None:
        if self._path.exists() and not zipfile.is_zipfile(self._path):
            discard_damaged(self._path)
        return self._path if self._path.exists() else None

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        due = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        if due and _share_done(trainer) < 1 and not trainer.should_stop:
            with atomic(self._path) as scratch:
                trainer.save_checkpoint(scratch)
            self._saved_at = time.monotonic()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # Dropout draws from the device's generator, and a user's code from any.
        numpy_state: Any = np.random.get_state()
        checkpoint["generators"] = {
            "python": random.getstate(),
            "numpy": (numpy_state[0], numpy_state[1].tolist(), *numpy_state[2:]),
            "cpu": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state(pl_module.device) if pl_module.device.type == "cuda" else None,
        }

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._generators = checkpoint["generators"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Only now, since other callbacks may draw numbers as they start."""
        if generators := self._generators:
            random.setstate(generators["python"])
            np.random.set_state(generators["numpy"])
            torch.set_rng_state(generators["cpu"].cpu())
            if generators["cuda"] is not None:
                torch.cuda.set_rng_state(generators["cuda"].cpu(), pl_module.device)
