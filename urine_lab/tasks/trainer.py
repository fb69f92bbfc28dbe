"""A Lightning trainer for one run inside a worker, with the config's callbacks, logger and options."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.accelerators import CUDAAccelerator
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, build, is_part
from urine_lab.tasks.base import Job

RUN_FOLDER = "RUN_FOLDER"


class _SharedGpu(CUDAAccelerator):
    """Lightning's own frees cuBLAS's workspaces around a fit, while the CUDA graphs of other runs still use them."""

    def setup(self, trainer: Trainer) -> None:
        pass

    def teardown(self) -> None:
        pass


@contextmanager
def quietly() -> Iterator[None]:
    """The study has one progress bar; banners from each of its runs would bury it."""
    loggers = {
        logging.getLogger(name): logging.getLogger(name).level for name in ("pytorch_lightning", "lightning_fabric")
    }
    with warnings.catch_warnings():
        for logger in loggers:
            logger.setLevel(logging.ERROR)
            warnings.filterwarnings("ignore", module=logger.name)
        try:
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)


def _built(value: Any, folder: Path) -> Any:
    def placed(inner: Any) -> Any:
        if isinstance(inner, dict):
            return {key: placed(own) for key, own in inner.items()}
        return inner.replace(RUN_FOLDER, str(folder)) if isinstance(inner, str) else inner

    if isinstance(value, list):
        return [_built(inner, folder) for inner in value]
    return build(placed(value)) if is_part(value) else value


def own_callbacks(job: Job[Any], folder: Path) -> list[Callback]:
    callbacks = []
    for name, part in job.callbacks.items():
        if not isinstance(callback := _built(part, folder), Callback):
            raise UserError(f"callbacks.{name}: {part[TARGET]} must be a subclass of pytorch_lightning.Callback.")
        monitor = str(getattr(callback, "monitor", ""))
        if monitor.endswith("loss") and getattr(callback, "mode", None) == "max":
            raise UserError(
                f"callbacks.{name} would take the highest {monitor} for the best. Set callbacks.{name}.mode=min."
            )
        callbacks.append(callback)
    return callbacks


def check_trainer(job: Job[Any]) -> None:
    """Refuse, before any worker starts, callbacks and options that Lightning cannot take."""
    with tempfile.TemporaryDirectory() as scratch, quietly():
        try:
            trainer_for(job, "cpu", (), Path(scratch))
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise UserError(
                f"Lightning's Trainer refuses these settings under trainer or callbacks: {error}"
            ) from error


def trainer_for(job: Job[Any], device: str, callbacks: Sequence[Callback], folder: Path, **options: Any) -> Trainer:
    every = [*own_callbacks(job, folder), *callbacks]
    if not len(job.val):  # a refit has no validation scores to watch
        every = [callback for callback in every if not str(getattr(callback, "monitor", "")).startswith("val")]
    place = torch.device(device)
    usual: dict[str, Any] = {
        "logger": False,
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in every),
        "enable_model_summary": any(isinstance(callback, ModelSummary) for callback in every),
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 10,
        # Always given, or a run would inherit the setting of the one before it. A CPU repeats itself anyway.
        "deterministic": "warn" if place.type == "cuda" else False,
    }
    return Trainer(
        accelerator=_SharedGpu() if place.type == "cuda" and job.budget and job.budget.cuda_graphs else place.type,
        devices=[place.index] if place.type == "cuda" else 1,
        # Otherwise a run inside a Slurm or MPI job takes itself for one rank of many.
        plugins=[LightningEnvironment()],
        callbacks=every,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in every),
        default_root_dir=folder,
        **usual | {name: _built(value, folder) for name, value in job.trainer_options.items()} | options,
    )
