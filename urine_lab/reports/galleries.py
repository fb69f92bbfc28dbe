"""The photos and crops that a report shows. One that has gone or changed since the study is left without a picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from urine_lab.data.crops import WINDOW
from urine_lab.data.images import UNREADABLE, as_picture, load, pixel_digest
from urine_lab.data.table import CORNERS
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.html import Mark, overlay, thumbnail
from urine_lab.reports.photo_results import PhotoResults
from urine_lab.reports.results import Results
from urine_lab.runs.records import Arm

MISTAKES, PHOTOS = 24, 4
_COLOURS = {"found": "#00a03c", "false": "#e01818", "missed": "#1848ff"}


def _photo(results: Results, row: pd.Series) -> Image.Image | None:
    try:
        loaded = load(Path(results.comparison.root, row["image"]))
    except UNREADABLE:
        return None
    return as_picture(loaded) if pixel_digest(loaded) == row["digest"] else None


def confident_mistakes(results: CropResults, arm: Arm) -> list[dict[str, Any]]:
    positions, probabilities = results.test_predictions(arm)
    guesses = pd.DataFrame({"crop": positions, "guess": probabilities.argmax(1), "score": probabilities.max(1)})
    wrong = guesses[guesses["guess"] != results.truth[positions]].sort_values("score", ascending=False, kind="stable")
    mistakes = []
    for crop, guess, score in wrong.drop_duplicates("crop").head(MISTAKES).itertuples(index=False):
        row, uri = results.rows.iloc[crop], None
        if photo := _photo(results, row):
            uri = thumbnail(photo, row[WINDOW].tolist())
        predicted = results.comparison.classes[guess]
        mistakes.append({"image": row["image"], "label": row["scored"], "guess": predicted, "score": score, "uri": uri})
    return mistakes


def best_and_worst(results: PhotoResults, arm: Arm) -> dict[str, list[dict[str, Any]]]:
    """Test photos, by the particles found less the errors, and by the errors."""
    outcomes = results.test_outcomes(arm)
    counts = results.counts(outcomes).groupby(["split", "photo"]).sum().reset_index()
    counts = counts.assign(false=counts["called"] - counts["found"], missed=counts["present"] - counts["found"])
    errors = counts["false"] + counts["missed"]
    ranked = {"Best": 3 * errors - counts["found"], "Worst": -errors[errors > 0]}

    def shown(photo: pd.Series) -> dict[str, Any]:
        row, uri = results.rows.iloc[photo["photo"]], None
        if picture := _photo(results, row):
            own = outcomes[(outcomes["split"] == photo["split"]) & (outcomes["photo"] == photo["photo"])]
            uri = overlay(picture, _marks(own, results.comparison.classes))
        return {"image": row["image"], "uri": uri, **photo[list(_COLOURS)]}

    chosen = {title: counts.loc[rank.sort_values(kind="stable").index] for title, rank in ranked.items()}
    return {
        title: [shown(photo) for _, photo in photos.drop_duplicates("photo").head(PHOTOS).iterrows()]
        for title, photos in chosen.items()
    }


def _marks(outcomes: pd.DataFrame, classes: list[str]) -> Iterator[Mark]:
    for label, outcome, kept, *corners in outcomes[["class", "outcome", "kept", *CORNERS]].itertuples(index=False):
        if kept or outcome != "false":
            colour = _COLOURS["missed" if not kept else "found" if outcome == "hit" else "false"]
            # A missed particle may lie under a false box of another class, so its name goes below.
            yield Mark(corners, colour, classes[label], below=not kept)
