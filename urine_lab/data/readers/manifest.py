"""Ready crops, with a sheet that gives each file's label."""

from pathlib import Path

import pandas as pd

from urine_lab.core.errors import some
from urine_lab.core.options import option
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import Layout, Reading
from urine_lab.data.readers.sheet_rows import SheetRows
from urine_lab.data.sheets import Columns
from urine_lab.data.table import CORNERS


def read_manifest(root: Path, files: list[str], columns: Columns | None = None) -> Reading | None:
    rows = SheetRows(root, files, columns)
    labelled: dict[str, str] = {}
    for sheet in rows.sheets({"file", "label"}.issubset, "file and label"):
        if sheet["label"].str.startswith("[{").any():
            text = f"{sheet} has boxes as JSON in its cells. Export as COCO, Pascal VOC or YOLO instead."
            rows.faults.append(Note(text, "unreadable"))
            continue
        sheet = sheet.only(sheet.cells.index[sheet["label"] != ""])
        images = rows.take(sheet, [])
        labels = sheet["label"][images.index]
        places = [sheet.headers[role][0] for role in ("x", "y", "bbox", "box", "points", "polygon") if role in sheet]
        if places or (images.duplicated() & ~sheet.cells.loc[images.index].duplicated()).any():
            cause = f"has the columns {some(places)}" if places else "has several different rows for one image"
            text = (
                f"{sheet} {cause}, so it may hold boxes or points on whole photos. Name the columns of the boxes, as "
                f"in {option('columns', {'Left': 'xmin'})}. If each image is one crop, "
                f"give {option('format', 'manifest')}."
            )
            rows.doubts.append(Note(text, "unread"))
        first = pd.Series([labelled.setdefault(*pair) for pair in zip(images, labels, strict=True)], images.index, str)
        other = labels.str.casefold() != first.str.casefold()
        problem = "an earlier row gives {} another label. Keep one."
        rows.faults += sheet.faults(other, lambda line: problem.format(images[line]), "conflicting")  # noqa: B023
        objects = pd.DataFrame({"image": images, "label": labels, **dict(zip(CORNERS, (0.0, 0, 1, 1), strict=True))})
        rows.add(sheet, objects[~other].drop_duplicates("image"))
    return rows.reading(boxed=False)


LAYOUT = Layout(read_manifest, "a CSV file with the columns file and label", rank=8, options=("columns",))
