"""Tying the rows of label sheets to the images that they name."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.data.file_index import FileIndex
from urine_lab.data.images import is_image
from urine_lab.data.metadata import ImageSheet, worksheets_that_name_images
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import labelled_twice
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Reading, partition_named, partition_of
from urine_lab.data.sheets import Columns, IsHeader, Sheet, is_error, other_worksheets, read_workbook
from urine_lab.data.worksheets import SHEET_SUFFIXES


class SheetRows:
    def __init__(self, root: Path, files: list[str], columns: Columns | None) -> None:
        self.root, self._files, self._columns = root, files, columns
        self.images = [name for name in files if is_image(name)]
        self.notes: list[Note] = []
        self.faults: list[Note] = []
        self.doubts: list[Note] = []
        self._used: list[str] = []
        self._sheets: list[ImageSheet] = []
        self._objects: list[tuple[Sheet, pd.DataFrame]] = []
        self._partitions: dict[str, str] = {}
        self._first_in: dict[str, Sheet] = {}
        self._indices: dict[str, FileIndex] = {}

    def sheets(self, is_header: IsHeader, expected: str) -> Iterator[Sheet]:
        for name in (name for name in self._files if name.lower().endswith(SHEET_SUFFIXES)):
            try:
                workbook = read_workbook(self.root / name, is_header, self._columns)
            except UserError:
                continue  # it is named later, if it may hold labels
            if workbook.sheets:
                self._used.append(name)
                yield from workbook.sheets
                self.notes += other_worksheets(workbook, name)
                self.faults += worksheets_that_name_images(workbook, self._index(workbook.path), expected)

    def _index(self, path: Path) -> FileIndex:
        """A sheet speaks of the nearest folder around it that has images."""
        folder = path.relative_to(self.root).as_posix()
        while (folder := posixpath.dirname(folder)) not in self._indices:
            if images := [image for image in self.images if not folder or image.startswith(f"{folder}/")]:
                self._indices[folder] = FileIndex(images)
                break
        return self._indices[folder]

    def take(self, sheet: Sheet, roles: Sequence[str]) -> pd.Series:
        """The image of each sound row whose file is there."""
        roles = ("file", "label", "partition", *roles)
        self.faults += sheet.check(roles)
        given, index = sheet["file"], self._index(sheet.path)
        given = given[~is_error(given) & ~is_error(sheet["label"])]
        images = index.resolve(sheet, given, self.faults)
        missing = given[images.isna()].drop_duplicates().map(lambda name: not index.matches(name)).astype(bool)
        fix = "Add it or delete its rows."
        self.faults += sheet.faults(missing, lambda at: f"no image '{given[at]}' in {self.root}. {fix}", "orphaned")

        name = sheet.path.relative_to(self.root).as_posix()
        usual = partition_named(*re.split(r"[\W_]", f"{sheet.worksheet} {name}"))
        rows = pd.DataFrame({"image": images, "stated": sheet["partition"]}).dropna().drop_duplicates()
        elsewhere = set()
        for line, image, stated in rows.itertuples():
            partition, first = partition_named(stated) or usual or partition_of(image), self._first_in.get(image, sheet)
            self._first_in[image], earlier = first, self._partitions.get(image, "")
            if first.path != sheet.path or (earlier and partition and earlier != partition):
                place = "an earlier row" if first is sheet else str(first)
                self.faults.append(labelled_twice(image, place, f"{sheet}, line {line}", (earlier, partition)))
                elsewhere |= {image} if first is not sheet else set()
            self._partitions[image] = earlier or partition
        images = images[images.notna() & ~images.isin(elsewhere)]
        self._sheets.append(ImageSheet(sheet, images, roles))
        return images

    def add(self, sheet: Sheet, objects: pd.DataFrame) -> None:
        """Worksheets may share out the photos or the classes, but two versions of the same labels must not add up."""
        objects = objects.assign(key=objects["label"].str.casefold())
        for other, earlier in (own for own in self._objects if own[0].worksheet != sheet.worksheet):
            both = objects[["image", "key"]].drop_duplicates().merge(earlier[["image", "key"]].drop_duplicates())
            if len(both):
                text = (
                    f"{sheet} labels {both['key'][0]} in {both['image'][0]}, as does the worksheet "
                    f"'{other.worksheet}'. Keep one version of the labels, or join them in one worksheet."
                )
                self.faults.append(Note(text, "conflicting", both["image"].unique()))
                objects = objects[~objects["image"].isin(both["image"])]
        self._objects.append((sheet, objects))

    def reading(self, *, boxed: bool, sizes: dict[str, tuple[float, float]] | None = None) -> Reading | None:
        if not self._partitions and not self.faults:
            return None
        tables = [objects[OBJECT_COLUMNS] for _, objects in self._objects] or [pd.DataFrame(columns=OBJECT_COLUMNS)]
        return Reading(
            self.images,
            self._partitions,
            pd.concat(tables, ignore_index=True),
            boxed=boxed,
            relative=not boxed,
            declared_sizes=sizes or {},
            sheets=self._sheets,
            notes=self.notes,
            faults=self.faults,
            doubts=self.doubts,
            used=self._used,
        )
