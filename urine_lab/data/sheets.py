"""Tables as spreadsheets save them: any usual separator or letter case, empty rows, a title above, many worksheets."""

import csv
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.data.columns import key_of, role_of
from urine_lab.data.notes import Note, refuse
from urine_lab.data.worksheets import Rows, worksheets

HEADER_WITHIN_ROWS = 50
MOST_FAULTS = 20
# An error value, as a spreadsheet shows it in any language
_ERROR = r"#[^\W\d][\w/]*[!?]|#N/?[AVDB]|#{3,}|Err:\d+"

# The user's word on headers: a role for each, or None to ignore the column
Columns = Mapping[str, str | None]
IsHeader = Callable[[set[str]], bool]


@dataclass(frozen=True)
class Sheet:
    """The text cells under one header, indexed by line."""

    path: Path
    worksheet: str  # empty where the file has one only
    cells: pd.DataFrame  # by header, as it is written
    headers: dict[str, list[str]]  # those that claim each role, the best first
    silenced: frozenset[str]  # the headers that the user has said to ignore
    ragged: list[int]  # the lines that have more cells than the header, and are left out

    def __str__(self) -> str:
        return f"{self.path}, worksheet '{self.worksheet}'" if self.worksheet else str(self.path)

    def __contains__(self, role: str) -> bool:
        return role in self.headers

    def __getitem__(self, role: str) -> pd.Series:
        """Empty cells for a role that no column has."""
        return self.cells[self.headers[role][0]] if role in self else pd.Series("", self.cells.index, str, role)

    def only(self, lines: pd.Index) -> "Sheet":
        return replace(self, cells=self.cells.loc[lines])

    def faults(self, faulty: pd.Series, problem: Callable[[int], str], kind: str = "unreadable") -> list[Note]:
        """A note for each of the lines that a mask picks."""
        lines = faulty.index[faulty]
        notes = [Note(f"{self}, line {line}: {problem(line)}", kind) for line in lines[:MOST_FAULTS]]
        if rest := len(lines[MOST_FAULTS:]):
            notes.append(Note(f"{self} has {counted(rest, 'more line')} like line {lines[0]}.", kind))
        return notes

    def check(self, roles: Collection[str]) -> list[Note]:
        """What is wrong with the rows, and with the columns that have these roles."""
        faults = self.faults(
            pd.Series(True, self.ragged, bool),
            lambda _: (
                "more cells than the header has, or a quotation mark that is never closed. Quote cells that "
                "hold a separator."
            ),
        )
        for role in (role for role in roles if role in self):
            cells, header = self[role], self.headers[role][0]
            problem = f"'{header}' holds the spreadsheet's error {{}}. Put the right value there."
            faults += self.faults(is_error(cells), lambda line: problem.replace("{}", cells[line]))  # noqa: B023
            # Two ids may differ for good reason, and are judged by the groups that they give.
            for other in self.headers[role][1:] if role not in ("patient", "specimen") else ():
                if role_of(other)[1] == role_of(header)[1] and not _agree(role, cells, self.cells[other]):
                    fix = option("columns", {other: None})
                    text = f"{self}: '{header}' and '{other}' could both be the {role}. Ignore one, as in {fix}."
                    faults.append(Note(text, "conflicting"))
        return faults

    def account(self, roles: Collection[str], name: str) -> Note:
        """Which of its columns were used, if those with these roles were."""
        used = {self.headers[role][0]: role.replace("_", " ") for role in roles if role in self}
        listed = [
            header if key_of(header) == key_of(used[header]) else f"{header} (as {used[header]})"
            for header in self.cells
            if header in used
        ]
        place = f"{name}, worksheet '{self.worksheet}'" if self.worksheet else name
        text = f"{place}: used the columns {', '.join(listed)}"
        ignored = some((header for header in self.cells if header not in used), 60)
        return Note(f"{text}; ignored {ignored}." if ignored else f"{text}.")


@dataclass(frozen=True)
class Workbook:
    path: Path
    sheets: list[Sheet]
    others: dict[str, list[list[str]]]  # the first rows of each worksheet that has no such header


def is_error(cells: pd.Series) -> pd.Series:
    errors = [cell for cell in cells[cells.str.startswith(("#", "Err:"))].unique() if re.fullmatch(_ERROR, cell)]
    return cells.isin(errors)


def _agree(role: str, cells: pd.Series, others: pd.Series) -> bool:
    if role == "file":
        cells, others = (column.str.replace(r".*[/\\]|\.\w+$", "", regex=True) for column in (cells, others))
    return bool((cells.str.casefold() == others.str.casefold()).all())


