"""What a comparison shows. Whatever is chosen here is chosen on validation data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urine_lab.core.errors import some
from urine_lab.reports.results import Results
from urine_lab.reports.statistics import ALPHA, Estimate, holm
from urine_lab.runs.records import Arm

# A validation score that gains this much over the last fifth of training counts as still rising.
RISING = 0.01
# Pages, figures and per-class tables hold this many arms: the baseline, and the best on validation.
MOST_SHOWN = 100


@dataclass(frozen=True)
class Summary:
    results: Results
    table: pd.DataFrame  # a row for each arm
    headline: Estimate  # the test score of choosing the arm within each split
    background: Estimate | None  # None for a detector
    winner: Arm  # the best on validation over all splits
    chosen: Arm  # the winner if validation can tell it from the baseline, else the baseline
    conclusion: str
    cautions: list[str]

    @property
    def metric(self) -> str:
        return _metric(self.results)

    @cached_property
    def shown(self) -> list[int]:
        names = self.table["arm"]
        first = (names.index == 0) | (names == self.winner.name)
        return sorted(np.lexsort((-self.table["val"], ~first))[:MOST_SHOWN].tolist())

    @property
    def shown_arms(self) -> list[Arm]:
        return [self.results.arms[index] for index in self.shown]

    def sentences(self) -> list[str]:
        """The headline, and the figures that put it in proportion."""
        results, metric = self.results, self.metric
        if len(results.arms) == 1:
            lines = [f"Test {metric}: {spell(self.headline)}."]
        elif results.comparison.winner == self.winner.name:
            lines = [f"Test {metric} of the search's winner, on groups that no trial saw: {spell(self.headline)}."]
        else:
            own = self.table.set_index("arm")["test"][self.winner.name]
            # With one split, no test group has helped to choose the winner.
            doubt = " This is optimistic: its test groups helped to choose it in other splits."
            doubt = doubt if len(results.splits) > 1 else ""
            lines = [
                f"Test {metric} of choosing the arm within each split, on its validation data: {spell(self.headline)}.",
                f"Best on validation overall: {self.winner.name}, with a test score of {own:.3f}.{doubt}",
            ]
        if len(self.shown) < len(results.arms):
            lines.append(f"Shown are the {len(self.shown)} arms that do best on validation; tables/arms.csv has all.")
        if not self.background:
            return lines
        shares = results.rows["scored"].value_counts(normalize=True)
        blind = shares.max() if results.comparison.metric == "accuracy" else 1 / len(shares)
        rim = f"The background's colour alone scores {spell(self.background)}"
        return [*lines, f"{rim}; always naming the commonest class, {blind:.3f}."]


def _metric(results: Results) -> str:
    return results.comparison.metric.replace("_", " ").replace("map", "mAP")


def spell(estimate: Estimate) -> str:
    low, high = estimate.interval()
    interval = "one test group allows no interval" if np.isnan(low) else f"95% interval {low:.3f} to {high:.3f}"
    return f"{estimate.value:.3f} ({interval})"


def summarise(results: Results) -> Summary:
    arms, metric = results.arms, results.comparison.metric
    throughout = [[index] * len(results.splits) for index in range(len(arms))]
    names = {arm.name: index for index, arm in enumerate(arms)}
    searched = names.get(results.comparison.winner or "")
    ties = results.tie_breakers()  # small validation sets have many
    within_splits = np.lexsort((ties, -results.metric(f"val_{metric}").round(9)), axis=0)[0].tolist()

    on_val, on_test = results.estimator("val"), results.estimator("test")
    val = results.evidence("val", throughout)
    *test, headline = results.evidence("test", [*throughout, throughout[searched] if searched else within_splits])
    val_scores = np.array([on_val(row).value for row in val])
    winner = int(np.lexsort((ties.mean(axis=1), -val_scores.round(9)))[0])
    val_p = holm(np.array([on_val(row - val[0]).p_value() for row in val[1:]]))
    chosen = winner if winner and val_p[winner - 1] < ALPHA else 0
    if searched:
        winner = chosen = searched

    references = [names.get(arm.reference, 0) for arm in arms]
    differences = {i: on_test(test[i] - test[against]) for i, against in enumerate(references) if i != against}
    adjusted = holm(np.array([difference.p_value() for difference in differences.values()]))

    scores = [on_test(row) for row in test]
    table = pd.DataFrame({"arm": list(names), "val": val_scores, "test": [score.value for score in scores]})
    table[["low", "high"]] = [score.interval() for score in scores]
    paired = [
        (arms[references[index]].name, difference.value, *difference.interval(lowest=-1), p)
        for (index, difference), p in zip(differences.items(), adjusted, strict=True)
    ]
    columns = ["against", "difference", "difference_low", "difference_high", "p_holm"]
    table = table.join(pd.DataFrame(paired, index=list(differences), columns=columns))
    table["seconds"] = [np.mean([results.record(arm, split).seconds for split in results.splits]) for arm in arms]

    detectable = np.median([d.detectable(len(differences)) for d in differences.values()]) if differences else np.nan
    background = results.background_evidence()
    return Summary(
        results=results,
        table=table,
        headline=on_test(headline),
        background=None if background is None else on_test(background),
        winner=arms[winner],
        chosen=arms[chosen],
        conclusion=_conclusion(table, results, float(detectable)),
        cautions=_cautions(results),
    )


def _conclusion(table: pd.DataFrame, results: Results, detectable: float) -> str:
    metric, baseline = _metric(results), table["arm"][0]
    if len(table) == 1:
        return f"The arm '{baseline}' reaches a test {metric} of {table['test'][0]:.3f}."
    found = table[table["p_holm"] < ALPHA].sort_values("difference", key=np.abs, ascending=False)
    if found.empty:
        limit = f"could detect differences in {metric} from about {detectable:.3f}"
        if not detectable < 1:
            limit = "has too few splits or groups to detect any"
        if results.comparison.winner:
            return f"No detectable difference between the winner and the default: this test {limit}."
        return f"No detectable difference: this study {limit}, so keep the baseline, '{baseline}'."
    findings = [
        f"'{row['arm']}' is {'better' if row['difference'] > 0 else 'worse'} than '{row['against']}' by "
        f"{abs(row['difference']):.3f}"
        for _, row in found.iterrows()
    ]
    rest = "; the other arms show no detectable difference" if len(found) < len(table) - 1 else ""
    return f"In {metric}, {some(findings, 3)}{rest}."


def _cautions(results: Results) -> list[str]:
    comparison, cautions = results.comparison, []
    if len(results.arms) < len(comparison.arms) or len(results.splits) < len(comparison.splits):
        cautions.append(
            f"Unfinished: these figures cover {len(results.arms)} of {len(comparison.arms)} arms on "
            f"{len(results.splits)} of {len(comparison.splits)} splits."
        )
    compared = {arm.name for arm in results.arms}
    failures = {
        arm.name: sum(results.records[run].status == "failed" for run in arm.runs.values() if run in results.records)
        for arm in comparison.arms
        if arm.name not in compared
    }
    if failed := [
        f"'{name}' on {count} of {len(comparison.splits)} splits" for name, count in failures.items() if count
    ]:
        cautions.append(f"These arms failed, and so are neither compared nor chosen: {some(failed)}.")
    if results.arms[0] != comparison.arms[0]:
        cautions.append(f"The planned baseline is left out, so '{results.arms[0].name}' stands in for it.")
    rising = []
    for arm in results.arms:
        curves = [results.record(arm, split).curves.get(results.curve, []) for split in results.splits]
        if all(len(curve) > 1 for curve in curves) and np.mean([_late_gain(c) for c in curves]) > RISING:
            rising.append(arm.name)
    if rising:
        cautions.append(
            f"The validation score was still rising at the end for {len(rising)} of {len(results.arms)} arms "
            f"({some(rising, 3)}). Short runs favour weak augmentation: train for more steps or epochs."
        )
    return cautions


def _late_gain(curve: list[tuple[int, float]]) -> float:
    return curve[-1][1] - curve[-1 - max(1, len(curve) // 5)][1]
