"""What the Lightning modules that descend a gradient share."""

from abc import abstractmethod
from contextlib import nullcontext
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.lr_scheduler import ReduceLROnPlateau

from urine_lab.core.turns import pass_turn
from urine_lab.tasks.graphed_step import GraphedStep
from urine_lab.tasks.optimisation import Optimisation


class FineTuningModule(LightningModule):
    def __init__(self, network: nn.Module, optimisation: Optimisation) -> None:
        super().__init__()
        self.network, self.optimisation = network, optimisation
        self.schedule_steps: int | None = None  # None: as many as the trainer will take
        self.kept_step: int | None = None  # set by a callback that goes back to earlier weights
        self.graphed = False  # whether a step is replayed as a CUDA graph, which no callback could see into
        self._graphed_step: GraphedStep | None = None

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The part of `network` that is trained at the lower rate."""

    @abstractmethod
    def loss_of(self, batch: Any) -> torch.Tensor: ...

    def training_step(self, batch: Any, index: int) -> torch.Tensor | None:
        loss = self._graphed_step(batch) if self._graphed_step else self._repeatable_loss(batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=1)
        if self.logger:
            self.log("step_loss", loss, batch_size=1)
        return None if self._graphed_step else loss

    def _repeatable_loss(self, batch: Any) -> torch.Tensor:
        # The gradients of a GPU's fused attention differ from run to run.
        with sdpa_kernel(SDPBackend.MATH) if self.on_gpu else nullcontext():
            return self.loss_of(batch)

    def on_train_start(self) -> None:
        if self.graphed:
            self._graphed_step = GraphedStep(self._repeatable_loss, self.trainer.optimizers[0], self.device)

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        if self._graphed_step:
            optimizer_closure()  # the graph holds the optimiser too
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self._graphed_step:
            pass_turn()

    def on_train_end(self) -> None:
        self._graphed_step = None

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
