"""Callbacks for the `callbacks` group. They use nothing that a user's own could not."""

import copy
import math
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from urine_lab.core.errors import UserError


class BestWeights(Callback):
    """Ends training with the weights that had the best validation score. Of equal ones, the later are kept."""

    def __init__(self, monitor: str = "val_score", mode: Literal["min", "max"] = "max") -> None:
        self.monitor, self.mode, self._sign = monitor, mode, {"min": -1, "max": 1}[mode]
        self._best: dict[str, Any] = {"score": -math.inf}
        self._validated: dict[str, Any] = {}

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, _: Any, index: int, *__: Any
    ) -> None:
        # Now, because averaged weights are in place only during the validation.
        if index == 0:
            self._validated = copy.deepcopy(pl_module.state_dict())

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.monitor not in trainer.callback_metrics:
            raise UserError(
                f"BestWeights watches {self.monitor}, but only {', '.join(trainer.callback_metrics)} are logged."
            )
        score = self._sign * float(trainer.callback_metrics[self.monitor])
        if score >= self._best["score"] and not trainer.sanity_checking:
            self._best = {"score": score, "step": trainer.global_step, "weights": self._validated}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if "weights" in self._best:
            pl_module.load_state_dict(self._best["weights"])
            pl_module.kept_step = self._best["step"]

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best = state_dict


class Mixup(Callback):
    """Blends each image of a batch with its neighbour, and their losses alike (Zhang et al. 2018)."""

    def __init__(self, alpha: float = 0.2, probability: float = 1) -> None:
        if alpha <= 0 or not 0 <= probability <= 1:
            raise ValueError("alpha must be positive, and probability between 0 and 1")
        self.alpha, self.probability = alpha, probability

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if not hasattr(pl_module, "mixed_with"):
            raise UserError(f"{type(self).__name__} needs a fine-tuned classifier. Leave it out for this model.")

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, index: int) -> None:
        # A generator of its own leaves every other draw as it is in the other arms.
        rng = np.random.default_rng([torch.initial_seed(), trainer.current_epoch, index, *type(self).__name__.encode()])
        # Of mixup and CutMix together, a batch gets the first that fires.
        if rng.random() < self.probability and pl_module.mixed_with is None:
            images, targets = batch
            pl_module.mixed_with = targets.roll(1), self.mix(images, 1 - rng.beta(self.alpha, self.alpha), rng)

    def mix(self, images: torch.Tensor, share: float, rng: np.random.Generator) -> float:
        """Put about this share of its neighbour into each image, and return the share that it came to."""
        images.lerp_(images.roll(1, dims=0), share)
        return share


class CutMix(Mixup):
    """Pastes a square of its neighbour into each image (Yun et al. 2019)."""

    def __init__(self, alpha: float = 1, probability: float = 0.5) -> None:
        super().__init__(alpha, probability)

    def mix(self, images: torch.Tensor, share: float, rng: np.random.Generator) -> float:
        side = images.shape[-1]
        centre, reach = rng.uniform(0, side, 2), side * math.sqrt(share) / 2
        (top, left), (bottom, right) = ((centre + sign * reach).round().clip(0, side).astype(int) for sign in (-1, 1))
        images[..., top:bottom, left:right] = images[..., top:bottom, left:right].roll(1, dims=0)
        return float((bottom - top) * (right - left) / side**2)
