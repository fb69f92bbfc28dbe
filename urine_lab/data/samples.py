"""What crops and whole photos have in common: rows to split, and labels at two levels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.errors import UserError, some
from urine_lab.core.options import option
from urine_lab.data.depth import Depths
from urine_lab.data.images import decode
from urine_lab.data.notes import Note
from urine_lab.data.source import Source

if TYPE_CHECKING:
    from urine_lab.data.splits import Scheme

Unit = Literal["crop", "photo"]


@dataclass(frozen=True)
class Samples(ABC):
    """`rows` has a row for each thing that a split places, with its `image`, `digest`, `group` and `pixel_size`."""

    unit: ClassVar[Unit]
    root: Path
    rows: pd.DataFrame
    level: str
    notes: tuple[Note, ...]
    depths: Depths

    def picture(self, image: str) -> Image.Image:
        return decode(self.root / image, self.depths)

    @property
    @abstractmethod
    def particles(self) -> pd.DataFrame:
        """The usable objects: corners, their image's columns, and the labels `label` (fine), `trained`, `scored`."""

    @cached_property
    @abstractmethod
    def digest(self) -> str:
        """Changes with any pixel, box, scale, label or group."""

    @abstractmethod
    def divide(self, scheme: "Scheme") -> np.ndarray:
        """The partition of each row in each split, (splits, rows)."""

    @property
    @abstractmethod
    def particle_rows(self) -> np.ndarray:
        """The row that each particle lies in."""

    @property
    @abstractmethod
    def size_in_words(self) -> str: ...

    @property
    @abstractmethod
    def idle_options(self) -> dict[str, str]:
        """The data set's options that have no effect on these samples, each with the reason."""

    @abstractmethod
    def as_crops(self, margin: float) -> Any:
        """The particles as `Crops`. The margin is for boxes that have none yet."""

    @abstractmethod
    def model_pixel_size(self, rows: np.ndarray) -> float | None:
        """That of a model trained on these rows."""

    @cached_property
    def trained_classes(self) -> list[str]:
        return sorted(self.particles["trained"].unique())

    @cached_property
    def scored_classes(self) -> list[str]:
        return sorted(self.particles["scored"].unique())

    @cached_property
    def scored_as(self) -> dict[str, str]:
        return dict(sorted(set(zip(self.particles["trained"], self.particles["scored"], strict=True))))


def refuse_some_pixel_sizes(rows: pd.DataFrame, other_fix: str = "") -> None:
    if 0 < rows["pixel_size"].count() < len(rows):
        raise UserError(
            f"There is no pixel size for {some(rows['image'][rows['pixel_size'].isna()].unique())}, but there is for "
            f"others. Give it for all or for none, in {option('metadata')} or as {option('pixel_size')}{other_fix}."
        )


def label_levels(labels: pd.Series, source: Source) -> dict[str, pd.Series]:
    levels = {"fine": labels, "coarse": _coarse_labels(labels, source)}
    return {"trained": levels[source.train_on], "scored": levels[source.score_on or source.train_on]}


def _coarse_labels(labels: pd.Series, source: Source) -> pd.Series:
    """A label that the hierarchy does not list is its own coarse label."""
    if "coarse" not in (source.train_on, source.score_on):
        return labels
    known = {label.casefold(): label for label in labels.unique()}
    parents: dict[str, str] = {}
    for coarse, members in (source.hierarchy or {}).items():
        for fine in members:
            if fine.casefold() not in known:
                raise UserError(f"dataset.hierarchy names '{fine}', but the labels are {some(known.values(), 30)}.")
            if parents.setdefault(known[fine.casefold()], coarse) != coarse:
                raise UserError(f"dataset.hierarchy puts '{fine}' under two coarse labels. Keep one.")
    return labels.replace(parents)
