"""Tying the rows of label sheets to the images that they name."""

import posixpath
import re
from pathlib import Path

import pandas as pd

from urine_lab.data.file_index import FileIndex
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import Reading, partition_named
from urine_lab.errors import UserError


class SheetRows:
    def __init__(self, root: Path, files: list[str]) -> None:
        self.root, self.images = root, [name for name in files if is_image(name)]
        self.partitions: dict[str, str] = {}
        self._sheet_of: dict[str, str] = {}
        self.faults: list[Note] = []
        self._with_groups: list[Path] = []

    def take(self, name: str, sheet: pd.DataFrame) -> pd.DataFrame:
        """The rows whose file is there, with it under `image`. A sheet in a folder speaks of that folder."""
        path, folder = self.root / name, posixpath.dirname(name)
        index = FileIndex([image for image in self.images if not folder or image.startswith(f"{folder}/")])
        sheet = sheet.assign(image=index.resolve(sheet["file"], path))
        stated = sheet["partition"] if "partition" in sheet else pd.Series("", sheet.index)
        for line, given, image in sheet[["file", "image"]].drop_duplicates().itertuples():
            if pd.isna(image):
                text = f"{path}, line {line}: no image '{given}' in {self.root}. Add it or delete its rows."
                self.faults.append(Note(text, "orphaned"))
                continue
            if (other := self._sheet_of.setdefault(image, name)) != name:
                raise UserError(f"{path}, line {line}: '{given}' is in {other} too. Keep it in one of them.")
            self.partitions[image] = partition_named(stated[line], *re.split(r"[\W_]", name), *image.split("/")[:-1])
        if {"patient", "specimen"} & set(sheet):
            self._with_groups.append(path)
        return sheet.dropna(subset="image")

    def reading(self, objects: pd.DataFrame, *, boxed: bool) -> Reading:
        return Reading(
            self.images, self.partitions, objects, boxed, not boxed, group_sheets=self._with_groups, faults=self.faults
        )
