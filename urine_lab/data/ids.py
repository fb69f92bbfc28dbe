"""Ids of patients and specimens, as people type them and spreadsheets damage them."""

import re
import unicodedata

import pandas as pd

from urine_lab.data.notes import Note
from urine_lab.data.sheets import Sheet

# Cyrillic and Greek letters that look like Latin ones, as capitals
_LOOKALIKES = str.maketrans("авекмнорстхαβεζηικμνορτχ", "abekmhopctxabezhikmnoptx")


def identifier(text: str) -> str:
    """One spelling for an id, because taking P1 and p1, or 007 and 7.0, for two patients would leak."""
    if not text.isascii():
        # Turkish has an i without a dot, and an I with one.
        text = unicodedata.normalize("NFKC", text).casefold().replace("\u0131", "i").replace("i\u0307", "i")
        text = "".join(map(_plain, text))
    text = " ".join(text.casefold().removeprefix("'").split())
    number = re.fullmatch(r"0*(\d+?)([.,]0+)?", text)
    return number[1] if number else text


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Nd":
        return str(unicodedata.digit(character))
    if kind == "Pd" or character == "\u2212":
        return "-"
    return "" if kind == "Cf" else "'" if character == "\u2019" else character


def loose_id(text: str) -> str:
    """The same for ids that may well be one: P-01 and P1, or Müller and Muller."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", identifier(text))).translate(_LOOKALIKES)
    parts = re.split(r"(\d+)", bare)
    return "/".join(
        (part.lstrip("0") or "0") if part.isdigit() else re.sub(r"[\s_.,:/#'-]", "", part) for part in parts
    )


def one_spelling(names: pd.Series) -> pd.Series:
    return names.groupby(names.map(identifier)).transform("first")


def damaged_ids(sheet: Sheet, role: str, lines: pd.Index) -> tuple[pd.Series, list[Note]]:
    """Which of these lines have an id that cannot be trusted, and why."""
    cells = sheet[role][lines]
    # Shown in short form, saved, and then widened again, every long number ends in zeros.
    long = cells[cells.str.fullmatch(r"\d{12,}")]
    padded = long.str.fullmatch(r"\d{6}0{6,}|\d{15}0+").all() and long.nunique() > (long.str.len() > 15).any()
    rounded = cells.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d+") | (cells.index.isin(long.index) & padded)
    ditto = cells.str.casefold().str.fullmatch('["\'\u201c\u201d\u201e\u3003^]+|-+"-+|ditto|idem|same|(same )?as above')
    header = cells.name
    first_of_each = ~cells.duplicated()
    return rounded | ditto, [
        *sheet.faults(
            rounded & first_of_each,
            lambda line: (
                f"'{cells[line]}' under '{header}' is an id that a spreadsheet has rounded, so different ids "
                "may have become one. Enter the ids again in a column that is formatted as text."
            ),
            "ids",
        ),
        *sheet.faults(ditto, lambda line: f"'{cells[line]}' under '{header}' is no id. Repeat the id itself.", "ids"),
    ]
