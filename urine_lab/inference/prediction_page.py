"""The page that `predict` writes. `static/specimens.js` shows each specimen from the data that it holds."""

from typing import Any

import pandas as pd

from urine_lab.core.errors import counted
from urine_lab.core.outputs import PHOTO_FOLDER
from urine_lab.data.table import CORNERS
from urine_lab.inference.model import FLAGS, Model
from urine_lab.inference.provenance import Provenance
from urine_lab.reports.html import MOST_ROWS, readable, render
from urine_lab.reports.overlays import class_colour

# These hold for a whole specimen, so its sheet says them once.
_OF_A_SPECIMEN = ["patient", "in_training"]


def photo_entry(name: str, address: str, size: tuple[int, int], particles: pd.DataFrame, classes: list[str]) -> Any:
    """Without keys, since a page may hold a million particles."""
    corners = particles[CORNERS].to_numpy().round().astype(int).tolist() if CORNERS[0] in particles else [[]]
    rows = zip(particles["label"], particles["score"].tolist(), particles["flag"], corners, strict=True)
    listed = [[classes.index(label), round(score, 2), FLAGS.index(flag), *box] for label, score, flag, box in rows]
    return [name, address, *size, listed]


def prediction_page(
    result: Any,
    model: Model,
    provenance: Provenance,
    photos: dict[str, list[Any]],
    for_every_sheet: list[str],
    own_cautions: dict[str, list[str]],
) -> str:
    """`photos` has the `photo_entry` of each, by specimen. A printed sheet has only these two kinds of caution."""
    table = readable(result.specimens.drop(columns=_OF_A_SPECIMEN, errors="ignore"), digits=2)
    cells, patients = table.to_numpy()[:, 1:], result.specimens.get("patient")
    specimens = [
        {
            "name": name,
            "patient": "" if patients is None else patients.iloc[rows[0]],
            "cautions": own_cautions.get(str(name), []),
            "counts": cells[rows].tolist(),
            "photos": photos[str(name)],
        }
        for name, rows in table.groupby("specimen").indices.items()
    ]
    data = {
        "detects": model.detects,
        "classes": model.classes,
        "colours": list(map(class_colour, range(len(model.classes)))),
        "flags": FLAGS,
        "specimens": specimens,
    }
    headline = (
        f"{counted(result.particles, 'particle')} in {counted(result.photos, 'image')} of "
        f"{counted(len(specimens), 'specimen')}. Flagged for a person to look at: {result.flagged}."
    )
    return render(
        "prediction.html.j2",
        result=result,
        for_every_sheet=for_every_sheet,
        headline=headline,
        provenance=provenance,
        specimens=table.head(MOST_ROWS),
        photo_folder=PHOTO_FOLDER,
        data=data,
    )
