"""The evidence for the default augmentation and the presets, from folds without the first split's test groups.

python -m experiments.validation_folds WORKDIR [default_augmentation] [networks]

What WORKDIR holds already is not run again.
"""

import sys
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import torch

from experiments.common import by_hydra, publish
from urine_lab.runs.records import read_record
from urine_lab.runs.runner import execute
from urine_lab.study.search.candidates import Candidates

SETS = ("dataset=pollen23e", "dataset=umid", "dataset=urised2k trainer.steps=700")
# Each table's settings, and on how many of the three folds they are trained
TABLES = {
    "default_augmentation": (
        [f"{data} model.size=64 aug={aug}" for data in SETS for aug in ("none", "flips", "best", "all")],
        3,
    ),
    "networks": (
        [
            f"{data} model={model}"
            for data in ("dataset=pollen23e", "dataset=umid trainer.steps=100")
            for model in ("dinov2", "convnext", "resnet18", "classifier", "classifier model.max_stride=null")
        ],
        1,
    ),
}


def scores(workdir: Path, settings: str, folds: int) -> dict[str, Any]:
    torch.set_num_threads(1)
    # A search's folds are what is wanted here, and a search needs something to vary.
    search = Candidates([f"workdir='{workdir}'", "search=custom", "model.dropout=0,0.1", *settings.split()], by_hydra)
    rows = []
    for run in search.runs({})[:folds]:
        if not (record := read_record(folder := workdir / "folds" / run.id)):
            run.task.prepare(run.job, "cpu")
            record = execute(run, folder)
        names = ("val_accuracy", "val_balanced_accuracy", "val_loss")
        rows.append({name: record.metrics[name] for name in names} | {"seconds": record.seconds})
    return {"settings": settings, **pd.DataFrame(rows).mean()}


if __name__ == "__main__":
    for table in sys.argv[2:] or TABLES:
        listed, count = TABLES[table]
        jobs = (joblib.delayed(scores)(Path(sys.argv[1]).absolute(), own, count) for own in listed)
        publish(table, pd.DataFrame(joblib.Parallel(-1, batch_size=1)(jobs)).round(3))
