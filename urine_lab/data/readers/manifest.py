"""Ready crops, with a sheet at the top of the folder that gives each file's label."""

import re
from pathlib import Path

import pandas as pd

from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading
from urine_lab.data.readers.sheet_rows import SheetRows
from urine_lab.data.sheets import find_sheet
from urine_lab.errors import UserError


def read_manifest(root: Path, files: list[str]) -> Reading | None:
    rows, objects = SheetRows(root, files), []
    for name in (name for name in files if re.fullmatch(r"[^/]+\.(csv|tsv|xlsx)", name, re.I)):
        if (sheet := find_sheet(root / name, {"file", "label"}.issubset)) is None:
            continue
        if sheet["label"].str.startswith("[{").any():
            raise UserError(
                f"{root / name} has boxes as JSON in its cells. Export as COCO, Pascal VOC or YOLO instead."
            )
        sheet = rows.take(name, sheet[sheet["label"] != ""])
        labels = sheet.assign(key=sheet["label"].str.casefold()).drop_duplicates(["image", "key"])
        for line, image in labels["image"][labels.duplicated("image")].items():
            text = f"{root / name}, line {line}: an earlier row gives {image} another label. Keep one."
            rows.faults.append(Note(text, "conflicting", [image]))
        objects += [(image, label, 0.0, 0.0, 1.0, 1.0) for image, label in labels[["image", "label"]].to_numpy()]
    if not objects and not rows.faults:
        return None
    return rows.reading(pd.DataFrame(objects, columns=OBJECT_COLUMNS), boxed=False)


LAYOUT = Layout(read_manifest, "a CSV file with the columns file and label", rank=5)
