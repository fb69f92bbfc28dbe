"""Gathering the shapes of label files, and what is wrong with the files, so that one fault hides no other."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.file_index import FileIndex, original_name
from urine_lab.data.images import is_image
from urine_lab.data.metadata import ImageSheet
from urine_lab.data.notes import Note
from urine_lab.data.readers.pairing import nearest, pair_by_name
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Reading, partition_of
from urine_lab.data.readers.shapes import Shape

Size = tuple[float, float]


def labelled_twice(image: str, first: str, second: str, partitions: tuple[str, str]) -> Note:
    if all(partitions) and len(set(partitions)) == 2:
        text = f"{second} puts {image} in {partitions[1]}, and it is in {first} too, as {partitions[0]}"
        return Note(f"{text}. The given split leaks: keep it in one of them.", "leak", [image])
    return Note(f"{second} labels {image}, which is in {first} too. Keep it in one of them.", "conflicting", [image])


class Collector:
    def __init__(self, root: Path, files: list[str], kind: str) -> None:
        self.root, self.kind, self.images = root, kind, [name for name in files if is_image(name)]
        self.partitions: dict[str, str] = {}
        self.sheets: list[ImageSheet] = []
        self.used: list[str] = []
        self.notes: list[Note] = []
        self.faults: list[Note] = []
        self._objects: list[tuple[object, ...]] = []
        self._sizes: dict[str, Size] = {}
        self._labelled_in: dict[str, str] = {}

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.images)

    @contextmanager
    def reading(self, name: str, needs: str = "") -> Iterator[None]:
        """What goes wrong inside becomes a fault of this file. `needs` says what a sound file has."""
        try:
            yield
        except UserError as error:
            self.fault(name, Note(str(error), "unreadable"))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"nothing is given for {error}" if isinstance(error, KeyError) else error
            self.fault(name, Note(f"{self.root / name} is not valid {self.kind}: {cause}. {needs}", "unreadable"))

    def fault(self, name: str, note: Note) -> None:
        self.used.append(name)
        self.faults.append(note)

    def paired(self, label_files: Iterable[str]) -> dict[str, str]:
        """The photo of each file that is named like one."""
        pairs = pair_by_name(label_files, self.images)
        if orphans := sorted(name for name, images in pairs.items() if not images):
            text = f"Left out {counted(len(orphans), 'label file')} without an image: {some(orphans)}."
            self.notes.append(Note(text, "orphaned"))
            self.used += orphans
        for name, images in pairs.items():
            if len(images) > 1:
                text = f"{self.root / name} could belong to {some(images)}. Give the photos different names."
                self.fault(name, Note(text, "conflicting", images))
        return {name: images[0] for name, images in pairs.items() if len(images) == 1}

    def find(self, name: str, given: str) -> str | None:
        """The photo that a label file names."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), given.replace("\\", "/")))
        matches = (self.index.matches(spelling) for spelling in (given, unquote(given), original_name(given)))
        found = [beside] if beside in self.index else nearest(name, next(filter(None, matches), []))
        if len(found) > 1:
            text = f"{self.root / name}: '{given}' could be {some(found)}. Give paths below the data folder."
            self.fault(name, Note(text, "conflicting", found))
        elif not found:
            text = f"{self.root / name}: no image '{given}' in {self.root}. Add it or delete its entry."
            self.fault(name, Note(text, "orphaned"))
        return found[0] if len(found) == 1 else None

    def add(self, name: str, image: str, shapes: list[Shape], size: Size | None = None, partition: str = "") -> None:
        if not all(shape.label for shape in shapes):
            raise UserError(f"{self.root / name}: a shape in {image} has no label. Give it one or delete it.")
        self.used.append(name)
        partition = partition or partition_of(image)
        if image in self._labelled_in:
            both = self.partitions[image], partition
            self.faults.append(labelled_twice(image, self._labelled_in[image], str(self.root / name), both))
            return
        self._labelled_in[image], self.partitions[image] = name, partition
        self._objects += [(image, shape.label, *shape.box, shape.ignored, shape.point) for shape in shapes]
        if size:
            self._sizes[image] = size

    def result(self, *, relative: bool = False) -> Reading | None:
        if not self.partitions and not self.faults:
            return None
        return Reading(
            self.images,
            self.partitions,
            pd.DataFrame(self._objects, columns=[*OBJECT_COLUMNS, "ignored", "point"]),
            boxed=True,
            relative=relative,
            declared_sizes=self._sizes,
            sheets=self.sheets,
            notes=self.notes,
            faults=self.faults,
            used=list(dict.fromkeys(self.used)),
        )


def stated_size(width: object, height: object) -> Size | None:
    """Tools write 0, or nothing, where they do not know it."""
    try:
        return float(str(width)), float(str(height))
    except ValueError:
        return None
