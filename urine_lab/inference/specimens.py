"""From each photo's counts to a specimen's."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from urine_lab.data.sheets import find_sheet, numbers
from urine_lab.errors import UserError, some
from urine_lab.reports.statistics import ALPHA

HIGH_POWER = 40  # the objective's magnification
_GRADED_BY = {"perhpf": "per_hpf", "perfield": "per_field"}


def fields_in(area: pd.Series, field_number: float) -> pd.Series:
    """Square micrometres as high-power fields. An eyepiece's field number is the diameter that it shows, in mm."""
    return area / (math.pi * (1000 * field_number / HIGH_POWER / 2) ** 2)


def count_interval(counts: np.ndarray) -> tuple[float, float]:
    """Of the mean: Poisson's exact interval, widened where the fields differ more than chance would have them."""
    clumping = max(1, counts.var(ddof=1) / counts.mean()) if len(counts) > 1 and counts.any() else 1
    events = counts.sum() / clumping
    low = special.gammaincinv(events, ALPHA / 2) if events else 0
    high = special.gammaincinv(events + 1, 1 - ALPHA / 2)
    return float(low * clumping / len(counts)), float(high * clumping / len(counts))


def summarise_fields(counts: pd.DataFrame, specimens: pd.Series, high_power_fields: pd.Series | None) -> pd.DataFrame:
    """`counts` has a row for each photo, empty ones too, and a column for each class."""
    rows = []
    for specimen, fields in counts.groupby(specimens):
        for label, own in fields.items():
            low, high = count_interval(own.to_numpy())
            row = {
                "specimen": specimen,
                "label": label,
                "fields": len(own),
                "total": own.sum(),
                "per_field": own.mean(),
            }
            row |= {"low": low, "high": high, "min": own.min(), "max": own.max()}
            if high_power_fields is not None:
                factor = 1 / high_power_fields[fields.index].mean()
                row |= {"per_hpf": own.mean() * factor, "per_hpf_low": low * factor, "per_hpf_high": high * factor}
            rows.append(row)
    return pd.DataFrame(rows)


def summarise_crops(counts: pd.DataFrame, specimens: pd.Series) -> pd.DataFrame:
    """Crops do not say how many fields they came from, so each class gets its share."""
    totals = counts.groupby(specimens.rename("specimen")).sum().rename_axis(columns="label")
    shares = totals.div(totals.sum(axis=1), axis=0)
    return pd.DataFrame({"total": totals.stack(), "share": shares.stack()}).reset_index()


class Grades:
    """A lab's sheet with the columns class, grade, and the count from which it holds: per field, or per HPF."""

    def __init__(self, path: Path, classes: list[str]) -> None:
        sheet = find_sheet(path, lambda columns: {"label", "grade"} <= columns and len(columns & set(_GRADED_BY)) == 1)
        if sheet is None:
            raise UserError(f"{path} has no header with the columns class, grade and either per field or per HPF.")
        (column,) = set(sheet) & set(_GRADED_BY)
        self.by = _GRADED_BY[column]
        labels = sheet["label"].str.casefold().map({name.casefold(): name for name in classes})
        starts = numbers(sheet[column], path)
        if len(unknown := sheet["label"][labels.isna()]):
            raise UserError(
                f"{path}, line {unknown.index[0]}: '{unknown.iloc[0]}' is none of the model's {some(classes, 30)}."
            )
        self._steps = pd.DataFrame({"label": labels, "start": starts, "grade": sheet["grade"]}).sort_values("start")
        if len(twice := self._steps.index[self._steps.duplicated(["label", "start"])]):
            raise UserError(f"{path}, line {twice[0]}: two grades start at the same count. Keep one.")

    def of(self, specimens: pd.DataFrame) -> list[str]:
        """Empty for a class that the sheet lacks, or below its first step."""
        steps = self._steps
        reached = (
            steps["grade"][(steps["label"] == label) & (steps["start"] <= round(count, 9))]
            for label, count in zip(specimens["label"], specimens[self.by], strict=True)
        )
        return [grades.iloc[-1] if len(grades) else "" for grades in reached]
