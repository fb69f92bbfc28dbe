"""The photos and crops that a report shows. One that has gone or changed since the study is left without a picture."""

from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from urine_lab.data.crops import WINDOW
from urine_lab.data.images import UNREADABLE, as_picture, load, pixel_digest
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.detection_errors import error_galleries, ranked_photos
from urine_lab.reports.overlays import thumbnail
from urine_lab.reports.photo_results import PhotoResults
from urine_lab.reports.results import Results
from urine_lab.runs.records import Arm

MISTAKES = 24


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


def detector_galleries(results: PhotoResults, arm: Arm) -> dict[str, Any]:
    """Of the test photos of all splits."""
    rows = results.test_outcomes(arm).query("kept or outcome != 'false'")
    outcomes = rows.assign(
        view=rows.groupby(["split", "photo"]).ngroup(),
        image=results.rows["image"].to_numpy()[rows["photo"]],
        label=[results.comparison.classes[label] for label in rows["class"]],
        outcome=rows["outcome"].replace("hit", "found").where(rows["kept"], "missed"),
    )
    by_name = results.rows.set_index("image", drop=False)

    def photo(name: str) -> Image.Image | None:
        return _photo(results, by_name.loc[name])

    return {
        "errors": error_galleries(outcomes, photo),
        "best": ranked_photos(outcomes, photo, worst=False),
        "worst": ranked_photos(outcomes, photo, worst=True),
    }
