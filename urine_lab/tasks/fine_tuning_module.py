"""What the Lightning modules that descend a gradient share."""

from abc import abstractmethod
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from urine_lab.tasks.optimisation import Optimisation


class FineTuningModule(LightningModule):
    def __init__(self, network: nn.Module, optimisation: Optimisation) -> None:
        super().__init__()
        self.network, self.optimisation = network, optimisation
        self.schedule_steps: int | None = None  # None: as many as the trainer will take
        self.kept_step: int | None = None  # set by a callback that goes back to earlier weights

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The part of `network` that is trained at the lower rate."""

    @abstractmethod
    def loss_of(self, batch: Any) -> torch.Tensor: ...

    def training_step(self, batch: Any, index: int) -> torch.Tensor:
        loss = self.loss_of(batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=1)
        if self.logger:
            self.log("step_loss", loss, batch_size=1)
        return loss

    def configure_optimizers(self) -> Any:
        trainer, backbone = self.trainer, list(self.backbone.parameters())
        known = set(backbone)
        head = [parameter for parameter in self.network.parameters() if parameter not in known]
        known.update(head)
        backbone += [parameter for parameter in self.parameters() if parameter not in known]  # those of a loss
        # A fused optimiser unscales its gradients itself, too late for them to be clipped.
        fused = not (trainer.gradient_clip_val and "mixed" in str(trainer.precision))
        steps = self.schedule_steps or trainer.estimated_stepping_batches
        return self.optimisation.configure(backbone, head, int(min(steps, 2**31)), fused=fused)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_validation_end(self) -> None:
        # Lightning would step this kind only after the epoch's checkpoint, and a resumed run would miss the step.
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            for config in self.trainer.lr_scheduler_configs:
                if isinstance(config.scheduler, ReduceLROnPlateau):
                    config.scheduler.step(self.trainer.callback_metrics["val_score"])
