"""An audit's page: each finding with its files, their groups and a picture of each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from urine_lab.core.errors import counted
from urine_lab.data.images import decode
from urine_lab.data.notes import Note
from urine_lab.data.objects import MIN_BOX_SIDE
from urine_lab.data.table import CORNERS, Table
from urine_lab.reports.html import MOST_ROWS, readable, render
from urine_lab.reports.overlays import GREY, LINKED, RED, THUMBNAIL, Mark, PhotoFolder, class_colour, drawing, thumbnail

# For each finding. Its table and audit.json name the other files.
MOST_PICTURES, PICTURES_OF_A_CASE = 120, 4
SHOWN_AT_ONCE = 4
_ABOUT_AN_IMAGE = ["patient", "specimen", "group", "partition"]


def audit_page(result: Any, most_crops: int, folder: Path) -> str:
    table, images = result.table, result.images.set_index("image")
    about = images[[name for name in _ABOUT_AN_IMAGE if name in images]]
    pictured = [_to_picture(note, table.images["partition"].to_dict()) for note in result.problems]
    pictures = _pictures(table, sorted({name for cases in pictured for case in cases for name in case}), folder)

    def problem(note: Note, cases: list[list[str]]) -> dict[str, Any]:
        files = about.reindex(note.images[:MOST_ROWS], fill_value="").rename_axis("file").reset_index()
        if note.cases:
            numbers = [number for number, case in enumerate(note.cases, 1) for _ in case]
            files.insert(0, "case", numbers[:MOST_ROWS])
        shown = [[pictures[name] | {"caption": _caption(about, name)} for name in case] for case in cases]
        count = sum(map(len, cases))
        return {
            "note": note,
            "files": files,
            "unlisted": len(note.images[MOST_ROWS:]),
            "pictures": shown,
            "open": count <= SHOWN_AT_ONCE,
            "summary": counted(count, "picture")
            + (f" of these {len(note.images)}" if count < len(note.images) else ""),
        }

    def crop(row: dict[Any, Any]) -> dict[str, Any]:
        box = [row[corner] for corner in CORNERS] if table.boxed else None
        return row | {"uri": thumbnail(decode(table.root / row["image"], table.depths), box, margin=0.25)}

    return render(
        "audit.html.j2",
        result=result,
        problems=list(map(problem, result.problems, pictured)),
        doubtful=list(map(crop, result.doubtful.head(most_crops).to_dict("records"))),
        missing=list(map(crop, result.missing.boxes.head(most_crops).to_dict("records"))),
        classes=readable(result.classes, digits=2),
        groups=readable(result.groups.head(MOST_ROWS)),
        images=readable(result.images.head(MOST_ROWS)),
    )


def _caption(about: pd.DataFrame, name: str) -> str:
    return ", ".join(f"{column} {value}" for column, value in about.loc[name].items() if value)


def _to_picture(note: Note, partitions: dict[str, str]) -> list[list[str]]:
    """Rows of images. A case shows each of its partitions before any twice."""
    if not note.cases:
        return list(filter(None, [[name for name in note.images if name in partitions][:MOST_PICTURES]]))
    rows, room = [], MOST_PICTURES
    for case in note.cases:
        firsts = {partitions[name]: name for name in reversed(case)}
        others = [] if note.kind == "leak" and len(case) > PICTURES_OF_A_CASE else case
        rows.append(list(dict.fromkeys([*reversed(firsts.values()), *others]))[:PICTURES_OF_A_CASE])
        if (room := room - len(rows[-1])) <= 0:
            break
    return rows


def _pictures(table: Table, names: list[str], folder: Path) -> dict[str, dict[str, Any]]:
    photos, classes = PhotoFolder(folder), sorted(table.objects["label"].unique())
    rows_of = table.objects.groupby("image").indices

    def picture(number: int, name: str) -> dict[str, Any]:
        photo = decode(table.root / name, table.depths)
        shown = {"image": name, "uri": photos.add(number, photo, LINKED if table.boxed else 3 * THUMBNAIL)}
        marks = _marks(table.objects.iloc[rows_of.get(name, [])], classes)
        return shown | ({"drawing": drawing(photo.size, marks)} if table.boxed else {})

    made = joblib.Parallel(-1, prefer="threads")(map(joblib.delayed(picture), range(len(names)), names))
    return dict(zip(names, made, strict=True))


def _marks(objects: pd.DataFrame, classes: list[str]) -> Iterator[Mark]:
    boxes: dict[tuple[float, ...], list[tuple[str, str]]] = {}
    for label, role, *corners in objects[["label", "role", *CORNERS]].itertuples(index=False):
        boxes.setdefault(tuple(corners), []).append((label, role))
    for box, named in boxes.items():
        (label, role), usable = named[0], [label for label, role in named if role == "object"]
        if len(usable) > 1:
            yield Mark(box, "two labels", RED, " or ".join(usable), marked=True)
        elif role == "ignore" and min(box[2] - box[0], box[3] - box[1]) < MIN_BOX_SIDE:
            yield Mark(box, "too small", RED, f"{label} (too small)", marked=True)
        elif usable:
            yield Mark(box, usable[0], class_colour(classes.index(usable[0])), usable[0])
        else:
            yield Mark(box, "ignored" if role == "ignore" else role, GREY, label, dashed=True)
