"""How often the report's 95% CIs hold the truth, and how often it claims an effect among arms that are equally good.

python -m experiments.interval_coverage [STUDIES]

Groups differ in size, in their mix of classes and by a shift of all their features. The learner is a nearest centroid.
The splits and the statistics are the product's own. The truth is the mean over all training sets, seeds and new groups.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy.special import softmax

from experiments.common import configured, publish
from urine_lab.data.splits import TRAIN, Scheme, make_splits
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.summary import Summary
from urine_lab.runs.records import Arm, Comparison

ARMS, GROUPS = 12, (15, 45, 150)
CLASSES, FEATURES = 3, 8
CENTRES, GROUP_SHIFT, TEMPERATURE = 2 * np.eye(CLASSES, FEATURES), 0.6, 1.4


class Scenario(NamedTuple):
    name: str
    share_seen: float = 1  # of the training crops, which the seed picks
    own_view: float = 0  # each arm has its own fixed error on each group and crop, so its effect varies by training set
    handicap: float = 0  # more of that error for all arms but the baseline
    split: str = "repeated"
    splits: int = 10
    seeds: int = 1
    arms: int = ARMS


SCENARIOS = [
    Scenario("seeds", share_seen=0.5),
    Scenario("training sets", own_view=0.4),
    Scenario("both", 0.5, 0.4),
    Scenario("both, and real effects", 0.5, 0.4, handicap=0.2, arms=3),
    Scenario("both, with 3 seeds", 0.5, 0.4, seeds=3, arms=4),
    Scenario("both, on 3 splits", 0.5, 0.4, splits=3),
    Scenario("both, on 5 folds", 0.5, 0.4, split="kfold", splits=5),
    Scenario("both, on one split", 0.5, 0.4, splits=1),
]


@dataclass(frozen=True)
class Simulated(CropResults):
    """With the predictions in memory."""

    def probabilities(self, run_id: str) -> tuple[np.ndarray, np.ndarray]:
        return vars(self)["predicted"][run_id]


def simulated(n_groups: int, scenario: Scenario, scheme: Scheme, number: int) -> Simulated:
    rng = np.random.default_rng([n_groups, number, 1])
    sizes = np.ceil(rng.lognormal(2.3, 0.7, n_groups)).astype(int)
    labels = np.concatenate([rng.choice(CLASSES, size, p=rng.dirichlet(np.ones(CLASSES))) for size in sizes])
    groups = np.repeat(np.arange(n_groups), sizes)

    def noise(*shape: int, of_groups: float = 1) -> np.ndarray:
        shifts = rng.normal(0, of_groups, (*shape, n_groups, FEATURES))
        return shifts[..., groups, :] + rng.normal(size=(*shape, len(labels), FEATURES))

    errors = scenario.own_view + scenario.handicap * (np.arange(scenario.arms) > 0)
    views = CENTRES[labels] + noise(of_groups=GROUP_SHIFT) + errors[:, None, None] * noise(scenario.arms)
    rows = pd.DataFrame({"label": labels.astype(str), "scored": labels.astype(str), "group": groups})
    assignments, predicted = make_splits(rows, scheme), {}
    for split, assignment in enumerate(assignments):
        train, others = np.flatnonzero(assignment == TRAIN), np.flatnonzero(assignment != TRAIN)
        for seed in range(scenario.seeds):
            seen = (rng.random((scenario.arms, 1, len(train))) < scenario.share_seen) + 1e-3
            members = np.eye(CLASSES)[labels[train]].T * seen
            centroids = members @ views[:, train] / members.sum(axis=2, keepdims=True).clip(1e-9)
            scores = views[:, others] @ centroids.swapaxes(1, 2) - (centroids**2).sum(axis=2)[:, None] / 2
            for arm, chances in enumerate(softmax(scores / TEMPERATURE, axis=2)):
                predicted[f"{arm}/{split}/{seed}"] = others, chances

    splits = list(range(len(assignments)))
    arms = []
    for arm in range(scenario.arms):
        first, *more = ({split: f"{arm}/{split}/{seed}" for split in splits} for seed in range(scenario.seeds))
        arms.append(
            Arm(name=str(arm), values={}, reference="0", config={}, runs=first, replicates=dict(enumerate(more)))
        )
    described: dict[str, Any] = {"folds": scheme.folds, "metric": "balanced_accuracy", "arms": arms}
    comparison = Comparison.model_construct(**described, classes=list(map(str, range(CLASSES))))
    results = Simulated(comparison, 1, Path(), {}, arms, splits)
    partitions = pd.DataFrame(assignments.T).add_prefix("split_")
    vars(results).update(rows=rows.join(partitions), predicted=predicted)
    return results


def study(n_groups: int, scenario: Scenario, scheme: Scheme, number: int) -> dict[str, Any]:
    results = simulated(n_groups, scenario, scheme, number)
    differences, first = Summary(results).differences.values(), results.arms[0]
    if results.pooled:
        evidence = results.evidence("test", [[0] * len(results.splits)])[0]
    else:
        evidence = results.cells("test").by_split(results.terms("test", first)[0].mean(axis=0))
    score = results.estimator("test")(evidence)
    return {
        "score": [(score.value, *score.interval())],
        "difference": [(own.metric.value, *own.metric.interval(-1)) for own in differences],
        "brier": [(own.brier.value, *own.brier.interval(-2, 2)) for own in differences],
        "claims": any(own.verdict in ("helps", "hurts") for own in differences),
    }


def measured(n_groups: int, scenario: Scenario, count: int) -> dict[str, Any]:
    given = configured(f"split={scenario.split}", f"split.count={scenario.splits}")["split"]
    scheme = Scheme(**{name: given[name] for name in Scheme.model_fields})
    jobs = (joblib.delayed(study)(n_groups, scenario, scheme, number) for number in range(count))
    studies, row = pd.DataFrame(joblib.Parallel(-1)(jobs)), {"noise": scenario.name, "groups": n_groups}
    for name in ("score", "difference", "brier"):
        values, lows, highs = np.concatenate(list(studies[name])).T
        truth = values.mean() if name == "score" or scenario.handicap else 0
        row[f"{name}_covered"] = ((lows <= truth) & (truth <= highs)).mean()
    return row | {"studies_with_a_claim": studies["claims"].mean()}


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 1000
    table = [measured(n_groups, scenario, studies) for scenario in SCENARIOS for n_groups in GROUPS]
    publish("interval_coverage", pd.DataFrame(table).round(3))
