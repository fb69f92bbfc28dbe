"""A Lightning trainer for one run inside a worker."""

import logging
import warnings
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

# The study has one progress bar; banners from each of its runs would bury it.
for name in ("pytorch_lightning", "lightning_fabric"):
    logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=name)


def quiet_trainer(device: str, **options: Any) -> Trainer:
    place = torch.device(device)
    return Trainer(
        accelerator=place.type,
        devices=[place.index] if place.type == "cuda" else 1,
        # Otherwise a run inside a Slurm or MPI job takes itself for one rank of many.
        plugins=[LightningEnvironment()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **options,
    )
