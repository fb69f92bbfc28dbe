"""model=auto with no other setting, on 5 grouped folds of each real set.

python -m experiments.auto_accuracy WORKDIR

What WORKDIR holds already is not run again.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import urine_lab
from experiments.common import RUN, measure_once, publish

# The metric that each set's figures are quoted in
SETS = {"urised2k": "balanced_accuracy", "pollen23e": "accuracy", "umid": "accuracy"}


def measured(workdir: Path, name: str) -> dict[str, Any]:
    options = ["model=auto", "split=kfold", f"dataset={name}", f"dataset.metric={SETS[name]}", f"study=auto-{name}"]
    seconds = measure_once([*RUN, "-m", *options, f"workdir={workdir}"], workdir / f"auto-{name}.json")
    study = urine_lab.load(workdir / "outputs" / f"auto-{name}")
    kept = pd.read_csv(study.folder / "tables/candidates.csv").groupby("candidate", sort=False)["kept"].sum()
    return {
        "dataset": name,
        "metric": SETS[name],
        **study.arms.iloc[0][["test", "low", "high"]],
        "command_seconds": round(seconds),
        "slowest_run_seconds": round(study.runs["seconds"].max()),
        "folds_that_kept": " ".join(f"{candidate}:{folds}" for candidate, folds in kept.items()),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    publish("auto_accuracy", pd.DataFrame([measured(folder, name) for name in SETS]).round(3))
