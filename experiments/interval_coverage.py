"""How often the report's 95% intervals hold the truth, and how often it finds a winner among arms that are the same.

python -m experiments.interval_coverage

Groups differ in size, in their mix of classes and by a shift of all their features. The learner is a nearest centroid
on rows that its seed picks. The splits and the summary are the product's own.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from experiments.common import configured, publish
from urine_lab.data.splits import Scheme, Split, make_splits
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.statistics import ALPHA
from urine_lab.reports.summary import summarise
from urine_lab.runs.records import Arm, Comparison, Record

STUDIES, ARMS, GROUPS = 200, 12, (15, 45, 150)
SCHEMES = {"10 repeated splits": ("repeated", 10), "5 folds": ("kfold", 5), "one split": ("repeated", 1)}
CLASSES, FEATURES = 3, 8
CENTRES, GROUP_SHIFT, SHARE_SEEN = 2 * np.eye(CLASSES, FEATURES), 0.6, 0.5
METRIC = "balanced_accuracy"


@dataclass(frozen=True)
class World:
    features: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    @classmethod
    def draw(cls, n_groups: int, rng: np.random.Generator) -> "World":
        sizes = np.ceil(rng.lognormal(2.3, 0.7, n_groups)).astype(int)
        labels = np.concatenate([rng.choice(CLASSES, size, p=rng.dirichlet(np.ones(CLASSES))) for size in sizes])
        groups = np.repeat(np.arange(n_groups), sizes)
        shifts = rng.normal(0, GROUP_SHIFT, (n_groups, FEATURES))
        return cls(CENTRES[labels] + shifts[groups] + rng.normal(size=(len(labels), FEATURES)), labels, groups)

    def fit(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        members = (rng.permutation(rows[self.labels[rows] == label]) for label in range(CLASSES))
        return np.array([self.features[own[: 1 + int(SHARE_SEEN * len(own))]].mean(axis=0) for own in members])

    def is_right(self, centroids: np.ndarray) -> np.ndarray:
        return (self.features @ centroids.T - (centroids**2).sum(axis=1) / 2).argmax(axis=1) == self.labels

    def score(self, right: np.ndarray, rows: Any = slice(None)) -> float:
        counts = np.bincount(self.labels[rows])
        return float((np.bincount(self.labels[rows], right[rows])[counts > 0] / counts[counts > 0]).mean())


POPULATION = World.draw(4000, np.random.default_rng(0))


def study(n_groups: int, scheme: Scheme, count: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([n_groups, seed])
    world = World.draw(n_groups, rng)
    names = world.labels.astype(str)
    rows = pd.DataFrame({"label": names, "scored": names, "group": world.groups})
    assignments = make_splits(rows, scheme)[:count]

    records, rights, truths = {}, {}, []
    for index, split in enumerate(map(Split.of, assignments)):
        rows[f"split_{index}"], rows[f"guess_{index}"] = assignments[index], 0
        for arm in range(ARMS):
            centroids, run_id = world.fit(split.train, rng), f"{arm}/{index}"
            rights[run_id] = right = world.is_right(centroids)
            metrics: dict[str, float | None] = {
                f"val_{METRIC}": world.score(right, split.val),
                f"test_{METRIC}": world.score(right, split.test),
                "val_loss": 0,
            }
            records[run_id] = Record(id=run_id, status="finished", started=0, seconds=0, identity={}, metrics=metrics)
            if arm == 0:
                truths.append(POPULATION.score(POPULATION.is_right(centroids)))

    splits = list(range(count))
    arms = [
        Arm(name=str(arm), values={}, reference="0", config={}, runs={index: f"{arm}/{index}" for index in splits})
        for arm in range(ARMS)
    ]
    described: dict[str, Any] = {"folds": scheme.folds, "metric": METRIC, "classes": sorted(set(names)), "arms": arms}
    results = CropResults(Comparison.model_construct(**described, prevalence=None), 1, Path(), records, arms, splits)
    vars(results).update(rows=rows, _right=rights)  # what it would read from a study's folder
    summary = summarise(results)
    first, others, truth = summary.table.iloc[0], summary.table.iloc[1:], np.mean(truths)
    return {
        "score_covered": first["low"] <= truth <= first["high"],
        "width": first["high"] - first["low"],
        "difference_covered": ((others["difference_low"] <= 0) & (others["difference_high"] >= 0)).mean(),
        "any_difference_found": (others["p_holm"] < ALPHA).any(),
        "false_winner": ((others["p_holm"] < ALPHA) & (others["difference"] > 0)).any(),
        "baseline_replaced": summary.chosen is not arms[0],
    }


def main() -> None:
    table = []
    for name, (kind, count) in SCHEMES.items():
        scheme = Scheme(**{key: value for key, value in configured(f"split={kind}")["split"].items() if key != "index"})
        for n_groups in GROUPS:
            studies = joblib.Parallel(-1)(joblib.delayed(study)(n_groups, scheme, count, s) for s in range(STUDIES))
            table.append({"splits": name, "groups": n_groups, **pd.DataFrame(studies).mean()})
    publish("interval_coverage", pd.DataFrame(table).round(3))


if __name__ == "__main__":
    main()
