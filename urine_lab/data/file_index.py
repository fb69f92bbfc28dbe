"""Matching the file names in a sheet with the files on disk."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urine_lab.errors import UserError, some


def comparable(name: str) -> str:
    """One spelling of a name. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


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

    def resolve(self, cells: pd.Series, sheet: Path) -> pd.Series:
        """The file that each cell names, or NaN. A name that could be taken in two ways is refused."""
        files: dict[str, str] = {}
        folder_given: dict[str, list[str]] = {}
        for line, given in cells.drop_duplicates().items():
            found = self.matches(given)
            fix = "Give paths as they are below the data folder."
            if len(found) > 1:
                raise UserError(f"{sheet}, line {line}: '{given}' could be {some(found)}. {fix}")
            if found:
                files[given], folder = found[0], _parts(given)[-2:-1]
                if folder and folder_given.setdefault(found[0], folder) != folder:
                    raise UserError(f"{sheet}, line {line}: '{given}' and an earlier path both fit {found[0]}. {fix}")
        return cells.map(files).astype(cells.dtype)
