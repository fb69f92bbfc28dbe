"""What a reader hands over."""

from dataclasses import dataclass, field

import pandas as pd

from urine_lab.data.table import CORNERS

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
    objects: pd.DataFrame
    boxed: bool
    relative: bool  # whether corners are fractions of the image's sides
    folder_groups: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def partition_named(*words: str) -> str:
    """The partition that the first fitting word names, or ""."""
    return next((_PARTITION_NAMES[word] for word in map(str.lower, words) if word in _PARTITION_NAMES), "")
