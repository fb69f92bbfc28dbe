"""The statistics of a method comparison. Every CI allows for several specimens of one patient."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from urine_lab.reports.statistics import ALPHA, resamples

RESAMPLES = 2000
# With fewer patients, a bootstrap has too few different resamples.
FEWEST_PATIENTS = 5
_BLOCKS = 64

Figures = dict[str, tuple[float, float, float]]  # each with the ends of its 95% CI


def passing_bablok_slopes(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope of Passing and Bablok (1983) for each row of weights, which say how often each point counts."""
    one, other = (side.astype(np.int32) for side in np.triu_indices(len(x), 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = ((y[other] - y[one]) / (x[other] - x[one])).round(10)
    # Their shift of the median is that of an order in which slopes below -1 come last.
    usable = np.flatnonzero(~np.isnan(slopes) & (slopes != -1))
    order = usable[np.lexsort((slopes[usable], slopes[usable] < -1))]
    slopes, one, other = np.where(slopes[order] < -1, np.inf, slopes[order]), one[order], other[order]

    # Adding up blocks of pairs by matrix products spares each resample a pass through all pairs.
    edges, columns = np.linspace(0, len(order), _BLOCKS + 1).astype(int), np.ascontiguousarray(weights.T)
    totals = np.zeros((_BLOCKS + 1, len(weights)))
    for block in range(_BLOCKS):
        own = slice(*edges[block : block + 2])
        pairs = sparse.csr_array((np.ones(len(one[own])), (one[own], other[own])), (len(x), len(x)))
        totals[block + 1] = totals[block] + np.einsum("ij,ij->j", pairs @ columns, columns)

    def slope_at(rank: float, row: int) -> float:
        block = np.searchsorted(totals[:, row], rank) - 1
        own = slice(*edges[block : block + 2])
        reached = totals[block, row] + np.cumsum(weights[row, one[own]] * weights[row, other[own]])
        return slopes[own][np.searchsorted(reached, rank)]

    medians = np.full(len(weights), np.nan)
    for row, count in enumerate(totals[-1]):
        if count:
            medians[row] = np.mean([slope_at(rank, row) for rank in {(count + 1) // 2, count // 2 + 1}])
    return medians


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Within each resample, with ties at their mean rank."""
    levels = np.unique(values, return_inverse=True)[1]
    tied = weights @ sparse.csr_array((np.ones(len(values)), (np.arange(len(values)), levels)))
    return (tied.cumsum(axis=1) - tied / 2)[:, levels]


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=1) / weights.sum(axis=1)


def _covariance(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    products = (one - _mean(one, weights)[:, None]) * (other - _mean(other, weights)[:, None])
    return (products * weights).sum(axis=1) / (weights.sum(axis=1) - 1)


class Patients:
    """The specimens' patients, and a bootstrap that draws whole ones."""

    def __init__(self, ids: pd.Series) -> None:
        self._codes, names = pd.factorize(ids, sort=True)
        self.count = len(names)
        # How often each specimen counts: once, and then in each resample
        self._draws = np.vstack(list(resamples(self.count, RESAMPLES)))
        self.weights = self._draws[:, self._codes]

    def with_interval(self, values: np.ndarray) -> tuple[float, float, float]:
        """Hesterberg's expanded percentile interval, since the plain one is too narrow for few patients."""
        resampled = values[1:][~np.isnan(values[1:])]
        if not np.isfinite(values[0]) or self.count < FEWEST_PATIENTS or not len(resampled):
            return values[0] if np.isfinite(values[0]) else np.nan, np.nan, np.nan
        tail = special.ndtr(np.sqrt(self.count / (self.count - 1)) * special.stdtrit(self.count - 1, ALPHA / 2))
        low, high = np.quantile(resampled, [tail, 1 - tail], method="nearest")
        # Resamples that never vary, as where all grades agree, do not prove that the next patient would agree.
        return (values[0], low, high) if low < high else (values[0], np.nan, np.nan)

    def bias_and_limits(self, differences: np.ndarray) -> Figures:
        """With bootstrap-t intervals. Differences of counts are skewed, and percentiles would be far too narrow."""
        sizes, sums, squares = (np.bincount(self._codes, differences**power) for power in range(3))
        specimens, bias = (self._draws @ sizes)[:, None], _mean(differences, self.weights)[:, None]
        variance = _covariance(differences, differences, self.weights)[:, None]
        # How far each patient moves the mean and the standard deviation
        on_mean = (sums - bias * sizes) / specimens
        on_deviation = (squares - 2 * bias * sums + (bias**2 - variance) * sizes) / (2 * np.sqrt(variance) * specimens)
        figures = {}
        for name, reach in {"bias": 0, "lower_limit": -1.96, "upper_limit": 1.96}.items():
            values = (bias + reach * np.sqrt(variance))[:, 0] if reach else bias[:, 0]
            errors = np.sqrt((self._draws * (on_mean + (reach * on_deviation if reach else 0)) ** 2).sum(axis=1))
            pivots = ((values - values[0]) / errors)[1:]
            figures[name] = self.with_interval(values)
            # Where nearly all differences are equal, many resamples have no spread to divide by.
            if self.count >= FEWEST_PATIENTS and (usable := errors[1:] > 1e-6 * errors[0]).mean() > 1 - ALPHA / 2:
                low, high = values[0] - errors[0] * np.quantile(pivots[usable], [1 - ALPHA / 2, ALPHA / 2])
                figures[name] = values[0], low, high
        return figures

    def proportion(self, hits: np.ndarray, among: np.ndarray | None = None) -> tuple[float, float, float]:
        """Korn and Graubard's: the exact interval at the effective number of specimens. It has a width at 100% too."""
        among = np.ones(len(hits), bool) if among is None else among
        if not among.any():
            return np.nan, np.nan, np.nan
        hits, patients = hits[among], np.unique(self._codes[among], return_inverse=True)[1]
        share, count = hits.mean(), patients.max() + 1
        residuals = np.bincount(patients, hits - share)
        effective = count
        if count > 1 and (variance := (residuals**2).sum() / len(hits) ** 2) > 1e-12:
            effective = min(len(hits), share * (1 - share) / variance)
        low = special.betaincinv(effective * share, effective * (1 - share) + 1, ALPHA / 2) if share > 0 else 0
        high = special.betaincinv(effective * share + 1, effective * (1 - share), 1 - ALPHA / 2) if share < 1 else 1
        return share, low, high


def compare_counts(manual: np.ndarray, predicted: np.ndarray, patients: Patients) -> Figures:
    weights, differences = patients.weights, predicted - manual
    slopes = passing_bablok_slopes(manual, predicted, weights)
    intercepts = [
        np.median(np.repeat(predicted - slope * manual, times.astype(int))) if np.isfinite(slope) else np.nan
        for slope, times in zip(slopes, weights, strict=True)
    ]
    one, other = _ranks(manual, weights), _ranks(predicted, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        bland_altman = patients.bias_and_limits(differences)
        spreads = _covariance(one, one, weights) * _covariance(other, other, weights)
        spearman = _covariance(one, other, weights) / np.sqrt(spreads)
    figures = {"slope": slopes, "intercept": np.array(intercepts), "spearman": spearman}
    return bland_altman | {name: patients.with_interval(values) for name, values in figures.items()}


def compare_grades(manual: np.ndarray, predicted: np.ndarray, patients: Patients) -> Figures:
    """Of grades as their places in a scale, in which all but the first are positive."""
    weights, steps = patients.weights, np.abs(predicted - manual)
    places = np.arange(max(manual.max(), predicted.max()) + 1)
    by_hand, by_model = (
        weights @ (own[:, None] == places) / weights.sum(axis=1)[:, None] for own in (manual, predicted)
    )
    by_chance = np.einsum("ri,ij,rj->r", by_hand, np.abs(places[:, None] - places), by_model)
    with np.errstate(divide="ignore", invalid="ignore"):
        kappa = 1 - _mean(steps, weights) / by_chance
    return {
        "weighted_kappa": patients.with_interval(kappa),
        "same_grade": patients.proportion(steps == 0),
        "within_one_grade": patients.proportion(steps <= 1),
        "sensitivity": patients.proportion(predicted > 0, manual > 0),
        "specificity": patients.proportion(predicted == 0, manual == 0),
    }
