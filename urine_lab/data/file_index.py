"""Matching the file names in a sheet with the files on disk."""

import os
import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from urine_lab.core.errors import some
from urine_lab.data.notes import Note
from urine_lab.data.sheets import Sheet


def comparable(name: str) -> str:
    """One spelling of a name. macOS stores an accent apart from its letter, and pasted text has odd spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def original_name(name: str) -> str:
    """A file's name before Label Studio put a code in front of it, or Roboflow one behind."""
    base = re.sub(r"^[0-9a-f]{8}-", "", os.path.basename(name))
    return re.sub(r"_([a-zA-Z]+)\.rf\.[0-9a-f]{8,}\.\w+$", r".\1", base)


def _parts(name: str) -> list[str]:
    return comparable(name).replace("\\", "/").split("/")


class FileIndex:
    """Finds a file by its path or the tail of it, in any case, even without suffix."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = set(names)
        self._folders = {folder for name in names for folder in _parts(name)[:-1]}
        self._tails: dict[str, list[str]] = {}
        for name in names:
            parts = _parts(name)
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                for spelling in {tail, os.path.splitext(tail)[0]}:
                    self._tails.setdefault(spelling, []).append(name)

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    def matches(self, given: str) -> list[str]:
        if given in self._exact:
            return [given]
        parts = _parts(given)
        for start in range(len(parts)):
            if found := self._tails.get("/".join(parts[start:])):
                # Leading folders are dropped, as those of another computer must be, but not one of our own.
                elsewhere = start == len(parts) - 1 and start and parts[start - 1] in self._folders
                return [] if elsewhere else found
        return []

    def resolve(self, sheet: Sheet, cells: pd.Series, faults: list[Note]) -> pd.Series:
        """The file that each cell names, or NaN. A name that could be taken in two ways is a fault."""
        files: dict[str, str] = {}
        doubts: dict[str, str] = {}
        folder_given: dict[str, list[str]] = {}
        for given in cells.unique():
            found, folder = self.matches(given), _parts(given)[-2:-1]
            if len(found) > 1:
                doubts[given] = f"'{given}' could be {some(found)}"
            elif found and folder and folder_given.setdefault(found[0], folder) != folder:
                doubts[given] = f"'{given}' and an earlier path both fit {found[0]}"
            elif found:
                files[given] = found[0]
        fix = "Give paths as they are below the data folder."
        faulty = cells.isin(doubts) & ~cells.duplicated()
        faults += sheet.faults(faulty, lambda line: f"{doubts[cells[line]]}. {fix}", "conflicting")
        return cells.map(files).astype(cells.dtype)
