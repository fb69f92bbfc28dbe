"""Pictures of a detector's errors, for its study's report and for `evaluate`.

Outcomes have a row for each box that passed its threshold and for each missed particle: `view` (one look at one
photo), `image`, `label`, `score`, the corners, and the `outcome` "found", "false" or "missed".
"""

from collections.abc import Callable
from typing import Any

import pandas as pd
from PIL import Image

from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import IOUS, ious_of
from urine_lab.reports.overlays import BLUE, GREEN, RED, Mark, close_up, overlay

PHOTOS, CLOSE_UPS = 4, 16
_COLOURS = {"found": GREEN, "false": RED, "missed": BLUE}

Photo = Callable[[str], Image.Image | None]  # from its name; None for one that has gone


def _mark(row: Any) -> Mark:
    corners, missed = [getattr(row, corner) for corner in CORNERS], row.outcome == "missed"
    # A missed particle may lie under a false box of another class, so its name goes below.
    return Mark(corners, row.outcome, _COLOURS[row.outcome], row.label, dashed=missed, below=missed)


def ranked_photos(outcomes: pd.DataFrame, photo: Photo, *, worst: bool) -> list[dict[str, Any]]:
    """The worst have the most errors. The best have many particles and few errors."""
    wrong = outcomes["outcome"] != "found"
    errors, found = wrong.groupby(outcomes["view"]).sum(), (~wrong).groupby(outcomes["view"]).sum()
    ranks = (-errors[errors > 0] if worst else 3 * errors - found).sort_values(kind="stable")
    images = outcomes.groupby("view")["image"].first()[ranks.index].drop_duplicates().head(PHOTOS)
    shown = []
    for view, name in images.items():
        picture, own = photo(name), outcomes[outcomes["view"] == view]
        shown.append({"image": name} | (overlay(picture, map(_mark, own.itertuples())) if picture else {}))
    return shown


def error_galleries(outcomes: pd.DataFrame, photo: Photo) -> dict[str, list[dict[str, Any]]]:
    """Close-ups of each class's false boxes and missed particles, by title."""
    wrong = outcomes[outcomes["outcome"] != "found"].reset_index(drop=True)
    # Missed particles have no score, so they come in a random order.
    ranked = wrong.assign(rank=wrong["score"].where(wrong["outcome"] == "false", 0)).sample(frac=1, random_state=0)
    ranked = ranked.sort_values("rank", ascending=False, kind="stable")
    chosen = ranked.drop_duplicates(["image", "label", *CORNERS]).groupby(["label", "outcome"]).head(CLOSE_UPS)

    pictures = {}
    for name, own in chosen.groupby("image"):
        picture = photo(str(name))
        for row in own.itertuples():
            shown = {"image": name, "caption": _caption(row, wrong[wrong["view"] == row.view])}
            pictures[row.Index] = shown | (close_up(picture, _mark(row)) if picture else {})
    totals = wrong.value_counts(["label", "outcome"])
    return {
        f"{label}: {totals[label, outcome]} {outcome}": [pictures[index] for index in own.index]
        for (label, outcome), own in chosen.groupby(["label", "outcome"])
    }


def _caption(row: Any, of_its_photo: pd.DataFrame) -> str:
    """A particle of the wrong class is both missed and false."""
    others = of_its_photo[(of_its_photo["outcome"] != row.outcome) & (of_its_photo["label"] != row.label)]
    ious = ious_of(of_its_photo.loc[[row.Index], CORNERS].to_numpy(float), others[CORNERS].to_numpy(float))[0]
    other = others["label"].iloc[ious.argmax()] if ious.max(initial=0) >= IOUS[0] else None
    if row.outcome == "false":
        return f"score {row.score:.2f}" + (f", labelled {other}" if other else "")
    return f"taken for {other}" if other else "not found"
