"""What the Lightning modules that descend a gradient share: the schedule, the curves and the checkpoints."""

import math
import time
import zipfile
from abc import abstractmethod
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import nn

from urine_lab.memory import keep_freed_memory
from urine_lab.storage import atomic, discard_damaged
from urine_lab.tasks.base import Curves, Watch
from urine_lab.tasks.descent import Descent
from urine_lab.tasks.lightning import quiet_trainer
from urine_lab.tasks.stages import Stages

CHECKPOINT_SECONDS = 30


class DescentModule(LightningModule):
    network: nn.Module

    def __init__(self, settings: Descent, data: Stages, watch: Watch) -> None:
        super().__init__()
        self.descent, self.data, self.watch = settings, data, watch
        self.curves: Curves = {}
        self._losses: list[torch.Tensor] = []
        self._saved_at = time.monotonic()
        torch.manual_seed(data.job.split_seed)
        torch.backends.cudnn.deterministic = True

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The pretrained part of `network`."""

    @abstractmethod
    def loss(self, batch: Any) -> torch.Tensor: ...

    @abstractmethod
    def validation_scores(self) -> dict[str, float]:
        """Those of the validation pass that has just ended."""

    def run_to_the_end(self) -> None:
        """From the last checkpoint, if there is one, with the result that an unbroken run would have."""
        data, checkpoint = self.data, self.watch.checkpoint
        keep_freed_memory()
        self.descent.freeze_early_layers(self.backbone)
        if checkpoint and checkpoint.exists() and not zipfile.is_zipfile(checkpoint):
            discard_damaged(checkpoint)
        quiet_trainer(
            data.device,
            precision=data.budget.precision,
            max_epochs=data.stages,
            check_val_every_n_epoch=data.stages_per_validation,
            accumulate_grad_batches=data.budget.passes_per_step,
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=None if len(data.job.val) else 0,
        ).fit(
            self,
            datamodule=data,
            ckpt_path=checkpoint if checkpoint and checkpoint.exists() else None,
            weights_only=True,
        )

    @property
    def _done(self) -> float:
        return self.global_step / self.data.budget.steps

    def training_step(self, batch: Any, index: int) -> torch.Tensor:
        loss = self.loss(batch)
        self._losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.watch.on_progress(self._done)

    def on_train_epoch_end(self) -> None:
        stages_done = self.current_epoch + 1
        self._note({"train_loss": float(torch.stack(self._losses).mean())})
        self._losses.clear()
        if len(self.data.job.val) and stages_done % self.data.stages_per_validation == 0:
            scores = self.validation_scores()
            self._note(scores)
            self.watch.on_validation(self._done, scores)
        due = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        if self.watch.checkpoint and due and stages_done < self.data.stages:
            with atomic(self.watch.checkpoint) as scratch:
                self.trainer.save_checkpoint(scratch)
            self._saved_at = time.monotonic()

    def _note(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"{name} is {value} by step {self.global_step}. Lower model.lr.")
            self.curves.setdefault(name, []).append((self.global_step, value))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Dropout draws from the device's generator.
        checkpoint |= {"curves": self.curves, "generator": self._generator.get_state()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves = checkpoint["curves"]
        self._generator.set_state(checkpoint["generator"].cpu())

    @property
    def _generator(self) -> torch.Generator:
        device = torch.device(self.data.device)
        if device.type == "cpu":
            return torch.default_generator
        torch.cuda.init()
        return torch.cuda.default_generators[device.index]

    def configure_optimizers(self) -> Any:
        settings, steps = self.descent, self.data.budget.steps
        pretrained = set(self.backbone.parameters())
        groups: list[dict[str, Any]] = [
            {"params": self.backbone.parameters()},
            {
                "params": [parameter for parameter in self.network.parameters() if parameter not in pretrained],
                "lr": settings.lr * settings.head_lr_factor,
            },
        ]
        shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay, "fused": True}
        optimizer: torch.optim.Optimizer
        if settings.optimizer == "sgd":
            optimizer = torch.optim.SGD(groups, momentum=0.9, **shared)
        else:
            optimizer = torch.optim.Adam(groups, decoupled_weight_decay=settings.optimizer == "adamw", **shared)

        def rate(step: int) -> float:
            rising = (step + 1) / max(1, settings.warmup * steps)
            falling = (steps - step) / ((1 - settings.warmup) * steps) if settings.decay else 1
            return min(1, rising, falling)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
