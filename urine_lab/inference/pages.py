"""The pages that `predict` and `evaluate` write."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from PIL import Image

from urine_lab.data.table import CORNERS
from urine_lab.inference.model import Model
from urine_lab.reports.html import Mark, overlay, readable, render, thumbnail

MOST_ROWS = 2000
_COLOURS = ("#00a03c", "#e01818", "#1848ff", "#c800c8", "#e07800", "#009ca8", "#6b3d00", "#000000")


def cautions_of(model: Model, pixel_sizes: pd.Series) -> list[str]:
    cautions = []
    for manifest in (bundle.manifest for bundle in model.bundles):
        if manifest.synthetic:
            cautions.append("The model was trained on synthetic data: its answers say nothing about real specimens.")
        if manifest.pixel_size and manifest is model.bundle.manifest and pixel_sizes.isna().any():
            cautions.append(f"Photos without a pixel size are taken to have the model's, {manifest.pixel_size:g} µm.")
        if not manifest.pixel_size and pixel_sizes.notna().any():
            cautions.append("The model's training data gave no pixel size, so photos are not rescaled.")
        if not manifest.appearance:
            cautions.append("The model is from version 0.1 and cannot flag particles unlike its training data.")
    return list(dict.fromkeys(cautions))


def prediction_page(
    result: Any,
    picture: Callable[[str], Image.Image],
    overlays: dict[str, pd.DataFrame],
    sample: pd.DataFrame,
    classes: list[str],
) -> str:
    def drawn(name: str, particles: pd.DataFrame) -> dict[str, Any]:
        marks = [
            Mark(corners, _COLOURS[classes.index(label) % len(_COLOURS)], f"{label}?" if flag else label)
            for label, flag, *corners in particles[["label", "flag", *CORNERS]].itertuples(index=False)
        ]
        return {"image": name, "uri": overlay(picture(name), marks), "count": len(marks)}

    gallery = []
    for name, rows in sample.groupby("image"):
        photo = picture(name)
        for row in rows.to_dict("records"):
            box = [row[corner] for corner in CORNERS] if CORNERS[0] in row else None
            gallery.append(row | {"uri": thumbnail(photo, box, margin=0.25)})
    return render(
        "prediction.html.j2",
        result=result,
        specimens=readable(result.specimens.head(MOST_ROWS), digits=2),
        overlays=[drawn(*entry) for entry in overlays.items()],
        gallery=sorted(gallery, key=lambda row: (bool(row["flag"]), -row["score"])),
    )


def evaluation_page(result: Any, data: str) -> str:
    names = ("metrics", "per_class", "per_site", "confusion", "specimens")
    tables = {name: readable(getattr(result, name).head(MOST_ROWS)) for name in names}
    return render("evaluation.html.j2", result=result, data=data, tables=tables)
