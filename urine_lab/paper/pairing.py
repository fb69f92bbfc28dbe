"""The difference between two studies' scores: paired on the test partitions that they share, or else unpaired."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.data.table import CORNERS
from urine_lab.paper.studies import Named
from urine_lab.reports.differences import judged_together
from urine_lab.reports.results import Results
from urine_lab.reports.statistics import Estimate, unpaired_difference
from urine_lab.reports.summary import Summary

# In place of an arm's name: the study's headline, for which an arm is chosen within each split
CHOSEN = "(headline)"
COLUMNS = [
    *("study", "against", "arm", "paired", "difference", "low", "high", "p_holm", "verdict", "evidence"),
    *("brier", "brier_low", "brier_high", "basis", "metric", "leaky", "synthetic", "paired_test", "paired_against"),
]


def differences_table(studies: list[Named]) -> pd.DataFrame:
    """Each study against the first. The headlines are one family of tests, and the arms of equal names another."""
    first, rows = studies[0], []
    headlines: list[tuple[dict[str, Any], Results, np.ndarray]] = []
    arms: list[tuple[dict[str, Any], Results, np.ndarray]] = []
    for study in studies[1:]:
        ours, theirs = study.summary, first.summary
        shared, basis = _shared_splits(ours.results, theirs.results)
        comparisons = ours.results.comparison, theirs.results.comparison
        about = {"study": study.name, "against": first.name, "paired": bool(shared), "basis": basis}
        about |= {"metric": comparisons[0].metric} | {
            mark: any(getattr(own, mark) for own in comparisons) for mark in ("leaky", "synthetic")
        }
        if comparisons[0].metric != comparisons[1].metric:
            rows.append(
                about
                | {
                    "arm": CHOSEN,
                    "paired": False,
                    "basis": f"it is scored by {ours.metric} and the other by {theirs.metric}",
                }
            )
            continue
        for name in _common_arms(ours, theirs):
            rows.append(row := about | {"arm": name})
            if not shared:
                row |= _change(unpaired_difference(_score(ours, name), _score(theirs, name)))
                continue
            one, other = _on(ours, name, list(shared)), _on(theirs, name, list(shared.values()))
            row |= {"paired_test": Summary(one).headline.value, "paired_against": Summary(other).headline.value}
            if [own.id for own in one.all_records] == [own.id for own in other.all_records]:
                row |= {"difference": 0.0, "low": 0.0, "high": 0.0, "verdict": "identical"}
            else:
                (headlines if name == CHOSEN else arms).append((row, one, _contrast(one, other)))

    for family in (headlines, arms):
        for (row, results, _), own in zip(family, judged_together([member[1:] for member in family]), strict=True):
            row |= _change(own.metric) | own.columns(results.comparison.metric)
    return pd.DataFrame(rows, columns=COLUMNS)


def _change(estimate: Estimate) -> dict[str, float]:
    return dict(zip(("difference", "low", "high"), (estimate.value, *estimate.interval(-1)), strict=True))


def _common_arms(one: Summary, other: Summary) -> list[str]:
    ours, theirs = ([arm.name for arm in own.results.arms if arm.role != "recommended"] for own in (one, other))
    return [CHOSEN, *(name for name in ours if name in theirs and len(ours) + len(theirs) > 2)]


def _score(summary: Summary, name: str) -> Estimate:
    return summary.headline if name == CHOSEN else summary.scores[name]


def _shared_splits(one: Results, other: Results) -> tuple[dict[int, int], str]:
    """The splits with the same test partition, as {one's: other's}. Then that in words, or why there are none."""
    labelled = [own.rows.filter(regex=rf"^(digest|scored|count_\d+|{'|'.join(CORNERS)})$") for own in (one, other)]
    if one.comparison.classes != other.comparison.classes or not labelled[0].equals(labelled[1]):
        return {}, "their images or labels differ"
    if not np.array_equal(one.groups, other.groups):
        return {}, "their images are grouped differently"
    theirs = dict(zip(other.splits, map(np.ndarray.tobytes, other.held_out("test")), strict=True))
    shared: dict[int, int] = {}
    for split, tested in zip(one.splits, one.held_out("test"), strict=True):
        # A search calls its one split 0, whichever it has set aside.
        equal = [own for own, rows in theirs.items() if rows == tested.tobytes() and own not in shared.values()]
        if equal:
            shared[split] = split if split in equal else equal[0]
    if not shared:
        return {}, "they share no test partition"
    words = "the one test partition" if len(shared) == 1 else f"the {len(shared)} test partitions"
    fewer = " (not on all that they tested)" if len(shared) < max(len(one.splits), len(theirs)) else ""
    return shared, f"{words} that they share{fewer}"


def _on(summary: Summary, name: str, splits: list[int]) -> Results:
    """The results of one arm, or of choosing within each split, on these splits alone."""
    results = summary.results
    if name == CHOSEN:
        taken = {split: results.arms[index] for split, index in zip(results.splits, summary.within_splits, strict=True)}
    else:
        taken = dict.fromkeys(splits, next(arm for arm in results.arms if arm.name == name))
    first = taken[splits[0]]
    runs = {split: taken[split].runs[split] for split in splits}
    replicates = {seed: {split: taken[split].replicates[seed][split] for split in splits} for seed in first.replicates}
    arm = first.model_copy(update={"runs": runs, "replicates": replicates})
    return replace(results, arms=[arm], splits=splits, _computed={})


def _contrast(one: Results, other: Results) -> np.ndarray:
    terms = [own.terms("test", own.arms[0]) for own in (one, other)]
    if one.seeds != other.seeds:
        terms = [own.mean(axis=1, keepdims=True) for own in terms]
    return terms[0] - terms[1]
