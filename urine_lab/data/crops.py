"""A table's objects as crops to classify, and their pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.data.images import decode
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS, Table
from urine_lab.errors import UserError, some
from urine_lab.storage import atomic, digest

WINDOW = ["left", "top", "right", "bottom"]
CUT_TOGETHER = 128


@dataclass(frozen=True)
class Crops:
    """`rows` has a row for each usable object.

    Its columns: `image`, `group`, `partition`, the corners, the window that is cut, `pixel_size`, `key` (names
    the window's pixels), and the labels `label` (fine), `trained` and `scored`.
    """

    root: Path
    rows: pd.DataFrame
    margin: float | None  # None where the images are ready crops
    level: str
    notes: tuple[str, ...]

    @cached_property
    def trained_classes(self) -> list[str]:
        return sorted(self.rows["trained"].unique())

    @cached_property
    def scored_classes(self) -> list[str]:
        return sorted(self.rows["scored"].unique())

    @cached_property
    def targets(self) -> np.ndarray:
        return np.asarray(pd.Index(self.trained_classes).get_indexer(pd.Index(self.rows["trained"])), np.int64)

    @cached_property
    def scored_as(self) -> dict[str, str]:
        return dict(sorted(set(zip(self.rows["trained"], self.rows["scored"], strict=True))))

    @cached_property
    def digest(self) -> str:
        """Changes with any pixel, box, scale, label or group."""
        columns = ["key", *CORNERS, "pixel_size", "group", "trained", "scored"]
        return digest([self.rows[column].tolist() for column in columns])

    def cut(self, side: int, positions: np.ndarray) -> Iterator[np.ndarray]:
        """The pixels of these rows. Neighbours from one photo share its decoding."""
        current, photo = None, Image.Image()
        for name, *window in self.rows.iloc[positions][["image", *WINDOW]].itertuples(index=False):
            if name != current:
                current, photo = name, decode(self.root / name)
            yield cut_window(photo, window, side)

    def pixels(self, side: int, cache: Path) -> np.ndarray:
        """All crops, from a file that is made once and that workers share through the page cache."""
        path = cache / "crops" / f"{digest(self.rows['key'].tolist(), side)}.npy"
        if not path.exists():
            with atomic(path) as scratch, scratch.open("wb") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": (len(self.rows), 3, side, side)}
                np.lib.format.write_array_header_1_0(file, header)
                parts = np.split(np.arange(len(self.rows)), range(CUT_TOGETHER, len(self.rows), CUT_TOGETHER))
                threads = joblib.Parallel(-1, prefer="threads", return_as="generator")
                for crops in threads(joblib.delayed(list)(self.cut(side, part)) for part in parts):
                    file.writelines(crop.tobytes() for crop in crops)
        return np.load(path, mmap_mode="c")


def windows_around(boxes: np.ndarray, photo_sizes: np.ndarray, margin: float | None) -> np.ndarray:
    """What is cut for each box: a square, to keep the particle's proportions. No margin: the box itself."""
    low, high = boxes[:, :2], boxes[:, 2:]
    if margin is not None:
        centre, reach = (low + high) / 2, (high - low).max(axis=1, keepdims=True) * (0.5 + margin)
        low, high = (centre - reach).clip(0), np.minimum(centre + reach, photo_sizes)
    return np.hstack([low, high]).round(2)


def cut_window(photo: Image.Image, window: Sequence[float], side: int) -> np.ndarray:
    """The window as uint8 (3, side, side)."""
    left, top, right, bottom = window
    crop = photo.resize((side, side), Image.Resampling.BICUBIC, box=(left, top, right, bottom))
    return np.asarray(crop).transpose(2, 0, 1)


def crops_of(table: Table, source: Source) -> Crops:
    rows = table.objects[table.objects["role"] == "object"].join(table.images, on="image").reset_index(drop=True)
    margin = source.margin if table.boxed else None
    windows = windows_around(rows[CORNERS].to_numpy(), rows[["width", "height"]].to_numpy(), margin)
    rows[WINDOW] = windows
    rows["key"] = [digest(*pair) for pair in zip(rows["digest"], windows.tolist(), strict=True)]

    levels = {"fine": rows["label"], "coarse": _coarse_labels(rows["label"], source)}
    rows["trained"] = levels[source.train_on]
    rows["scored"] = levels[source.score_on or source.train_on]
    if rows["scored"].nunique() < 2:
        raise UserError(
            f"{table.root} gives fewer than two classes ({some(rows['scored'].unique()) or 'none'}). "
            "dataset.root must hold the class folders or label files themselves; check dataset.labels too."
        )
    return Crops(table.root, rows, margin, table.level, table.notes)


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
