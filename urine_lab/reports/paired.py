"""The uncertainty of a paired difference, by the method of Obuchowski and Rockette (1995) for multi-reader studies.

The trained models are the readers, and the groups their cases. Over J splits, the variance of the mean is s²/J plus the
covariance between splits. The splits covary through the test groups that they share, which a jackknife measures, and
through the training groups that they share, for which Nadeau and Bengio's correction applies.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from urine_lab.reports.statistics import Estimate, not_zero

# The jackknife is unstable for a group that makes up nearly all of its split.
MOST_LEVERAGE = 0.8


@dataclass(frozen=True)
class PairedEstimate(Estimate):
    # The parts of the variance that shrink in proportion as these are added
    by_splits: float = 0
    by_seeds: float = 0
    most_freedom: float = 1  # that its groups allow, however many splits there are

    def with_more(self, what: str, before: int, after: int) -> "PairedEstimate":
        """As it would be with more `splits` or `seeds`."""
        variance = self.error**2 - getattr(self, f"by_{what}") * (1 - before / after)
        freedom = max(self.freedom, min(after - 1, self.most_freedom))
        return replace(self, error=float(np.sqrt(max(variance, self.error**2 * before / after))), freedom=freedom)


@dataclass(frozen=True)
class Cells:
    """The held-out groups of each split. A cell is one group in one split, and a score is the sum over its cells."""

    split: np.ndarray  # counted from 0
    group: np.ndarray
    weight: np.ndarray  # the cell's share of the score
    pooled: bool  # whether all splits give one score together
    overlap: float  # Nadeau and Bengio's ratio of held-out groups to training groups

    @cached_property
    def splits(self) -> int:
        return int(self.split.max()) + 1

    @cached_property
    def groups(self) -> int:
        return len(np.unique(self.group))

    @cached_property
    def _effective_groups(self) -> float:
        """As in Carter, Schnepel and Steigerwald (2017): a few large groups count for less than as many equal ones."""
        squares = np.bincount(self.group, self.weight) ** 2
        return float(min(squares.sum() ** 2 / (squares**2).sum(), self.groups - 1))

    def by_split(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self.split, terms, self.splits)

    def estimate(self, terms: np.ndarray) -> PairedEstimate:
        """`terms` is (seeds, cells): what each cell adds to the difference."""
        if self.groups < 2:
            return PairedEstimate(float(terms.mean(axis=0).sum()) / (1 if self.pooled else self.splits), np.nan, 1)
        return self._of_pooled(terms) if self.pooled else self._of_repeated(terms)

    def _of_repeated(self, terms: np.ndarray) -> PairedEstimate:
        count, mean = self.splits, terms.mean(axis=0)
        scores, shifts = self.by_split(mean), self._jackknife(mean)

        pairs = count * (count - 1)
        squares = np.bincount(self.group, shifts**2)
        of_groups = max(0, (np.bincount(self.group, shifts) ** 2 - squares).sum() / pairs)
        by_their_groups = self._within_split(mean) - of_groups
        # Two or three splits often agree by chance far better than their test groups allow.
        between = max(scores.var(ddof=1), by_their_groups / count**2)
        # How much better one split's models are on any group at all: the work of its training set, and of its seed
        of_models = max(0, between - by_their_groups)
        of_seeds = 0.0
        if (seeds := len(terms)) > 1:
            deviations = terms - mean
            of_seeds = sum(np.mean(self.by_split(own) ** 2) for own in deviations) / (seeds * (seeds - 1))
            on_single_groups = sum(map(self._within_split, deviations)) / (seeds * (seeds - 1))
            of_training = self.overlap * max(0, of_models - max(0, of_seeds - on_single_groups))
        else:
            # A seed's luck does not come again in the next split. So the splits' models are taken to correlate as
            # much as their results on the same group do, up to Nadeau and Bengio's figure.
            attainable = ((np.bincount(self.group) - 1) * squares).sum() / pairs
            of_training = of_models * min(self.overlap, of_groups / max(attainable - of_groups, 1e-30))
        parts = [(between / count + of_training, count - 1.0), (of_groups, self._effective_groups)]
        return self._combined(scores.mean(), parts, between / count, min(of_seeds, between) / count)

    def _jackknife(self, terms: np.ndarray) -> np.ndarray:
        """How much each cell's score falls when the cell is left out."""
        return (terms - self.weight * self.by_split(terms)[self.split]) / (1 - self.weight.clip(max=MOST_LEVERAGE))

    def _within_split(self, terms: np.ndarray) -> float:
        return float((self._jackknife(terms) ** 2 * (1 - self.weight)).sum() / self.splits)

    def _of_pooled(self, terms: np.ndarray) -> PairedEstimate:
        weights = np.bincount(self.group, self.weight)

        def over_groups(own: np.ndarray) -> float:
            residuals = np.bincount(self.group, own) - weights * own.sum()
            return float((residuals**2 / (1 - weights.clip(max=MOST_LEVERAGE))).sum())

        mean, seeds = terms.mean(axis=0), len(terms)
        of_groups, of_seeds, of_models = over_groups(mean), 0.0, (0.0, 1.0)
        if seeds > 1:
            of_seeds = sum(map(over_groups, terms - mean)) / (seeds * (seeds - 1))
            of_models = max(0, terms.sum(axis=1).var(ddof=1) / seeds - of_seeds), seeds - 1
            of_seeds += of_models[0]
        if self.splits > 1:
            between = (self.by_split(mean - self.weight * mean.sum()) ** 2).sum() * self.splits / (self.splits - 1)
            of_models = max(of_models, (max(0, between - of_groups), self.splits - 1))
        return self._combined(mean.sum(), [(of_groups, self._effective_groups), of_models], 0, of_seeds)

    def _combined(
        self, value: float, parts: list[tuple[float, float]], by_splits: float, by_seeds: float
    ) -> PairedEstimate:
        """From variances, each with its degrees of freedom, by Satterthwaite's rule."""
        variance, doubt = sum(part for part, _ in parts), sum(part**2 / freedom for part, freedom in parts)
        freedom = min(variance**2 / doubt if doubt else np.inf, self._effective_groups)
        error = not_zero(np.sqrt(variance), self.groups)
        return PairedEstimate(float(value), error, max(1, freedom), by_splits, by_seeds, self._effective_groups)
