"""A classifier's results."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from urine_lab.data.table import PARTITIONS
from urine_lab.metrics.classification import confusion, per_class
from urine_lab.reports.results import Choice, Results, by_arm
from urine_lab.reports.statistics import bootstrap
from urine_lab.runs.records import Arm


class CropResults(Results):
    curve = "val_accuracy"
    second_curve = "val_loss"

    @cached_property
    def truth(self) -> np.ndarray:
        return pd.Index(self.comparison.classes).get_indexer(pd.Index(self.rows["scored"]))

    def tie_breakers(self) -> np.ndarray:
        return self.metric("val_loss")

    def _probabilities(self, arm: Arm, split: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions of the validation and test crops, the partition of each, and their probabilities."""
        table = self.predictions(arm, split)
        positions, columns = table["crop"].to_numpy(), table.columns[-len(self.comparison.classes) :]
        chances = np.column_stack([column.to_numpy() for column in columns]).astype(float)
        return positions, self._assignments[self.splits.index(split), positions], chances

    def test_predictions(self, arm: Arm) -> tuple[np.ndarray, np.ndarray]:
        """The positions and probabilities of all splits together."""
        columns = zip(*(self._probabilities(arm, split) for split in self.splits), strict=True)
        positions, partitions, chances = map(np.concatenate, columns)
        tested = partitions == PARTITIONS.index("test")
        return positions[tested], chances[tested]

    @cached_property
    def _right(self) -> dict[str, np.ndarray]:
        return {}

    def _is_right(self, arm: Arm, split: int) -> np.ndarray:
        """For each crop of the data. One reading serves both partitions."""
        if (run_id := arm.runs[split]) not in self._right:
            positions, _, chances = self._probabilities(arm, split)
            self._right[run_id] = right = np.zeros(len(self.truth), dtype=bool)
            right[positions] = chances.argmax(axis=1) == self.truth[positions]
        return self._right[run_id]

    def resampled(self, partition: str, choices: Sequence[Choice]) -> np.ndarray:
        held_out = self.held_out(partition)
        right = [np.array(list(map(self._is_right, choice, self.splits)))[held_out] for choice in choices]
        return self._bootstrap(np.array(right), held_out)

    def background_evidence(self) -> np.ndarray:
        right = self.truth == self.rows[[f"guess_{split}" for split in self.splits]].to_numpy().T
        tested = self.held_out("test")
        if self.pooled:
            return self._bootstrap(right[tested][None], tested)[0]
        by_class = (pd.Series(row[mask]).groupby(self._strata[mask]) for row, mask in zip(right, tested, strict=True))
        return np.array([classes.mean().mean() for classes in by_class])

    @property
    def _strata(self) -> np.ndarray:
        """The metric is the mean accuracy of these."""
        return self.truth * (self.comparison.metric == "balanced_accuracy")

    def _bootstrap(self, right: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        positions = held_out.nonzero()[1]
        return bootstrap(right, np.unique(self.groups[positions], return_inverse=True)[1], self._strata[positions])

    def tables(self, arms: list[Arm]) -> dict[str, pd.DataFrame]:
        """Of each arm's test predictions, pooled over the splits."""
        classes, by_class, confusions = self.comparison.classes, {}, {}
        for arm in arms:
            positions, chances = self.test_predictions(arm)
            truth = self.truth[positions]
            by_class[arm.name] = per_class(truth, chances).set_axis(classes)
            counts = confusion(truth, chances.argmax(axis=1), len(classes))
            confusions[arm.name] = pd.DataFrame(counts, index=classes, columns=[f"as {name}" for name in classes])
        members = self.rows.groupby("scored")
        sizes = pd.DataFrame({"crops": members.size(), "groups": members["group"].nunique()})
        return {
            "per_class": by_arm(by_class),
            "confusion": by_arm(confusions),
            "classes": sizes.rename_axis("class").reset_index(),
        }