def read_workbook(path: Path, is_header: IsHeader, columns: Columns | None = None) -> Workbook:
    """Every table whose header has roles that `is_header` accepts."""
    named = {key_of(header): role for header, role in (columns or {}).items()}
    workbook = Workbook(path, [], {})
    try:
        for name, readings in worksheets(path):
            widest: list[list[str]] = []
            for rows in readings:
                above: list[list[str]] = []
                for _, row in islice(rows, HEADER_WITHIN_ROWS):
                    if is_header(set(_roles(row, named))):
                        workbook.sheets.extend(_tables(path, name, row, rows, is_header, named))
                        break
                    above += [row] if any(row) else []
                else:
                    widest = max(widest, above, key=lambda rows: sum(map(len, rows)))
                    continue
                break
            else:
                workbook.others.update({name: widest} if widest else {})
    except (ValueError, KeyError, TypeError, csv.Error, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it as XLSX or as CSV in UTF-8.") from error
    return workbook


def sheet_of(path: Path, header: list[str], rows: list[list[str]], columns: Columns) -> Sheet:
    """A table that a file of another kind holds."""
    named = {key_of(name): role for name, role in columns.items()}
    return _sheet(path, "", header, dict(enumerate(rows, 1)), [], named)


def _roles(header: list[str], named: Columns) -> dict[str, list[int]]:
    """The positions of the columns that claim each role, the best first."""
    claims = []
    for at, cell in enumerate(header):
        role, rank = (named[key_of(cell)], -1) if named and key_of(cell) in named else role_of(cell)
        claims += [(rank, at, role)] if role else []
    roles: dict[str, list[int]] = {}
    for rank, at, role in sorted(claims):
        if rank < 0 or role not in named.values() or role not in roles or role in ("patient", "specimen"):
            roles.setdefault(role, []).append(at)
    return roles


def _tables(
    path: Path, worksheet: str, header: list[str], rows: Rows, is_header: IsHeader, named: Columns
) -> Iterator[Sheet]:
    """Exports that were pasted below each other repeat the header, perhaps in another order."""
    body: dict[int, list[str]] = {}
    ragged: list[int] = []
    words = {cell.strip().casefold() for cell in header} - {""}
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if not words.isdisjoint(map(str.casefold, cells)) and is_header(set(_roles(cells, named))):
            if list(map(key_of, cells)) != list(map(key_of, header)):
                yield _sheet(path, worksheet, header, body, ragged, named)
                header, body, ragged = cells, {}, []
        elif any(cells[len(header) :]) or _swallows_rows(cells):
            ragged.append(line)
        elif any(cells):
            body[line] = (cells + [""] * len(header))[: len(header)]
    yield _sheet(path, worksheet, header, body, ragged, named)


def _swallows_rows(cells: list[str]) -> bool:
    return "\n" in (text := "".join(cells)) and bool(re.search(r"\n.*[,;\t|].*[,;\t|].*\n.*[,;\t|].*[,;\t|]", text))


def _sheet(
    path: Path, worksheet: str, header: list[str], body: dict[int, list[str]], ragged: list[int], named: Columns
) -> Sheet:
    written = [" ".join(cell.split()) for cell in header]
    names = [
        f"{cell} (column {at + 1})".strip() if not cell or cell in written[:at] else cell
        for at, cell in enumerate(written)
    ]
    cells = pd.DataFrame(list(body.values()), pd.Index(list(body), dtype=int), names, dtype=str)
    filled = (cells != "").any()
    headers = {role: [names[at] for at in places] for role, places in _roles(header, named).items()}
    for role, claiming in headers.items():
        headers[role] = [name for name in claiming if filled[name]] or claiming[:1]
    if len(headers.get("file", ())) > 1 and key_of(headers["file"][0]) not in named:
        # Of a name and a path, the path says more.
        headers["file"].sort(key=lambda name: (role_of(name)[1], not cells[name].str.contains(r"[/\\]").any()))
    silenced = frozenset(name for name in names if named.get(key_of(name), "") is None)
    cells = cells[[name for name, cell in zip(names, written, strict=True) if cell or filled[name]]]
    return Sheet(path, worksheet, cells, headers, silenced, ragged)


def numbers(sheet: Sheet, cells: pd.Series, faults: list[Note], *, optional: bool = False) -> pd.Series:
    """A column as floats, with a decimal point or a decimal comma. What is no number is NaN, and a fault."""
    cells = cells if cells.str.isascii().all() else cells.str.normalize("NFKC")
    with_comma = cells[cells.str.contains(",")]
    values = pd.to_numeric(cells.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce").astype(float)
    thousands = with_comma.str.fullmatch(r"[1-9]\d{0,2},\d{3}(\.\d+)?")
    if len(with_comma) and thousands.all():
        text = (
            f"{sheet}, line {with_comma.index[0]}: the comma in '{with_comma.iloc[0]}' could mark decimals or "
            "thousands. Save numbers with a decimal point and no thousands separator."
        )
        faults.append(Note(text, "unreadable"))
        return values.mask(cells.str.contains(","))
    bad = ~np.isfinite(values) & ((cells != "") | (not optional)) & ~is_error(cells)
    faults += sheet.faults(bad, lambda line: f"{cells.name} is '{cells[line]}'. It must be a number.")
    return values.where(np.isfinite(values))


def whole_table(
    path: Path, is_header: IsHeader, expected: str, roles: Collection[str], columns: Columns | None = None
) -> tuple[list[Sheet], list[Note]]:
    """The sheets of a small table that has no room for faults, and what was used of them."""
    workbook = read_workbook(path, is_header, columns)
    if not workbook.sheets:
        raise UserError(f"{path} has no header with the columns {expected}. Lay the table out in that way.")
    refuse([fault for sheet in workbook.sheets for fault in sheet.check(roles)], audited=False)
    accounts = [sheet.account(roles, str(path)) for sheet in workbook.sheets]
    return workbook.sheets, [*accounts, *other_worksheets(workbook, str(path))]


def other_worksheets(workbook: Workbook, name: str) -> list[Note]:
    listed = some((f"'{worksheet}'" for worksheet in workbook.others), 30)
    return (
        [Note(f"{name}: ignored the worksheets {listed}, whose columns are not those of the others.")]
        if workbook.others
        else []
    )
