"""The finished runs of one comparison that can be paired."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from urine_lab.data.splits import TRAIN
from urine_lab.data.table import PARTITIONS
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
    def resampled(self, partition: str, choices: Sequence[Choice]) -> np.ndarray:
        """For each choice, the metric of its pooled predictions: as they are, then on resamples of the groups."""

    @abstractmethod
    def tables(self, arms: list[Arm]) -> dict[str, pd.DataFrame]:
        """`per_class` and `confusion` for these arms, and the data's `classes`."""

    def background_evidence(self) -> np.ndarray | None:
        return None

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

    def record(self, arm: Arm, split: int) -> Record:
        return self.records[arm.runs[split]]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each run, arm by arm, with NaN for n/a."""
        runs = [self.comparison.metrics_of(self.record(arm, split)) for arm in self.arms for split in self.splits]
        return pd.DataFrame(runs, dtype=float)

    def metric(self, name: str) -> np.ndarray:
        """(arms, splits)"""
        return self.metrics[name].to_numpy().reshape(len(self.arms), -1)

    def predictions(self, arm: Arm, split: int) -> pyarrow.Table:
        return pyarrow.csv.read_csv(
            run_folder(self.folder, arm.runs[split]) / PREDICTIONS_FILE,
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
        )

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
            return self.resampled(partition, [[self.arms[arm] for arm in row] for row in distinct])[places]
        return self.metric(f"{partition}_{self.comparison.metric}")[np.array(choices), np.arange(len(self.splits))]

    def estimator(self, partition: str) -> Callable[[np.ndarray], Estimate]:
        held_out = self.held_out(partition)
        if self.pooled:
            groups = len(np.unique(self.groups[held_out.any(axis=0)]))
            return lambda row: over_resamples(row, groups)
        tested, trained = (
            float(np.mean([len(np.unique(self.groups[mask])) for mask in masks]))
            for masks in (held_out, self._assignments == TRAIN)
        )
        return lambda row: over_splits(row, tested, trained)


def by_arm(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, names=["arm", "class"]).reset_index()
