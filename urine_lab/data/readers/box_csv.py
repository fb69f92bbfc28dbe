"""Boxes in sheets at the top of the folder, a row for each. `train.csv` and the like name partitions."""

import re
from pathlib import Path

import pandas as pd

from urine_lab.data.file_index import FileIndex
from urine_lab.data.images import is_image
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Reading, partition_named
from urine_lab.data.sheets import find_sheet, numbers
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError


def read_box_csv(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name)]
    index = FileIndex(images)
    partitions: dict[str, str] = {}
    sheet_of: dict[str, Path] = {}
    boxes = []
    for path in (root / name for name in files if re.fullmatch(r"[^/]+\.(csv|tsv|xlsx)", name, re.I)):
        sheet = find_sheet(path, lambda columns: len(columns & set(CORNERS)) >= 2)
        if sheet is None:
            continue
        if missing := [column for column in ("file", *CORNERS, "label") if column not in sheet]:
            raise UserError(f"{path} has no column '{missing[0]}'. Name the columns {', '.join(OBJECT_COLUMNS)}.")
        partition = partition_named(*re.split(r"[\W_]", path.stem))
        sheet["image"] = index.resolve(sheet["file"], path)
        for line, given, image in sheet[["file", "image"]].drop_duplicates().itertuples():
            if pd.isna(image):
                raise UserError(f"{path}, line {line}: no image '{given}' in {root}. Add it or delete its rows.")
            if (other := sheet_of.setdefault(image, path)) != path:
                raise UserError(f"{path}, line {line}: '{given}' is in {other.name} too. Keep it in one of them.")
            partitions[image] = partition

        # A row with only a file name declares an empty photo.
        sheet = sheet[(sheet[[*CORNERS, "label"]] != "").any(axis=1)]
        if len(nameless := sheet.index[sheet["label"] == ""]):
            raise UserError(f"{path}, line {nameless[0]}: the box has no label. Give it one or delete the row.")
        corners = {corner: numbers(sheet[corner], path) for corner in CORNERS}
        boxes.append(pd.DataFrame({"image": sheet["image"], "label": sheet["label"], **corners}))
    if not boxes:
        return None
    return Reading(images, partitions, pd.concat(boxes, ignore_index=True), boxed=True, relative=False)
