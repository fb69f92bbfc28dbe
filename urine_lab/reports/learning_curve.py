"""How the score grows with the number of training groups, in a sweep of split.train_share."""

import pandas as pd

from urine_lab.reports.results import Results
from urine_lab.runs.records import Arm


def learning_curve(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm of a curve, with its gain over the next smaller training set. `table` is that of the arms."""
    scores, cells, rows = table.set_index("arm"), results.cells("test"), []
    for name, arms in _curves(results.arms).items():
        for smaller, arm in zip([None, *arms], arms, strict=False):
            row = {"curve": name, "arm": arm.name, "train_share": arm.train_share, "groups": arm.training_groups}
            row |= scores.loc[[arm.name], ["test", "low", "high"]].iloc[0].to_dict()
            if smaller and smaller.runs != arm.runs:
                gain = cells.estimate((results.terms("test", arm) - results.terms("test", smaller))[0])
                row |= dict(zip(("gain", "gain_low", "gain_high"), (gain.value, *gain.interval(-1)), strict=True))
            rows.append(row)
    return pd.DataFrame(rows)


def _curves(arms: list[Arm]) -> dict[str, list[Arm]]:
    """The arms that differ only by their share, the smallest first, under the name of the largest."""
    alike: dict[str, list[Arm]] = {}
    for arm in sorted(arms, key=lambda arm: arm.train_share):
        others = {key: value for key, value in arm.values.items() if key != "split.train_share"}
        alike.setdefault(repr(others), []).append(arm)
    return {own[-1].name: own for own in alike.values() if own[0].train_share < own[-1].train_share}
