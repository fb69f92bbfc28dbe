"""A table's objects as crops to classify, and their pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.code import code_of
from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import digest
from urine_lab.data.arrays import cached_bytes
from urine_lab.data.samples import Samples, label_levels, refuse_some_pixel_sizes
from urine_lab.data.source import Source
from urine_lab.data.splits import Scheme, make_splits
from urine_lab.data.table import CORNERS, Table

WINDOW = ["left", "top", "right", "bottom"]
CUT_TOGETHER = 128


@dataclass(frozen=True)
class Crops(Samples):
    """`rows` has a row for each usable object.

    Its columns: `image`, `group`, `partition`, the corners, the window that is cut, `pixel_size`, `key` (names
    the window's pixels), and the labels `label` (fine), `trained` and `scored`.
    """

    unit = "crop"
    margin: float | None  # None where the images are ready crops

    @property
    def particles(self) -> pd.DataFrame:
        return self.rows

    def divide(self, scheme: Scheme) -> np.ndarray:
        return make_splits(self.rows, scheme)

    @property
    def particle_rows(self) -> np.ndarray:
        return np.arange(len(self.rows))

    @property
    def size_in_words(self) -> str:
        return f"{len(self.rows):,} crops"

    @property
    def idle_options(self) -> dict[str, str]:
        return {"margin": "the images are ready crops"} if self.margin is None else {}

    def as_crops(self, margin: float) -> "Crops":
        return self

    def model_pixel_size(self, rows: np.ndarray) -> float | None:
        sizes = self.rows["pixel_size"].iloc[rows]
        return float(sizes.median()) if sizes.notna().all() else None

    @cached_property
    def usual_side(self) -> float:
        """The median of the windows' longer sides, in the photos' own pixels."""
        windows = self.rows[WINDOW].to_numpy()
        return float(np.median((windows[:, 2:] - windows[:, :2]).max(axis=1)))

    @cached_property
    def targets(self) -> np.ndarray:
        return np.asarray(pd.Index(self.trained_classes).get_indexer(pd.Index(self.rows["trained"])), np.int64)

    @cached_property
    def digest(self) -> str:
        columns = ["key", *CORNERS, "pixel_size", "group", "trained", "scored"]
        return digest([self.rows[column].tolist() for column in columns])

    def cut(self, side: int, positions: np.ndarray) -> Iterator[np.ndarray]:
        """The pixels of these rows. Neighbours from one photo share its decoding."""
        current, photo = None, Image.Image()
        for name, *window in self.rows.iloc[positions][["image", *WINDOW]].itertuples(index=False):
            if name != current:
                current, photo = name, self.picture(name)
            yield cut_window(photo, window, side)

    def pixels(self, side: int, cache: Path) -> np.ndarray:
        """All crops, as uint8 (crops, 3, side, side)."""

        def parts() -> Iterator[np.ndarray]:
            threads = joblib.Parallel(-1, prefer="threads", return_as="generator")
            shares = in_shares(np.arange(len(self.rows)))
            return chain.from_iterable(threads(joblib.delayed(list)(self.cut(side, share)) for share in shares))

        name = digest(code_of(__name__), self.rows["key"].tolist(), side)
        return cached_bytes(cache / "crops" / f"{name}.npy", (len(self.rows), 3, side, side), parts)


@dataclass(frozen=True)
class Particles:
    """New particles to classify."""

    cut: Callable[[int], np.ndarray]  # from a side to their uint8 pixels (particles, 3, side, side)
    extents: np.ndarray  # width and height, in the unit of the training data


def extents_of(crops: Crops) -> np.ndarray:
    """Each object's width and height: in micrometres where the data gives pixel sizes, else in pixels."""
    refuse_some_pixel_sizes(crops.rows, ", or set model.blocks.size=null")
    corners = crops.rows[CORNERS].to_numpy()
    return (corners[:, 2:] - corners[:, :2]) * crops.rows[["pixel_size"]].fillna(1).to_numpy()


def in_shares(positions: np.ndarray) -> list[np.ndarray]:
    """As many crops as one thread takes at a time."""
    return np.split(positions, range(CUT_TOGETHER, len(positions), CUT_TOGETHER))


def windows_around(boxes: np.ndarray, photo_sizes: np.ndarray, margin: float | None) -> np.ndarray:
    """What is cut for each box: a square, to keep the particle's proportions. No margin: the box itself."""
    low, high = boxes[:, :2], boxes[:, 2:]
    if margin is not None:
        centre, reach = (low + high) / 2, (high - low).max(axis=1, keepdims=True) * (0.5 + margin)
        low, high = (centre - reach).clip(0), np.minimum(centre + reach, photo_sizes)
    return np.hstack([low, high]).round(2)


def cut_window(photo: Image.Image, window: Sequence[float], side: int, *, stretch: bool = False) -> np.ndarray:
    """The window as uint8 (3, side, side). An oblong one keeps its shape, on the colour of its rim."""
    left, top, right, bottom = window
    sides = right - left, bottom - top
    width, height = (side if stretch or _is_square(*sides) else max(1, round(side * own / max(sides))) for own in sides)
    crop = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC, box=(left, top, right, bottom)))
    if width != height:
        rim = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])
        square = np.full((side, side, 3), np.median(rim, axis=0).round(), np.uint8)
        square[(side - height) // 2 :, (side - width) // 2 :][:height, :width] = crop
        crop = square
    return crop.transpose(2, 0, 1)


def _is_square(width: float, height: float) -> bool:
    return abs(width - height) < 0.05  # corners are rounded to two decimals


def crops_of(table: Table, source: Source) -> Crops:
    rows = table.objects[table.objects["role"] == "object"].join(table.images, on="image").reset_index(drop=True)
    margin = source.margin if table.boxed else None
    rows = _with_windows(rows, margin).assign(**label_levels(rows["label"], source))
    if rows["scored"].nunique() < 2:
        raise UserError(
            f"{table.root} gives fewer than two classes ({some(rows['scored'].unique()) or 'none'}). "
            "dataset.root must hold the class folders or label files themselves; check dataset.labels too."
        )
    return Crops(table.root, rows, table.level, table.notes, table.depths, margin)


def crops_from(samples: Samples, margin: float) -> Crops:
    rows = _with_windows(samples.particles, margin)
    return Crops(samples.root, rows, samples.level, samples.notes, samples.depths, margin)


def _with_windows(particles: pd.DataFrame, margin: float | None) -> pd.DataFrame:
    windows = windows_around(particles[CORNERS].to_numpy(), particles[["width", "height"]].to_numpy(), margin)
    keys = [digest(*pair) for pair in zip(particles["pixels_key"], windows.tolist(), strict=True)]
    return particles.assign(**dict(zip(WINDOW, windows.T, strict=True)), key=keys)


def particles_in(photo: Image.Image, windows: np.ndarray, extents: np.ndarray, *, stretch: bool = False) -> Particles:
    return Particles(lambda side: np.stack([cut_window(photo, own, side, stretch=stretch) for own in windows]), extents)
