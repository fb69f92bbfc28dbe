"""Sheets of patients that lie in the data folder, without having been given as the metadata."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from urine_lab.core.errors import UserError
from urine_lab.data.metadata import ImageSheet, is_metadata, tie_to_images
from urine_lab.data.notes import Note
from urine_lab.data.sheets import Sheet, read_workbook
from urine_lab.data.worksheets import SHEET_SUFFIXES


@dataclass
class PatientSheets:
    used: list[str] = field(default_factory=list)
    tied: list[ImageSheet] = field(default_factory=list)
    of_specimens: dict[str, list[Sheet]] = field(default_factory=dict)  # by file: those that name no images
    notes: list[Note] = field(default_factory=list)
    faults: list[Note] = field(default_factory=list)


def patient_sheets(root: Path, files: list[str], images: Sequence[str], options: Mapping[str, Any]) -> PatientSheets:
    found = PatientSheets()
    for name in (name for name in files if name.lower().endswith(SHEET_SUFFIXES)):
        notes: list[Note] = []
        faults: list[Note] = []
        with suppress(UserError):  # a sheet of another kind
            workbook = read_workbook(root / name, is_metadata, options.get("columns"))
            if not any("file" in sheet for sheet in workbook.sheets):
                found.of_specimens |= {name: workbook.sheets} if workbook.sheets else {}
                continue
            tied = tie_to_images(workbook, images, notes, faults)
            if not any(map(_lists_objects, tied)):
                found.used.append(name)
                found.tied += tied
                found.notes += notes
                found.faults += faults
    return found


def _lists_objects(own: ImageSheet) -> bool:
    """Several different rows for one image may be boxes under unknown headers."""
    rows = own.sheet.cells.loc[own.images.index].assign(**{"(image)": own.images.array})
    return "file" in own.sheet and bool(rows.drop_duplicates()["(image)"].duplicated().any())
