"""Choosing among candidates, and among their averages, from predictions on held-out folds."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from urine_lab.metrics.brier import crop_errors
from urine_lab.metrics.calibration import fit_temperature

# A candidate with this many times the best one's Brier score gets no further folds, unless it improves the average.
WEAK = 1.5
# A class keeps at least this many crops, however few groups they come from.
LEAST_IN_A_CLASS = 300
# One more member must lower the Brier score by this share, since it also slows prediction.
LEAST_GAIN = 0.01


def spread_over_groups(rows: pd.DataFrame, most: int | None, seed: int) -> np.ndarray:
    """The positions of up to `most` crops of each class from each group, so that no specimen stands for a class."""
    shuffled = rows.sample(frac=1, random_state=np.random.default_rng(seed))
    ranks = shuffled.groupby(["trained", "group"]).cumcount()
    in_its_class = ranks.groupby(shuffled["trained"]).rank(method="first")
    return np.sort(ranks.index[(ranks < (most or np.inf)) | (in_its_class <= LEAST_IN_A_CLASS)].to_numpy())


@dataclass
class Contest:
    """Each candidate's scores for every crop, from the fold that held it out."""

    targets: np.ndarray
    scores: dict[str, np.ndarray]
    judged: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # the crops of the folds so far
    results: dict[str, dict[str, Any]] = field(default_factory=dict)

    def temperature(self, name: str) -> float:
        return fit_temperature(self.scores[name][self.judged], self.targets[self.judged])

    def _class_mean(self, values: np.ndarray) -> float:
        return float(pd.Series(values).groupby(self.targets[self.judged]).mean().mean())

    def best(self, names: Sequence[str], folds: int) -> tuple[str, ...]:
        """The members of the best average. Notes each candidate's results so far."""
        truth = self.targets[self.judged]
        chances = {name: softmax(self.scores[name][self.judged] / self.temperature(name), axis=1) for name in names}

        def brier(members: Collection[str]) -> float:
            return self._class_mean(crop_errors(truth, np.mean([chances[name] for name in members], axis=0)))

        for name in names:
            accuracy = self._class_mean(chances[name].argmax(axis=1) == truth)
            self.results[name] = {"folds": folds, "balanced_accuracy": accuracy, "brier": brier([name])}
        averages = (members for size in range(len(names)) for members in combinations(names, size + 1))
        return min(averages, key=lambda members: brier(members) * (1 + LEAST_GAIN) ** len(members))

    def run(
        self, folds: Sequence[tuple[np.ndarray, np.ndarray]], predict: Callable[[str, int], np.ndarray]
    ) -> tuple[str, ...]:
        """`folds` has the crops that each fold predicts, and those of them that count."""
        left: list[str] = list(self.scores)
        best: tuple[str, ...] = ()
        for number, (predicted, judged) in enumerate(folds):
            for name in left:
                self.scores[name][predicted] = predict(name, number)
            self.judged = np.append(self.judged, judged)
            best = self.best(left, number + 1)
            lowest = min(self.results[name]["brier"] for name in left)
            left = [name for name in left if name in best or self.results[name]["brier"] <= WEAK * lowest]
        return best
