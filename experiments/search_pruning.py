"""What pruning saves, and what a search gains, on three splits of POLLEN23E.

python -m experiments.search_pruning WORKDIR [SPLIT ...]

What WORKDIR holds already is not run again. With some splits, the table keeps its rows of the others.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import urine_lab
from experiments.common import RESULTS, RUN, measure_once, publish

SPLITS, TRIALS = (0, 1, 2), 16
# The default classifier of version 0.2.0
EARLIER = ["aug=all", "model.size=64"]


def search(workdir: Path, name: str, split: int, *options: str) -> dict[str, Any]:
    # Each in a workdir of its own, so that none reuses another's caches or runs.
    own = workdir / f"{name}-{split}"
    command = [*RUN, "-m", "search=classifier", "dataset=pollen23e", f"split.index={split}", "study=search"]
    seconds = measure_once([*command, f"workdir={own}", *options], own.with_suffix(".json"))
    study = urine_lab.load(own / "outputs/search")
    assert study.trials is not None
    winner, tested = study.trials[study.trials["winner"]].iloc[0], study.arms["test"]
    return {
        "search": name,
        "split": split,
        "seconds": round(seconds),
        "pruned": (study.trials["status"] == "pruned").sum(),
        "winner_folds_skill": winner["val_brier_skill"],
        "winner_folds_accuracy": winner["val_accuracy"],
        "winner_test": tested.iloc[-1],
        "default_test": tested.iloc[0],
    }


def earlier_default(workdir: Path, split: int) -> float:
    """On the very training and test crops of that split's winner."""
    own = workdir / f"pruned-{split}"
    winner = (own / "outputs/search/experiment/winner.yaml").read_text()
    (own / "conf/experiment").mkdir(parents=True, exist_ok=True)
    held_out = f"# @package _global_\ndefaults:\n- override /split: held_out\n{winner[winner.index('tuned_on:') :]}"
    (own / "conf/experiment/held_out.yaml").write_text(held_out)
    arguments = ["-cd", str(own / "conf"), "experiment=held_out", "dataset=pollen23e", *EARLIER]
    return float(urine_lab.run(*arguments, "study=earlier", f"workdir={own}").arms["test"][0])


def main(workdir: Path, splits: list[int]) -> None:
    workdir.mkdir(parents=True, exist_ok=True)
    rows = []
    for split in splits:
        pair = [
            search(workdir, name, split, f"search.n_trials={TRIALS}", *options)
            for name, options in (("pruned", []), ("unpruned", ["search.pruner=null"]))
        ]
        earlier = earlier_default(workdir, split)
        rows += [row | {"earlier_default_test": earlier} for row in pair]
    others = pd.read_csv(RESULTS / "search_pollen23e.csv").query("split not in @splits").to_dict("records")
    publish("search_pollen23e", pd.DataFrame([*others, *rows]).sort_values(["split", "search"]).round(4))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), list(map(int, sys.argv[2:] or SPLITS)))
