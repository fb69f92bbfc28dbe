"""The finished runs of one comparison that can be paired."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

from urine_lab.data.splits import TRAIN
from urine_lab.data.table import PARTITIONS
from urine_lab.reports.paired import Cells
from urine_lab.reports.statistics import Estimate, over_resamples, over_splits
from urine_lab.runs.records import PREDICTIONS_FILE, Arm, Comparison, Record, rows_file, run_folder

# For each split, the arm that is taken there
Choice = Sequence[Arm]


@dataclass(frozen=True)
class Results(ABC):
    comparison: Comparison
    number: int
    folder: Path
    records: dict[str, Record]
    arms: list[Arm]
    splits: list[int]  # those that all of `arms` have finished
    _computed: dict[tuple[str, ...], Any] = field(default_factory=dict, repr=False)

    @property
    @abstractmethod
    def curve(self) -> str:
        """The learning curve that tells whether training had ended."""

    @property
    @abstractmethod
    def second_curve(self) -> str:
        """The one that is drawn beside it."""

    @abstractmethod
    def tie_breakers(self) -> np.ndarray:
        """(arms, splits): of two arms with the same validation score, the lower is the better."""

    @abstractmethod
    def resampled(self, partition: str, choices: Sequence[Choice], seed: int) -> np.ndarray:
        """For each choice, the metric of its pooled predictions: as they are, then on resamples of the groups."""

    @abstractmethod
    def row_weights(self, rows: np.ndarray) -> np.ndarray:
        """The share that each of these rows has in their score."""

    @abstractmethod
    def row_terms(self, partition: str, runs: dict[int, str]) -> np.ndarray:
        """(2, rows): what each held-out row of these splits adds to their pooled metric, and to their Brier score."""

    @abstractmethod
    def tables(self, arms: list[Arm]) -> dict[str, pd.DataFrame]:
        """`per_class` and `confusion` for these arms, and the data's `classes`."""

    @abstractmethod
    def class_sizes(self) -> pd.DataFrame:
        """How much of each class the data holds."""

    def background_evidence(self) -> np.ndarray | None:
        return None

    @property
    def tested_sites(self) -> list[str]:
        """For each split, where one site is left out in turn."""
        if self.arms[0].config.get("split", {}).get("kind") != "site":
            return []
        return [self.rows["site"][tested].iloc[0] for tested in self.held_out("test")]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.read_parquet(rows_file(self.folder, self.number, self.comparison.unit))

    @cached_property
    def groups(self) -> np.ndarray:
        return pd.factorize(self.rows["group"])[0]

    @property
    def pooled(self) -> bool:
        """Whether predictions are scored together, with a bootstrap, instead of split by split."""
        return len(self.splits) == 1 or (self.comparison.folds and self.splits == self.comparison.splits)

    @property
    def seeds(self) -> int:
        return 1 + len(self.arms[0].replicates)

    def record(self, arm: Arm, split: int) -> Record:
        """That of the first seed."""
        return self.records[arm.runs[split]]

    def records_of(self, arm: Arm, splits: Sequence[int] = ()) -> list[Record]:
        return [self.records[run_id] for split in splits or self.splits for run_id in arm.ids(split)]

    @cached_property
    def all_records(self) -> list[Record]:
        """Each run once, although equal arms share theirs."""
        return list({record.id: record for arm in self.arms for record in self.records_of(arm)}.values())

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each arm and split, arm by arm, with the mean over seeds. NaN is n/a."""
        runs = [self.comparison.metrics_of(record) for arm in self.arms for record in self.records_of(arm)]
        return pd.DataFrame(runs, dtype=float).groupby(np.arange(len(runs)) // self.seeds).mean()

    def metric(self, name: str) -> np.ndarray:
        """(arms, splits)"""
        return self.metrics[name].to_numpy().reshape(len(self.arms), -1)

    def predictions(self, run_id: str) -> pyarrow.Table:
        return pyarrow.csv.read_csv(
            run_folder(self.folder, run_id) / PREDICTIONS_FILE,
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
        )

    def once(self, key: tuple[str, ...], compute: Callable[[], Any]) -> Any:
        if key not in self._computed:
            self._computed[key] = compute()
        return self._computed[key]

    def rows_in(self, partition: str, splits: Iterable[int]) -> np.ndarray:
        """The rows that these splits hold out, split by split."""
        held_out = self.once(("held out", partition), lambda: list(map(np.flatnonzero, self.held_out(partition))))
        return np.concatenate([held_out[self.splits.index(split)] for split in splits])

    @property
    def _scored_together(self) -> list[list[int]]:
        return [self.splits] if self.pooled else [[split] for split in self.splits]

    def _cell_of_rows(self, partition: str) -> tuple[np.ndarray, np.ndarray]:
        """The cells as numbers, and the place among them of each held-out row."""

        def numbered() -> Any:
            places, rows = self.held_out(partition).nonzero()
            return np.unique(places * len(self.rows) + self.groups[rows], return_inverse=True)

        return self.once(("numbers", partition), numbered)

    def cells(self, partition: str) -> Cells:
        def made() -> Cells:
            numbers, places = self._cell_of_rows(partition)
            weights = np.concatenate([self.row_weights(self.rows_in(partition, own)) for own in self._scored_together])
            held_out, trained = self._group_counts(partition)
            split, group = np.divmod(numbers, len(self.rows))
            return Cells(split, group, np.bincount(places, weights), self.pooled, held_out / trained)

        return self.once(("cells", partition), made)

    def terms(self, partition: str, arm: Arm) -> np.ndarray:
        """(2, seeds, cells): what each cell adds to the metric, and to the Brier score. Subtracting pairs two arms."""

        def of_seed(seed: int) -> list[np.ndarray]:
            runs = ({split: arm.ids(split)[seed] for split in splits} for splits in self._scored_together)
            by_row = np.hstack([self.row_terms(partition, own) for own in runs])
            return [np.bincount(self._cell_of_rows(partition)[1], own) for own in by_row]

        return self.once(("terms", partition, arm.name), lambda: np.stack(list(map(of_seed, range(self.seeds))), 1))

    def held_out(self, partition: str) -> np.ndarray:
        """(splits, rows): whether each row is in the partition."""
        return self._assignments == PARTITIONS.index(partition)

    @cached_property
    def _assignments(self) -> np.ndarray:
        return self.rows[[f"split_{split}" for split in self.splits]].to_numpy().T

    def evidence(self, partition: str, choices: Sequence[Sequence[int]]) -> np.ndarray:
        """A row of the study's metric for each way of choosing an arm in each split.

        Rows can be subtracted, which pairs them, and given to the partition's `estimator`.
        """
        if self.pooled:
            distinct, places = np.unique(choices, axis=0, return_inverse=True)
            taken = [[self.arms[arm] for arm in row] for row in distinct]
            return np.mean([self.resampled(partition, taken, seed) for seed in range(self.seeds)], axis=0)[places]
        return self.metric(f"{partition}_{self.comparison.metric}")[np.array(choices), np.arange(len(self.splits))]

    def estimator(self, partition: str) -> Callable[[np.ndarray], Estimate]:
        if self.pooled:
            return lambda row: over_resamples(row, self.cells(partition).groups)
        counts = self._group_counts(partition)
        return lambda row: over_splits(row, *counts)

    def _group_counts(self, partition: str) -> tuple[float, float]:
        """Those that a split holds out, and those that it trains on."""
        held_out, trained = (
            float(np.mean([len(np.unique(self.groups[mask])) for mask in masks]))
            for masks in (self.held_out(partition), self._assignments == TRAIN)
        )
        return held_out, trained


def by_arm(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, names=["arm", "class"]).reset_index()
