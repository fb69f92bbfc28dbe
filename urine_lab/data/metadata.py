"""The sheet that names each image's patient or specimen."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urine_lab.data.file_index import FileIndex, comparable, original_name
from urine_lab.data.sheets import find_sheet, numbers
from urine_lab.errors import UserError

_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0", "")


def read_metadata(path: Path, images: Sequence[str], *, only_these: bool = False) -> pd.DataFrame:
    """The sheet's `patient`, `specimen`, `site`, `pixel_size` and `empty`, indexed by image.

    With `only_these`, rows that name another folder are passed over, if any row names that of an image.
    """
    sheet = find_sheet(path, lambda columns: "file" in columns and bool(columns & {"patient", "specimen"}))
    if sheet is None:
        raise UserError(f"{path} has no header with the columns file and patient (or specimen). Add one.")
    sheet = sheet.reindex(columns=["file", "patient", "specimen", "site", "pixelsize", "empty"], fill_value="")
    sheet = sheet.astype(str)
    if only_these:
        folders = sheet["file"].str.extract(r"([^/\\]+)[/\\][^/\\]+$", expand=False).map(comparable, na_action="ignore")
        ours = folders.isin({comparable(os.path.basename(os.path.dirname(name))) for name in images})
        sheet = sheet[ours | folders.isna()] if ours.any() else sheet
    renamed: dict[str, list[str]] = {}
    for name in images:
        if (original := original_name(name)) != os.path.basename(name):
            renamed.setdefault(original, []).append(name)
    files = FileIndex(images).resolve(sheet["file"], path)
    sheet["file"] = files.fillna(FileIndex(list(renamed)).resolve(sheet["file"][files.isna()], path))
    sheet = sheet.dropna(subset="file")

    sheet["pixel_size"] = numbers(sheet.pop("pixelsize"), path, optional=True)
    empty = sheet["empty"].str.lower()
    sheet["empty"] = empty.isin(_YES)
    for column in ("patient", "specimen"):
        sheet[f"{column}_as_written"], sheet[column] = sheet[column], sheet[column].map(identifier)
    sheet = sheet.drop_duplicates([column for column in sheet if not column.endswith("_as_written")])
    for faulty, problem in (
        (~empty.isin(_YES + _NO), "has neither yes nor no under 'empty'"),
        (sheet["pixel_size"] <= 0, "has a pixel size that is not positive"),
        ((sheet["patient"] == "") & (sheet["specimen"] == ""), "has no patient or specimen"),
        (sheet["file"].duplicated(), "has an earlier row that says otherwise"),
    ):
        if len(lines := sheet.index.intersection(faulty.index[faulty])):
            raise UserError(f"{path}, line {lines[0]}: {sheet['file'][lines[0]]} {problem}. Correct the row.")
    sheet = sheet.assign(file=[renamed.get(name, [name]) for name in sheet["file"]]).explode("file")
    return sheet.drop_duplicates("file").set_index("file")


def specimen_names(sheet: pd.DataFrame) -> pd.Series:
    """As written in a metadata sheet, with the patient in front where specimens are numbered within patients."""
    patient, specimen = sheet["patient_as_written"], sheet["specimen_as_written"]
    if sheet.groupby("specimen")["patient"].nunique().max() > 1:
        return (patient + " " + specimen).str.strip()
    return specimen.where(specimen != "", patient)


def one_spelling(names: pd.Series) -> pd.Series:
    return names.groupby(names.map(identifier)).transform("first")


def identifier(text: str) -> str:
    """One spelling for an id, because taking P1 and p1, or 007 and 7.0, for two patients would leak."""
    text = " ".join(text.casefold().split())
    number = re.fullmatch(r"0*(\d+?)(\.0+)?", text)
    return number[1] if number else text
