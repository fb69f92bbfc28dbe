"""Intervals and tests that allow for overlapping splits and for groups."""

from dataclasses import dataclass

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8
RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # standard error; NaN where a single group allows none
    freedom: int

    def _quantile(self, share: float) -> float:
        return float(special.stdtrit(self.freedom, share))

    def interval(self, lowest: float = 0) -> tuple[float, float]:
        """The 95% interval, kept within `lowest` to 1."""
        reach = self._quantile(1 - ALPHA / 2) * self.error
        low, high = np.clip([self.value - reach, self.value + reach], lowest, 1)
        return float(low), float(high)

    def p_value(self) -> float:
        """Two-sided, against zero."""
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error))

    def detectable(self, comparisons: int) -> float:
        """The smallest true difference that this many comparisons would find four times in five."""
        return (self._quantile(1 - ALPHA / 2 / comparisons) + self._quantile(POWER)) * self.error


def over_splits(scores: np.ndarray, held_out_groups: float, training_groups: float) -> Estimate:
    """The mean of repeated splits, with the variance of Nadeau and Bengio (2003)."""
    variance = scores.var(ddof=1) * (1 / len(scores) + held_out_groups / training_groups)
    return Estimate(float(scores.mean()), _not_zero(np.sqrt(variance), held_out_groups), len(scores) - 1)


def over_resamples(scores: np.ndarray, groups: int) -> Estimate:
    """From one row of `bootstrap`."""
    if groups < 2:
        return Estimate(float(scores[0]), np.nan, 1)
    error = scores[1:].std(ddof=1) * np.sqrt(groups / (groups - 1))
    return Estimate(float(scores[0]), _not_zero(error, groups), groups - 1)


def _not_zero(error: float, groups: float) -> float:
    # Scores that never vary, as at 100%, do not prove that the next group would agree.
    return float(error) if error > 1e-9 else 1 / groups


def bootstrap(hits: np.ndarray, totals: np.ndarray, *, balanced: bool) -> np.ndarray:
    """Each arm's accuracy on the groups as they are (column 0), then on resamples that all arms share.

    `hits` is (arms, groups, classes) and `totals` is (groups, classes).
    """
    if not balanced:
        hits, totals = hits.sum(axis=2, keepdims=True), totals.sum(axis=1, keepdims=True)
    groups, rng = len(totals), np.random.default_rng(0)
    scores = np.empty((len(hits), 1 + RESAMPLES))
    for column in range(1 + RESAMPLES):
        weights = np.bincount(rng.integers(groups, size=groups), minlength=groups) if column else np.ones(groups)
        present = (counts := weights @ totals) > 0
        scores[:, column] = ((weights @ hits)[:, present] / counts[present]).mean(axis=1)
    return scores


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
