"""The rows of a spreadsheet file, as text."""

import csv
import io
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from urine_lab.core.errors import UserError

MAX_BYTES = 200_000_000
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
# A spreadsheet keeps 15 digits of a number.
_ROUNDED_FROM = 10**15

Rows = Iterator[tuple[int, list[str]]]  # each with its line's number


def check_size(path: Path, size: int | None = None) -> None:
    if (size or path.stat().st_size) > MAX_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table or label file. Split it.")


def worksheets(path: Path) -> Iterator[tuple[str, Iterator[Rows]]]:
    """Each worksheet's name if there are several, and the ways to take it as rows: in text, one for each separator."""
    if not path.is_file():
        raise UserError(f"{path} does not exist, or is no file. Check the path.")
    check_size(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        filled = {name: rows for name, rows in _workbook(path.read_bytes()).items() if rows}
        for name, rows in filled.items():
            yield name if len(filled) > 1 else "", iter([iter(rows)])
    else:
        text = path.read_text(encoding="utf-8-sig")
        yield "", (_separated(text, separator) for separator in ",;\t|")


def _separated(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, row
        line = reader.line_num + 1


@lru_cache(maxsize=2)
def _workbook(content: bytes) -> dict[str, list[tuple[int, list[str]]]]:
    """Several readers look at one file, and parsing it takes seconds."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    tables = {}
    for sheet in workbook.worksheets:
        rows: dict[int, dict[int, str]] = defaultdict(dict)
        # Its public iterators would make up every empty cell up to the last one that is formatted.
        for (line, column), cell in sheet._cells.items():
            if cell.value is not None:
                rows[line][column] = _text(cell.value)
        for merged in sheet.merged_cells.ranges:
            for line in range(merged.min_row + 1, merged.max_row + 1):
                if line in rows and merged.min_col in rows.get(merged.min_row, ()):
                    rows[line][merged.min_col] = rows[merged.min_row][merged.min_col]
        width = max((max(cells) for cells in rows.values()), default=0)
        tables[sheet.title] = [(line, [rows[line].get(at + 1, "") for at in range(width)]) for line in sorted(rows)]
    return tables


def _text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= _ROUNDED_FROM:
        return f"{value:.14E}"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
