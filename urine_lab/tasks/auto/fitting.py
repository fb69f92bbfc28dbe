"""Trying the candidates on folds of a run's training and validation crops, and fitting the best on them all."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from urine_lab.core.errors import UserError
from urine_lab.data.crops import Crops
from urine_lab.data.splits import folds_of
from urine_lab.tasks.auto.predictor import MEMBERS_FILE, averaged
from urine_lab.tasks.auto.selection import Contest
from urine_lab.tasks.base import Fitted, Job


@dataclass(frozen=True)
class FittedAuto:
    members: dict[str, tuple[Fitted, float]]  # each with its temperature
    candidates: list[dict[str, Any]]
    val: np.ndarray
    val_scores: np.ndarray

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        # The members have learnt from the validation crops too, so those get the scores of the folds.
        if np.array_equal(rows, self.val):
            return self.val_scores
        return averaged((fitted.score_rows(rows), temperature) for fitted, temperature in self.members.values())

    def save(self, folder: Path) -> None:
        for name, (fitted, _) in self.members.items():
            (folder / name).mkdir()
            fitted.save(folder / name)
        (folder / MEMBERS_FILE).write_text(json.dumps({name: own for name, (_, own) in self.members.items()}))


def choose_and_fit(
    job: Job[Crops], learnt_from: np.ndarray, names: Sequence[str], folds: int, fit: Callable[[str, np.ndarray], Fitted]
) -> FittedAuto:
    """`fit` trains a candidate on some of the crops `learnt_from`."""
    crops, targets = job.data, job.data.targets
    rows = crops.rows.iloc[learnt_from]
    fold_of = crops.rows["group"].map(folds_of(rows, min(folds, rows["group"].nunique()), job.split_seed)).to_numpy()
    wanted, trained, held_out = np.union1d(learnt_from, job.val), [], []
    for fold in np.unique(fold_of[learnt_from]):
        inside = fold_of[learnt_from] == fold
        known = np.unique(targets[learnt_from[~inside]])
        # No candidate can name a class that it was not shown.
        judged = learnt_from[inside & np.isin(targets[learnt_from], known)]
        if len(known) < 2 or not len(judged):
            raise UserError(
                f"model=auto cannot make folds of {rows['group'].nunique()} training groups. Each class should be in "
                "at least four groups: add specimens, or use model=hybrid."
            )
        trained.append(learnt_from[~inside])
        held_out.append((wanted[fold_of[wanted] == fold], judged))

    contest = Contest(targets, {name: np.zeros((len(targets), len(crops.trained_classes))) for name in names})
    best = contest.run(held_out, lambda name, fold: fit(name, trained[fold]).score_rows(held_out[fold][0]))
    temperatures = {name: contest.temperature(name) for name in best}
    return FittedAuto(
        members={name: (fit(name, learnt_from), temperatures[name]) for name in best},
        candidates=[{"candidate": name, **contest.results[name], "kept": name in best} for name in names],
        val=job.val,
        val_scores=averaged((contest.scores[name][job.val], temperatures[name]) for name in best),
    )
