"""What a YOLO export says besides its boxes: the names of its classes, and its partitions."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.file_index import FileIndex, comparable
from urine_lab.data.notes import Note
from urine_lab.data.readers.pairing import PARALLEL
from urine_lab.data.readers.reading import label_text, partition_named


@dataclass
class ClassList:
    name: str
    classes: dict[int, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # of a data.yaml
    error: str = ""

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)

    @property
    def export(self) -> str:
        """LabelImg puts a list into each folder of labels, such as labels/train."""
        folders = self.name.split("/")[:-1]
        while folders and (folders[-1].lower() in PARALLEL or partition_named(folders[-1])):
            folders.pop()
        return "/".join(folders)


def is_class_list(name: str) -> bool:
    base = posixpath.basename(name).lower()
    return base in ("classes.txt", "labels.txt") or base.endswith((".names", ".labels", ".yaml", ".yml"))


def read_class_list(root: Path, name: str) -> ClassList | None:
    """None for a file of another kind."""
    try:
        if name.lower().endswith((".yaml", ".yml")):
            return _from_yaml(root / name, name)
        lines = [line.strip() for line in label_text(root / name).strip().splitlines()]
        if "" in lines:
            raise UserError(
                f"{root / name} has an empty line between its names. Some tools count it as a class and others do "
                "not, so the later classes could be misnamed. Delete it, or write a name there."
            )
        return ClassList(name, dict(enumerate(lines))) if lines else None
    except UserError as error:
        return ClassList(name, error=str(error))


def _from_yaml(path: Path, name: str) -> ClassList | None:
    if b"names" not in path.read_bytes().replace(b"\0", b"").lower():
        return None
    try:
        # The base loader keeps a class called `no` or `01` as text.
        content = yaml.load(label_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML; correct it. {' '.join(str(error).split())}") from error
    settings = {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    if not (names := settings.get("names")):
        return None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(str(k).isdigit() and isinstance(v, str) for k, v in numbered.items()):
        raise UserError(f"{path}: `names` must be a list of classes, or a number and a class on each line.")
    if str(settings.get("nc") or len(numbered)) != str(len(numbered)):
        raise UserError(f"{path} says nc: {settings['nc']}, but has {len(numbered)} names. Correct one of them.")
    return ClassList(name, {int(key): label.strip() for key, label in numbered.items()}, settings)


def is_below(name: str, folder: str) -> bool:
    return not folder or name == folder or name.startswith(f"{folder}/")


def lists_for(folders: tuple[str, str], lists: list[ClassList], label_folders: set[str]) -> list[ClassList]:
    """Those of the export that a label file and its photo, in these folders, belong to."""
    above = [own for own in lists if any(is_below(folder, own.folder) for folder in folders)]
    if above:
        export = max(above, key=lambda own: (is_below(folders[0], own.folder), len(own.folder))).export
        return [own for own in above if own.export == export]
    beside = [own for own in lists if is_below(folders[0], own.export)]
    # A list that lies apart, as in config/, serves unless it has labels of its own.
    return beside or [own for own in lists if not any(is_below(folder, own.export) for folder in label_folders)]


def agreed_classes(root: Path, lists: list[ClassList], label_folder: str) -> dict[int, str]:
    if not lists:
        raise UserError(
            f"{root / label_folder} has YOLO labels but no class names. Add classes.txt, with a name on each line."
        )
    named: dict[int, tuple[str, str]] = {}
    for own in lists:
        if own.error:
            raise UserError(own.error)
        for index, label in own.classes.items():
            earlier, place = named.setdefault(index, (label, own.name))
            if comparable(earlier) != comparable(label):
                raise UserError(
                    f"{root / place} and {own.name} belong to one export, but disagree: class {index} is '{earlier}' "
                    f"in the first and '{label}' in the second. Delete or correct the wrong one."
                )
    return {index: label for index, (label, _) in named.items()}


class Partitions:
    """The photos that `train`, `val` and `test` of a data.yaml stand for: folders, lists, or several of these."""

    def __init__(self, root: Path, files: list[str], images: list[str], config: ClassList) -> None:
        self._root, self._files, self._images, self._config = root, set(files), images, config
        self._folders = {parent.as_posix() for name in files for parent in Path(name).parents}
        self.used: list[str] = []
        self.notes: list[Note] = []
        self.entries: list[tuple[str, list[str]]] = []  # a partition and some of its photos
        for key, given in config.settings.items():
            for entry in (given if isinstance(given, list) else [given]) if partition_named(key) else []:
                if str(entry).strip().lower() not in ("", "null", "~", "none"):
                    self.entries.append((partition_named(key), self._photos_in(key, str(entry).strip())))

    def _photos_in(self, key: str, entry: str) -> list[str]:
        place = self._locate(entry)
        if place is None:
            text = f"{self._config.name} gives '{entry}' for {key}, which is not here. That entry is ignored."
            self.notes.append(Note(text, "orphaned"))
            return []
        if place in self._folders:
            return [image for image in self._images if place == "." or is_below(image, place)]
        self.used.append(place)
        export = [image for image in self._images if is_below(image, posixpath.dirname(place))]
        index = FileIndex(export or self._images)
        lines = filter(None, map(str.strip, label_text(self._root / place).splitlines()))
        found = {line: index.matches(line.removeprefix("./")) for line in lines}
        if missing := [line for line, images in found.items() if len(images) != 1]:
            text = (
                f"{place} lists {counted(len(missing), 'photo')} whose paths match no image, or more than one: "
                f"{some(missing, 3)}."
            )
            self.notes.append(Note(text, "orphaned"))
        return [images[0] for images in found.values() if len(images) == 1]

    def _locate(self, entry: str) -> str | None:
        """Paths are often those of another computer, so leading folders are dropped until the rest is here."""
        entry, base = (str(text).replace("\\", "/") for text in (entry, self._config.settings.get("path") or "."))
        whole = posixpath.join(base, entry)
        if os.path.isabs(whole) and Path(whole).is_relative_to(self._root.absolute()):
            whole = os.path.relpath(whole, self._root.absolute() / self._config.folder)
        parts = whole.rstrip("/").split("/")
        known = {comparable(name): name for name in (*self._files, *self._folders)}
        for folder in dict.fromkeys([self._config.folder, ""]):
            for start in range(len(parts)):
                place = comparable(posixpath.normpath(posixpath.join(folder, *parts[start:]) or "."))
                if place in known:
                    return known[place]
        return None


def settle(listed: dict[str, set[str]], config_names: str) -> tuple[dict[str, str], list[Note]]:
    """One partition for each photo. Ultralytics needs a `val`, so people repeat their training or test photos there."""
    twice = defaultdict(list)
    for image, partitions in listed.items():
        if len(partitions) > 1:
            twice[" and ".join(name for name in ("train", "val", "test") if name in partitions)].append(image)
    notes = [
        Note(
            f"The given split leaks: {config_names} puts {counted(len(images), 'photo')} in {both}: {some(images, 3)}.",
            "leak",
            images,
        )
        for both, images in twice.items()
    ]
    left = {image: partitions - {"val"} or partitions for image, partitions in listed.items()}
    return {image: min(partitions) if len(partitions) == 1 else "" for image, partitions in left.items()}, notes
