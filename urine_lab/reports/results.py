"""The finished runs of one comparison that can be paired, and their predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from urine_lab.data.splits import TRAIN
from urine_lab.data.table import PARTITIONS
from urine_lab.records import Arm, Comparison, Record, crops_file, read_predictions, run_folder
from urine_lab.reports.statistics import Estimate, bootstrap, over_resamples, over_splits

# For one split: the positions of some crops, and the class that each was given.
Guesses = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Results:
    comparison: Comparison
    number: int
    folder: Path
    records: dict[str, Record]
    arms: list[Arm]
    splits: list[int]  # those that all of `arms` have finished

    @cached_property
    def crops(self) -> pd.DataFrame:
        return pd.read_parquet(crops_file(self.folder, self.number))

    @cached_property
    def truth(self) -> np.ndarray:
        return pd.Index(self.comparison.classes).get_indexer(pd.Index(self.crops["scored"]))

    @cached_property
    def _units(self) -> np.ndarray:
        return pd.factorize(self.crops["group"])[0]

    @property
    def pooled(self) -> bool:
        """Whether predictions are scored together, with a bootstrap, instead of split by split."""
        return len(self.splits) == 1 or (self.comparison.folds and self.splits == self.comparison.splits)

    def record(self, arm: Arm, split: int) -> Record:
        return self.records[arm.runs[split]]

    def metric(self, name: str) -> np.ndarray:
        """(arms, splits), with NaN for n/a."""
        table = [[self.comparison.metrics_of(self.record(a, s))[name] for s in self.splits] for a in self.arms]
        return np.array(table, dtype=float)

    def predictions(self, arm: Arm, split: int, partition: str) -> tuple[np.ndarray, np.ndarray]:
        return read_predictions(run_folder(self.folder, arm.runs[split]), partition)

    def guesses(self, arm: Arm, split: int, partition: str) -> Guesses:
        positions, probabilities = self.predictions(arm, split, partition)
        return positions, probabilities.argmax(axis=1)

    def test_predictions(self, arm: Arm) -> tuple[np.ndarray, np.ndarray]:
        """Those of all splits together."""
        positions, probabilities = zip(*(self.predictions(arm, s, "test") for s in self.splits), strict=True)
        return np.concatenate(positions), np.concatenate(probabilities)

    def background_guesses(self, split: int) -> Guesses:
        guesses = self.crops[f"guess_{split}"].to_numpy()
        return np.flatnonzero(guesses >= 0), guesses[guesses >= 0]

    def evidence(self, partition: str, choices: Sequence[Sequence[int]]) -> np.ndarray:
        """A row of the study's metric for each way of choosing an arm in each split.

        Rows can be subtracted, which pairs them, and given to the partition's `estimator`.
        """
        if not self.pooled:
            scores = self.metric(f"{partition}_{self.comparison.metric}")
            return scores[np.array(choices), np.arange(len(self.splits))]
        return self._bootstrap(
            [
                [self.guesses(self.arms[arm], split, partition) for arm, split in zip(row, self.splits, strict=True)]
                for row in choices
            ]
        )

    def background_evidence(self) -> np.ndarray:
        guesses = [self.background_guesses(split) for split in self.splits]
        if self.pooled:
            return self._bootstrap([guesses])[0]
        scores = []
        for positions, guessed in guesses:
            right = pd.Series(guessed == self.truth[positions])
            scores.append((right.groupby(self.truth[positions]).mean() if self._balanced else right).mean())
        return np.array(scores)

    def estimator(self, partition: str) -> Callable[[np.ndarray], Estimate]:
        assignments = self.crops[[f"split_{split}" for split in self.splits]].to_numpy().T
        held_out = assignments == PARTITIONS.index(partition)
        if self.pooled:
            groups = len(np.unique(self._units[held_out.any(axis=0)]))
            return lambda row: over_resamples(row, groups)
        tested, trained = (
            float(np.mean([len(np.unique(self._units[mask])) for mask in masks]))
            for masks in (held_out, assignments == TRAIN)
        )
        return lambda row: over_splits(row, tested, trained)

    @property
    def _balanced(self) -> bool:
        return self.comparison.metric == "balanced_accuracy"

    def _bootstrap(self, rows: list[list[Guesses]]) -> np.ndarray:
        positions = np.concatenate([positions for positions, _ in rows[0]])
        truth, units = self.truth[positions], np.unique(self._units[positions], return_inverse=True)[1]
        totals = np.zeros((units.max() + 1, len(self.comparison.classes)))
        np.add.at(totals, (units, truth), 1)
        hits = np.zeros((len(rows), *totals.shape))
        for counts, row in zip(hits, rows, strict=True):
            np.add.at(counts, (units, truth), np.concatenate([guessed for _, guessed in row]) == truth)
        return bootstrap(hits, totals, balanced=self._balanced)


def gather(comparison: Comparison, number: int, folder: Path, records: dict[str, Record]) -> Results | None:
    """The arms of the most complete split, on the splits that they all have. None if no run has finished."""

    def finished(arm: Arm, split: int) -> bool:
        return arm.runs[split] in records and records[arm.runs[split]].status == "finished"

    arms = max(([arm for arm in comparison.arms if finished(arm, split)] for split in comparison.splits), key=len)
    splits = [split for split in comparison.splits if all(finished(arm, split) for arm in arms)]
    return Results(comparison, number, folder, records, arms, splits) if arms else None
