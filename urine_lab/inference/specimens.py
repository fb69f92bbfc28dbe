"""From each photo's counts to a specimen's."""

import math

import numpy as np
import pandas as pd
from scipy import special

from urine_lab.reports.statistics import ALPHA

HIGH_POWER = 40  # the objective's magnification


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
