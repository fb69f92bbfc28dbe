"""From each photo's counts to a specimen's."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy import special

from urine_lab.core.errors import counted, some
from urine_lab.inference.provenance import BY_ID, BY_PHOTO, Provenance
from urine_lab.reports.statistics import ALPHA

HIGH_POWER = 40  # the objective's magnification


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts S2 before S10."""
    parts = re.split(r"(\d{1,100})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def in_natural_order(table: pd.DataFrame) -> pd.DataFrame:
    """By its `specimen`. The rows of one keep their order."""
    ranks = {name: rank for rank, name in enumerate(sorted(set(table["specimen"]), key=natural_key))}
    return table.sort_values("specimen", key=lambda names: names.map(ranks), kind="stable", ignore_index=True)


def count_table(counts: Mapping[str, Counter[str]], classes: list[str]) -> pd.DataFrame:
    """A row for each photo, and a column for each class."""
    return pd.DataFrame([[own[name] for name in classes] for own in counts.values()], list(counts), classes, int)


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
    return in_natural_order(pd.DataFrame(rows))


def summarise_photos(counts: pd.DataFrame, photos: pd.DataFrame, field_number: float | None) -> pd.DataFrame:
    """`photos` has each one's `specimen`, `width`, `height` and `pixel_size`."""
    areas = photos["pixel_size"] ** 2 * photos["width"] * photos["height"]
    return summarise_fields(counts, photos["specimen"], fields_in(areas, field_number) if field_number else None)


def summarise_crops(counts: pd.DataFrame, specimens: pd.Series) -> pd.DataFrame:
    """Crops do not say how many fields they came from, so each class gets its share."""
    totals = counts.groupby(specimens.rename("specimen")).sum().rename_axis(columns="label")
    shares = totals.div(totals.sum(axis=1), axis=0)
    return in_natural_order(pd.DataFrame({"total": totals.stack(), "share": shares.stack()}).reset_index())


def identical_photos(photos: pd.DataFrame) -> dict[str, list[str]]:
    """By specimen."""
    copies: dict[str, list[str]] = {}
    twice = photos[photos.duplicated(["specimen", "digest"], keep=False)]
    for _, own in twice.groupby(["specimen", "digest"], sort=False):
        copies.setdefault(own["specimen"].iloc[0], []).append(" = ".join(own.index))
    return copies


def about_specimens(
    photos: pd.DataFrame, trained_images: Collection[str], provenance: Provenance, cautions: list[str]
) -> pd.DataFrame:
    """Each one's `patient`, where a sheet names any, and whether the model was trained on it."""
    about = photos.groupby("specimen")[["patient"]].max()
    trained = photos["specimen"][photos["digest"].isin(trained_images)].unique()
    about["in_training"] = provenance.in_training(about["patient"]).mask(about.index.isin(trained), BY_PHOTO)
    for state, cause in ((BY_PHOTO, "photos"), (BY_ID, "the ids")):
        if len(names := about.index[about["in_training"] == state]):
            cautions.append(
                f"The model's training data has {cause} of {counted(len(names), 'specimen')} ({some(names, 3)}). A "
                "model is more accurate on specimens that it was trained on than on new ones."
            )
    return about if (about["patient"] != "").any() else about[["in_training"]]
