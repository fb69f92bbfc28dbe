"""Tables as spreadsheets save them: any usual separator or letter case, empty rows, a title above."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from urine_lab.errors import UserError

MAX_BYTES = 200_000_000
HEADER_WITHIN_ROWS = 50
_ALIASES = {
    **dict.fromkeys(["image", "filename", "imagename", "imagefile", "path", "filepath", "photo"], "file"),
    **dict.fromkeys(["class", "classname"], "label"),
    **dict.fromkeys(["split", "subset"], "partition"),
    "patientid": "patient",
    "specimenid": "specimen",
    "pixelsizeum": "pixelsize",
}


def _column_name(cell: str) -> str:
    name = re.sub(r"\(.*\)|[\W_]", "", cell.casefold())
    return _ALIASES.get(name, name)


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table or label file. Split it.")


def _readings(path: Path) -> Iterator[Iterator[list[str]]]:
    """The ways to take the file as rows: each worksheet, or each separator."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    check_size(path)
    if path.suffix.lower() == ".xlsx":
        for sheet in pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl").values():
            yield iter(sheet.to_numpy().tolist())
    else:
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",;\t|":
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def find_sheet(path: Path, is_header: Callable[[set[str]], bool]) -> pd.DataFrame | None:
    """The text cells under the first row that `is_header` accepts, indexed by line number."""
    try:
        for reading in _readings(path):
            rows = enumerate(reading, start=1)
            for _, row in islice(rows, HEADER_WITHIN_ROWS):
                header = [_column_name(cell) for cell in row]
                if is_header(set(header)):
                    return _body(path, header, rows)
    except (ValueError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it as XLSX or as CSV in UTF-8.") from error
    return None


def _body(path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> pd.DataFrame:
    body = {}
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise UserError(f"{path}, line {line}: more cells than the header has. Quote cells with separators.")
        cells = (cells + [""] * len(header))[: len(header)]
        if any(cells) and [_column_name(cell) for cell in cells[:2]] != header[:2]:
            body[line] = cells
    sheet = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=str)
    return sheet.loc[:, ~sheet.columns.duplicated()]


def numbers(cells: pd.Series, path: Path, *, optional: bool = False) -> pd.Series:
    """A column as floats, with a decimal point or a decimal comma."""
    with_comma = cells[cells.str.contains(",")]
    if len(with_comma) and with_comma.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
        raise UserError(
            f"{path}, line {with_comma.index[0]}: the comma in '{with_comma.iloc[0]}' could mark decimals or "
            "thousands. Save numbers with a decimal point and no thousands separator."
        )
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    bad = cells[~np.isfinite(values) & ((cells != "") | (not optional))]
    if len(bad):
        raise UserError(f"{path}, line {bad.index[0]}: {cells.name} is '{bad.iloc[0]}'. It must be a number.")
    return values
