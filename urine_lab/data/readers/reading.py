"""What a reader hands over, and what several readers need."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.data.metadata import ImageSheet
from urine_lab.data.notes import Note
from urine_lab.data.sheets import Sheet
from urine_lab.data.table import CORNERS
from urine_lab.data.worksheets import check_size

OBJECT_COLUMNS = ["image", "label", *CORNERS]
_PARTITION_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Reading:
    images: list[str]  # every image file, labelled or not
    partitions: dict[str, str]  # the labelled ones, each with its published partition or ""
    objects: pd.DataFrame  # OBJECT_COLUMNS, and `ignored` and `point` where the format can say so
    boxed: bool
    relative: bool  # whether corners are fractions of the image's sides
    folder_groups: dict[str, str] = field(default_factory=dict)
    declared_sizes: dict[str, tuple[float, float]] = field(default_factory=dict)  # by the label files
    sheets: list[ImageSheet] = field(default_factory=list)  # they may name patients too
    specimen_sheets: list[Sheet] = field(default_factory=list)  # other files that give each specimen's patient
    notes: list[Note] = field(default_factory=list)
    faults: list[Note] = field(default_factory=list)  # these stop a study, and an audit lists them
    doubts: list[Note] = field(default_factory=list)  # faults, unless the user has named this layout
    used: list[str] | None = None  # the label files that were read; None where the reader does not say


@dataclass(frozen=True)
class Layout:
    read: Callable[..., Reading | None]  # of the root and its files; None for a folder that is in another layout
    expects: str
    rank: int = 0  # the lowest is tried first
    options: tuple[str, ...] = ()  # those of the data set that `read` takes as keywords


def partition_named(*words: str) -> str:
    """The partition that the first fitting word names, or "". CVAT writes obj_train_data, and COCO train2017."""
    bare = (re.sub(r"^obj_|[ _-]?(data|set|images)$|(?<=[a-z])20\d\d$", "", word.strip().lower()) for word in words)
    return next((_PARTITION_NAMES[word] for word in bare if word in _PARTITION_NAMES), "")


def partition_of(image: str) -> str:
    return partition_named(*image.split("/")[:-1])


def partition_in_name(name: str) -> str:
    """Of a label file such as annotations/instances_train2017.json."""
    return partition_named(*re.findall(r"[a-zA-Z]+", name))


def label_text(path: Path) -> str:
    check_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"Cannot read {path} ({error}). Save it in UTF-8.") from error


def json_with(path: Path, key: str) -> Any:
    """The file's content, or None for a file of another kind, which has this key nowhere."""
    check_size(path)
    if f'"{key}"'.encode() not in path.read_bytes().replace(b"\0", b""):
        return None
    try:
        return json.loads(label_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Export it again.") from error


def parse_xml(path: Path) -> ElementTree.Element:
    """With its tags in lower case and without namespaces."""
    check_size(path)
    try:
        top = ElementTree.fromstring(path.read_bytes().lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Save it again from your labelling tool.") from error
    for element in top.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return top
