"""Ready crops, with a sheet at the top of the folder that gives each file's label."""

import re
from pathlib import Path

import pandas as pd

from urine_lab.data.readers.reading import OBJECT_COLUMNS, Reading, partition_named
from urine_lab.data.readers.sheet_rows import SheetRows
from urine_lab.data.sheets import find_sheet
from urine_lab.errors import UserError


def read_manifest(root: Path, files: list[str]) -> Reading | None:
    rows, objects = SheetRows(root, files), []
    for name in (name for name in files if re.fullmatch(r"[^/]+\.(csv|tsv|xlsx)", name, re.I)):
        if (sheet := find_sheet(root / name, {"file", "label"}.issubset)) is None:
            continue
        sheet = rows.take(name, sheet[sheet["label"] != ""])
        labels = sheet.assign(key=sheet["label"].str.casefold()).drop_duplicates(["image", "key"])
        if len(disputed := labels[labels.duplicated("image")]):
            raise UserError(f"{root / name}, line {disputed.index[0]}: an earlier row gives this file another label.")
        objects += [(image, label, 0.0, 0.0, 1.0, 1.0) for image, label in labels[["image", "label"]].to_numpy()]
    if not objects:
        return None
    partitions = {image: given or partition_named(*image.split("/")[:-1]) for image, given in rows.partitions.items()}
    return rows.reading(pd.DataFrame(objects, columns=OBJECT_COLUMNS), partitions, boxed=False)
