"""From paired differences to verdicts, and to what would settle an unclear one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from urine_lab.reports.paired import PairedEstimate
from urine_lab.reports.results import Results
from urine_lab.reports.statistics import ALPHA, holm

NEGLIGIBLE = 0.01
# More than these are not worth training.
MOST_SPLITS, MOST_SEEDS = 100, 30

Verdict = Literal["helps", "hurts", "negligible", "unclear"]


@dataclass(frozen=True)
class Difference:
    metric: PairedEstimate
    brier: PairedEstimate  # lower is better
    p_holm: float
    verdict: Verdict
    on_brier: bool  # whether the verdict rests on the Brier score
    settled_by: tuple[str, int] | None  # splits, seeds or specimens, and how many in all

    def reversed(self) -> Self:
        opposites: dict[Verdict, Verdict] = {"helps": "hurts", "hurts": "helps"}
        metric, brier = (replace(own, value=-own.value) for own in (self.metric, self.brier))
        return replace(self, metric=metric, brier=brier, verdict=opposites.get(self.verdict, self.verdict))

    def columns(self, metric_name: str) -> dict[str, Any]:
        """Those that follow the difference and its interval in a table."""
        settled_by, needed = self.settled_by or (None, np.nan)
        evidence = "brier" if self.on_brier else metric_name
        low, high = self.brier.interval(-2, 2)
        return {
            "p_holm": self.p_holm,
            "verdict": self.verdict,
            "evidence": None if self.verdict == "unclear" else evidence,
            "brier": self.brier.value,
            "brier_low": low,
            "brier_high": high,
            "settled_by": settled_by,
            "needed": needed,
        }


def judged(results: Results, contrasts: list[np.ndarray]) -> list[Difference]:
    """A family of differences between `Results.terms` of the test data. Together they have one error rate."""
    cells = results.cells("test")
    pairs = [(cells.estimate(metric), cells.estimate(brier)) for metric, brier in contrasts]
    p_values = np.array([[estimate.p_value() for estimate in pair] for pair in pairs]).reshape(-1, 2)
    # Simes's test of the two scores, which are positively correlated
    adjusted = holm(np.minimum(2 * p_values.min(axis=1), p_values.max(axis=1)))
    return [_judge(results, *pair, float(p), len(pairs)) for pair, p in zip(pairs, adjusted, strict=True)]


def _judge(results: Results, metric: PairedEstimate, brier: PairedEstimate, p_holm: float, family: int) -> Difference:
    low, high = metric.interval(-1)
    on_brier = brier.p_value() < metric.p_value() >= ALPHA / family
    # Better probabilities with more errors are no verdict.
    if p_holm < ALPHA and not (on_brier and metric.value * brier.value > 1e-12):
        helps = brier.value < 0 if on_brier else metric.value > 0
        return Difference(metric, brier, p_holm, "helps" if helps else "hurts", on_brier, None)
    if low >= -NEGLIGIBLE and high <= NEGLIGIBLE:
        return Difference(metric, brier, p_holm, "negligible", False, None)
    return Difference(metric, brier, p_holm, "unclear", False, _settled_by(results, metric, brier, family))


def _settled_by(results: Results, metric: PairedEstimate, brier: PairedEstimate, family: int) -> tuple[str, int] | None:
    """The least that would detect the difference four times in five, or show it negligible, if it is as measured."""
    if np.isnan(metric.error):
        return None
    # For each score, the share of its variance that may remain
    reach = metric.detectable(2 * family), metric.quantile(1 - ALPHA / 2) * metric.error
    shares = [(metric, max(abs(metric.value) / reach[0], (NEGLIGIBLE - abs(metric.value)) / reach[1]) ** 2)]
    if metric.value * brier.value < 0:
        shares.append((brier, (brier.value / brier.detectable(2 * family)) ** 2))

    for name, now, most in (("seeds", results.seeds, MOST_SEEDS), ("splits", len(results.splits), MOST_SPLITS)):
        parts = ((getattr(estimate, f"by_{name}") / estimate.error**2, share) for estimate, share in shares)
        counts = [now * part / (part + share - 1) for part, share in parts if part and part + share > 1]
        if min(counts, default=np.inf) <= most:
            return name, max(now + 1, math.ceil(min(counts)))
    groups = results.rows["group"].nunique() / min(1, max(share for _, share in shares))
    return "specimens", math.ceil(float(f"{groups:.2g}"))
