"""Boxes in sheets, a row for each."""

from pathlib import Path

import pandas as pd

from urine_lab.core.options import option
from urine_lab.data.columns import remark_in
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading
from urine_lab.data.readers.sheet_rows import SheetRows
from urine_lab.data.sheets import Columns, Sheet, numbers
from urine_lab.data.table import CORNERS
from urine_lab.data.units import micrometres_in

_FORMS = (CORNERS, ["xmin", "ymin", "width", "height"], ["x_center", "y_center", "width", "height"])
_SIZE = ["image_width", "image_height"]
_EXPECTED = ", ".join(OBJECT_COLUMNS)


def _is_header(roles: set[str]) -> bool:
    placed = len(roles & {*CORNERS, "x_center", "y_center"}) >= 2 or {"x", "y", "width", "height"} <= roles
    return placed and (bool(roles & {"file", "label"}) or roles >= set(CORNERS))


def read_box_csv(root: Path, files: list[str], columns: Columns | None = None) -> Reading | None:
    rows = SheetRows(root, files, columns)
    sizes: dict[str, tuple[float, float]] = {}
    for sheet in rows.sheets(_is_header, _EXPECTED):
        if "label" not in sheet and "category" in sheet:
            sheet.headers["label"] = sheet.headers.pop("category")
        form = next((form for form in _FORMS if all(role in sheet for role in form)), CORNERS)
        if fault := _fault_in_header(sheet, form):
            rows.faults.append(Note(f"{sheet}{fault}", "unreadable"))
            continue
        if form == CORNERS and "image_width" not in sheet and _states_photo_sizes(sheet):
            sheet.headers.update(image_width=sheet.headers["width"], image_height=sheet.headers["height"])
        images = rows.take(sheet, [*form, *_SIZE])
        if all(role in sheet for role in _SIZE):
            stated = (numbers(sheet, sheet[role][images.index], rows.faults, optional=True) for role in _SIZE)
            sizes |= dict(zip(images, zip(*stated, strict=True), strict=True))

        # A row with only a file name declares an empty photo.
        images = images[pd.concat([sheet[role] != "" for role in (*form, "label")], axis=1).any(axis=1)[images.index]]
        labels = sheet["label"][images.index]
        rows.faults += sheet.faults(labels == "", lambda _: "the box has no label. Give it one or delete the row.")
        x, y, right, bottom = (numbers(sheet, sheet[role][images.index], rows.faults) for role in form)
        if form[0] == "x_center":
            x, y = x - right / 2, y - bottom / 2
        if form[2] == "width":
            right, bottom = x + right, y + bottom
        boxes = pd.concat([images, labels.mask(labels == ""), x, y, right, bottom], axis=1, keys=OBJECT_COLUMNS)
        rows.add(sheet, boxes.dropna())
    return rows.reading(boxed=True, sizes=sizes)


def _states_photo_sizes(sheet: Sheet) -> bool:
    """Beside the corners, TensorFlow's `width` and `height` are the photo's, and other tools' are the box's."""
    values = pd.DataFrame({role: pd.to_numeric(sheet[role], errors="coerce") for role in (*CORNERS, "width", "height")})
    of_the_box = (values["xmax"] - values["xmin"] - values["width"]).abs() <= 1
    one_for_each_photo = values[["width", "height"]].groupby(sheet["file"]).nunique().eq(1).all(axis=None)
    return bool(one_for_each_photo and not of_the_box.all())


def _fault_in_header(sheet: Sheet, form: list[str]) -> str | None:
    if "xmin" not in sheet and all(role in sheet for role in ("x", "y", "width", "height")) and form == CORNERS:
        x, y = sheet.headers["x"][0], sheet.headers["y"][0]
        corner, centre = (option("columns", {x: f"x{end}", y: f"y{end}"}) for end in ("min", "_center"))
        return f": '{x}' and '{y}' could be a box's corner or its centre. Give {corner} or {centre}."
    if missing := [role for role in ("file", *form, "label") if role not in sheet]:
        fix = option("columns", {"Header": missing[0]})
        return f" has no column '{missing[0]}'. Name the columns {_EXPECTED}, or say which one it is, as in {fix}."
    for header in (sheet.headers[role][0] for role in form):
        if "%" in header or micrometres_in(remark_in(header) or header.replace("_", " ").split()[-1]):
            return f": '{header}' is not in pixels. Give pixels, or fractions of the image's sides."
    if "angle" in sheet and pd.to_numeric(sheet["angle"].str.replace(",", "."), errors="coerce").fillna(0).any():
        header = sheet.headers["angle"][0]
        return (
            f": '{header}' may turn the boxes, in degrees or in radians. Export them as COCO or CVAT's XML, or, if the "
            f"boxes are upright, ignore the column with {option('columns', {header: None})}."
        )
    return None


LAYOUT = Layout(read_box_csv, f"a CSV file with the columns {_EXPECTED}", rank=2, options=("columns",))
