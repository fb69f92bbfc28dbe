"""What a reader hands over, and what several readers need."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from urine_lab.data.notes import Note
from urine_lab.data.sheets import check_size
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError, some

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
    objects: pd.DataFrame  # OBJECT_COLUMNS, and `ignored` where the format can say so
    boxed: bool
    relative: bool  # whether corners are fractions of the image's sides
    folder_groups: dict[str, str] = field(default_factory=dict)
    declared_sizes: dict[str, tuple[float, float]] = field(default_factory=dict)  # by the label files
    group_sheets: list[Path] = field(default_factory=list)  # label sheets that name patients too
    notes: list[Note] = field(default_factory=list)
    faults: list[Note] = field(default_factory=list)  # these stop a study, and an audit lists them


@dataclass(frozen=True)
class Layout:
    read: Callable[[Path, list[str]], Reading | None]  # None for a folder that is in another layout
    expects: str
    rank: int = 0  # the lowest is tried first


def partition_named(*words: str) -> str:
    """The partition that the first fitting word names, or "". CVAT writes obj_train_data."""
    return next(
        (
            _PARTITION_NAMES[word]
            for word in (re.sub(r"^obj_|_data$", "", word.lower()) for word in words)
            if word in _PARTITION_NAMES
        ),
        "",
    )


def label_text(path: Path) -> str:
    check_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"Cannot read {path} ({error}). Save it in UTF-8.") from error


def orphans_note(label_files: list[str]) -> list[Note]:
    text = f"Left out {len(label_files)} label files without an image: {some(sorted(label_files))}."
    return [Note(text, "orphaned")] if label_files else []
