"""A detector's results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from urine_lab.data.table import CORNERS
from urine_lab.reports.results import Choice, Results, by_arm
from urine_lab.reports.statistics import bootstrap_precisions
from urine_lab.runs.records import Arm


class PhotoResults(Results):
    curve = "val_map50"
    second_curve = "val_map"

    def tie_breakers(self) -> np.ndarray:
        return -self.metric("val_map")

    def outcomes(self, choice: Choice, partition: str) -> pd.DataFrame:
        """The splits' rows of `predictions.csv` by falling score, with `split` and whether each is `kept`."""
        parts = []
        for arm, split in zip(choice, self.splits, strict=True):
            columns = ["photo", "partition", "class", "score", *CORNERS, "outcome"]
            rows = self.predictions(arm, split).select(columns).to_pandas()
            thresholds = np.array([self.record(arm, split).thresholds[name] for name in self.comparison.classes])
            rows = rows.assign(split=split, kept=rows["score"] >= thresholds[rows["class"]])
            parts.append(rows[(rows["partition"] == partition) & (rows["outcome"] != "ignored")])
        return pd.concat(parts).sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def test_outcomes(self, arm: Arm) -> pd.DataFrame:
        return self.outcomes([arm] * len(self.splits), "test")

    def counts(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """The particles `present`, `called` and `found`, for each split, test photo and class."""
        places, photos = self.held_out("test").nonzero()
        classes = range(len(self.comparison.classes))
        keys = [
            (self.splits[place], photo, label) for place, photo in zip(places, photos, strict=True) for label in classes
        ]
        kept, kinds = outcomes["kept"], outcomes["outcome"]
        counted = pd.DataFrame({"present": kinds != "false", "called": kept, "found": kept & (kinds == "hit")})
        names = ["split", "photo", "class"]
        sums = counted.groupby([outcomes[name] for name in names]).sum()
        return sums.reindex(pd.MultiIndex.from_tuples(keys, names=names), fill_value=0)

    def resampled(self, partition: str, choices: Sequence[Choice]) -> np.ndarray:
        groups = np.unique(self.groups[self.held_out(partition).any(axis=0)])
        by_class = []
        for choice in choices:
            rows = self.outcomes(choice, partition)
            own = np.searchsorted(groups, self.groups[rows["photo"]])
            by_class.append(bootstrap_precisions(rows, own, len(groups), len(self.comparison.classes)))
        # A resample without any particle has no score, and takes that of the groups as they are.
        means = np.ma.masked_invalid(by_class).mean(axis=2).filled(np.nan)
        return np.where(np.isnan(means), means[:, :1], means)

    def confusion(self, arm: Arm) -> pd.DataFrame:
        names = [*self.comparison.classes, "(background)"]
        return pd.DataFrame(np.sum([self.record(arm, split).confusion for split in self.splits], axis=0), names, names)

    def tables(self, arms: list[Arm]) -> dict[str, pd.DataFrame]:
        """Per-class figures are means over the splits, and confusions their sums."""

        def per_class(arm: Arm) -> pd.DataFrame:
            splits = [pd.DataFrame(self.record(arm, split).per_class["test"], dtype=float) for split in self.splits]
            by_class = pd.concat(splits).groupby(level=0)
            return by_class.mean().assign(support=by_class["support"].sum().astype(int))

        counts = self.rows.filter(regex=r"^count_\d+$").set_axis(self.comparison.classes, axis=1)
        in_groups = counts.groupby(self.groups).sum()
        sizes = pd.DataFrame({"boxes": counts.sum(), "photos": (counts > 0).sum(), "groups": (in_groups > 0).sum()})
        return {
            "per_class": by_arm({arm.name: per_class(arm) for arm in arms}),
            "confusion": by_arm({arm.name: self.confusion(arm).add_prefix("as ") for arm in arms}),
            "classes": sizes.rename_axis("class").reset_index(),
        }
