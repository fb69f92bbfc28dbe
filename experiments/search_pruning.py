"""What pruning saves on POLLEN23E: an unpruned search, replays of its curves with each pruner, and the default search.

python -m experiments.search_pruning WORKDIR [replay]

What WORKDIR holds already is not run again. With `replay`, it stops before the pruned search.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna import pruners

from experiments.common import RUN, measure_once, publish
from urine_lab.runs.records import TRIALS_FILE, History, Trial
from urine_lab.study.search.trials import STEPS_IN_A_FOLD

PRUNERS: dict[str, Callable[[], pruners.BasePruner]] = {
    "median, Optuna's defaults": pruners.MedianPruner,
    "median, after 2 trials": lambda: pruners.MedianPruner(n_startup_trials=2),
    "median, after 2 trials, from step 2": lambda: pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2),
    "median, after 2 trials, from step 3": lambda: pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=3),
    "median, after 2 trials, from step 5": lambda: pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=5),
    "best quarter, after 2 trials, from step 3": lambda: pruners.PercentilePruner(
        25, n_startup_trials=2, n_warmup_steps=3
    ),
    "best quarter, after 2 trials, from step 5": lambda: pruners.PercentilePruner(
        25, n_startup_trials=2, n_warmup_steps=5
    ),
    **{
        f"successive halving by {factor}, from step {first}": (
            lambda factor=factor, first=first: pruners.SuccessiveHalvingPruner(first, factor)  # type: ignore[misc]
        )
        for factor in (2, 3, 4)
        for first in (1, 2, 3, 4, 5)
    },
    "hyperband": lambda: pruners.HyperbandPruner(1, 3 * STEPS_IN_A_FOLD),
}
ORDERS = 20


def search(workdir: Path, name: str, *options: str) -> tuple[History, dict[str, Any]]:
    # Each in a workdir of its own, so that neither reuses the other's caches or runs.
    folder = workdir / name / "outputs/search"
    command = [*RUN, "-m", "search=classifier", "dataset=pollen23e", "study=search", f"workdir={workdir / name}"]
    seconds = measure_once([*command, *options], workdir / f"{name}.json")
    history, runs = History.read(folder / TRIALS_FILE), pd.read_csv(folder / "runs.csv")
    assert history.winner
    arms = pd.read_csv(folder / "tables/arms.csv")
    return history, {
        "search": name,
        "seconds": round(seconds),
        "pruned": sum(trial.status == "pruned" for trial in history.trials),
        "default_val": history.trials[0].values[0],
        "winner_val": history.winner.values[0],
        "winner_val_error": runs["val_accuracy"][runs["arm"] == f"trial {history.winner.number}"].sem(),
        "default_test": arms["test"][0],
        "winner_test": arms["test"][1],
        **arms.iloc[1][["difference_low", "difference_high"]],
    }


def replay(trials: list[Trial], pruner: pruners.BasePruner) -> tuple[float, float]:
    """The share of the training time that is spent, and how much lower the best finished trial is."""
    study, spent = optuna.create_study(direction="maximize", pruner=pruner, study_name="replay"), 0.0
    for recorded in trials:
        trial, last = study.ask(), recorded.curve[-1][0]
        for step, score in recorded.curve:
            trial.report(score, step)
            if step < last and trial.should_prune() and trial.number:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, recorded.values[0])
        spent += recorded.seconds * step / last
    return spent / sum(trial.seconds for trial in trials), max(trial.values[0] for trial in trials) - study.best_value


def main(workdir: Path, *, only_replay: bool) -> None:
    history, unpruned = search(workdir, "unpruned", "search.pruner=null")
    default, *others = (trial for trial in history.trials if trial.status == "finished")
    # The sampler's first ten trials are random, and its later ones better, so each part is shuffled within itself.
    rng, rows = np.random.default_rng(0), []
    orders = [[*rng.permutation(9), *(9 + rng.permutation(len(others) - 9))] for _ in range(ORDERS)]
    for name, pruner in PRUNERS.items():
        shares, losses = np.transpose([replay([default, *(others[at] for at in order)], pruner()) for order in orders])
        rows.append(
            {"pruner": name, "time_share": shares.mean(), "mean_loss": losses.mean(), "worst_loss": losses.max()}
        )
    publish("search_replay", pd.DataFrame(rows).round(4))
    if not only_replay:
        publish("search_pollen23e", pd.DataFrame([unpruned, search(workdir, "pruned")[1]]).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), only_replay="replay" in sys.argv[2:])
