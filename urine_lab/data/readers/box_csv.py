"""Boxes in sheets, a row for each: at the top of the folder, or in its partitions' folders."""

import posixpath
from pathlib import Path

import pandas as pd

from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading, partition_named
from urine_lab.data.readers.sheet_rows import SheetRows
from urine_lab.data.sheets import find_sheet, numbers
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError


def read_box_csv(root: Path, files: list[str]) -> Reading | None:
    rows, boxes = SheetRows(root, files), []
    sheets = [name for name in files if name.lower().endswith((".csv", ".tsv", ".xlsx"))]
    for name in (name for name in sheets if "/" not in name or partition_named(posixpath.dirname(name))):
        path = root / name
        if (sheet := find_sheet(path, lambda columns: len(columns & set(CORNERS)) >= 2)) is None:
            continue
        if missing := [column for column in ("file", *CORNERS, "label") if column not in sheet]:
            raise UserError(f"{path} has no column '{missing[0]}'. Name the columns {', '.join(OBJECT_COLUMNS)}.")
        sheet = rows.take(name, sheet)

        # A row with only a file name declares an empty photo.
        sheet = sheet[(sheet[[*CORNERS, "label"]] != "").any(axis=1)]
        if len(nameless := sheet.index[sheet["label"] == ""]):
            raise UserError(f"{path}, line {nameless[0]}: the box has no label. Give it one or delete the row.")
        corners = {corner: numbers(sheet[corner], path) for corner in CORNERS}
        boxes.append(pd.DataFrame({"image": sheet["image"], "label": sheet["label"], **corners}))
    return rows.reading(pd.concat(boxes, ignore_index=True), boxed=True) if boxes else None


LAYOUT = Layout(read_box_csv, "a CSV file with the columns image, xmin, ymin, xmax, ymax and label", rank=2)
