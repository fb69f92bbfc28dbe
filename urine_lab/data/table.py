"""The one form that every data set takes after reading."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from urine_lab.data.depth import Depths
from urine_lab.data.notes import Note

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
PARTITIONS = ("train", "val", "test")


@dataclass(frozen=True)
class Table:
    """Images, the objects in them, and the groups that they belong to.

    `images` is indexed by the path below `root`, and has `digest`, `pixels_key`, `width`, `height`, the columns of
    `assign_groups`, `partition` (the publisher's, or ""), `site` and `pixel_size` (micrometres, or NaN).
    `objects` has `image`, `label`, the corners in pixels, and `role`: "object", "point" (the class is known,
    the extent is not) or "ignore" (neither an object nor background).
    """

    root: Path
    images: pd.DataFrame
    objects: pd.DataFrame
    boxed: bool  # False where each image is a ready crop of one object
    level: str  # what a group is: patient, specimen, photo...
    notes: tuple[Note, ...]
    repeats: list[tuple[str, ...]]  # the images of each field that was photographed more than once
    depths: Depths

    @property
    def group_noun(self) -> str:
        """The level, unless some groups join several patients, specimens or photos."""
        return "group" if self.images["group"].nunique() < self.images["own_id"].nunique() else self.level
