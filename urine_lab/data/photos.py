"""A table's photos as whole fields to detect particles in, and their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import joblib
import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.code import code_of
from urine_lab.core.errors import UserError
from urine_lab.core.options import option
from urine_lab.core.storage import digest
from urine_lab.data.arrays import cached_bytes
from urine_lab.data.crops import Crops, crops_from
from urine_lab.data.photo_splits import split_photos
from urine_lab.data.samples import Samples, label_levels, refuse_some_pixel_sizes
from urine_lab.data.source import Source
from urine_lab.data.splits import Scheme
from urine_lab.data.table import CORNERS, Table

# A point says where a particle is, not how large. It may reach this many times its class's usual size.
POINT_REACH = 1.5


@dataclass(frozen=True)
class Photos(Samples):
    """`rows` has a row for each labelled photo, empty ones too. `objects` names its row under `photo`."""

    unit = "photo"
    objects: pd.DataFrame

    @cached_property
    def particles(self) -> pd.DataFrame:
        usable = self.objects[self.objects["role"] == "object"]
        return usable.join(self.rows, on="photo").reset_index(drop=True)

    @cached_property
    def digest(self) -> str:
        photos = [self.rows[column].tolist() for column in ("pixels_key", "pixel_size", "group")]
        objects = [self.objects[column].tolist() for column in ("photo", *CORNERS, "role", "trained", "scored")]
        return digest(photos, objects)

    def divide(self, scheme: Scheme) -> np.ndarray:
        return split_photos(self.rows, self.particles, scheme)

    @property
    def particle_rows(self) -> np.ndarray:
        return self.particles["photo"].to_numpy()

    @property
    def size_in_words(self) -> str:
        return f"{len(self.rows):,} photos with {len(self.particles):,} boxes"

    @property
    def idle_options(self) -> dict[str, str]:
        compared = dict.fromkeys(["metric", "prevalence"], "detectors are compared by mAP50")
        return {"margin": "a detector sees whole photos", **compared}

    def as_crops(self, margin: float) -> Crops:
        return crops_from(self, margin)

    def model_pixel_size(self, rows: np.ndarray) -> float | None:
        return self.pixel_size

    @cached_property
    def pixel_size(self) -> float | None:
        """The one that all photos are brought to."""
        return float(self.rows["pixel_size"].median()) if self.rows["pixel_size"].notna().all() else None

    @cached_property
    def zooms(self) -> np.ndarray:
        return self.rows["pixel_size"].to_numpy() / self.pixel_size if self.pixel_size else np.ones(len(self.rows))

    def extents(self, train: np.ndarray) -> pd.DataFrame:
        """The `trained` label, `width`, `height`, `length` and `side` (of a square as large) of their particles."""
        particles = self.particles[self.particles["photo"].isin(train)]
        corners = particles[CORNERS].to_numpy() * self.zooms[particles["photo"], None]
        width, height = (corners[:, 2:] - corners[:, :2]).T
        sizes = {"width": width, "height": height, "length": np.maximum(width, height), "side": np.sqrt(width * height)}
        return pd.DataFrame({"trained": particles["trained"], **sizes})

    def regions(
        self, train: np.ndarray, level: Literal["trained", "scored"], *, negatives: bool = False
    ) -> pd.DataFrame:
        """The objects as a model trained on these photos can know them.

        A point gets the box within which its particle should lie. A class of this level is ignored if it has
        no training box. Negatives are background, and so are left out unless they are asked for.
        """
        usual = self.extents(train).groupby("trained")["side"].median()
        objects = self.objects[(self.objects["role"] != "negative") | negatives].copy()
        sides = objects["trained"].map(usual).fillna(usual.median()) / self.zooms[objects["photo"]]
        reach = (sides * POINT_REACH / 2).where(objects["role"] == "point", 0)
        objects[CORNERS] += np.outer(reach, [-1, -1, 1, 1])
        known = self.particles[level][self.particles["photo"].isin(train)]
        objects.loc[~objects[level].isin(known), "role"] = "ignore"
        return objects

    def pixels(self, scale: float, cache: Path) -> list[np.ndarray]:
        """Every photo at this scale, as uint8 (height, width, 3)."""
        flat, sizes = self.joined_pixels(scale, cache)
        parts = np.split(flat, np.cumsum(sizes.prod(axis=1))[:-1])
        return [part.reshape(*size[::-1], 3) for part, size in zip(parts, sizes, strict=True)]

    def joined_pixels(self, scale: float, cache: Path) -> tuple[np.ndarray, np.ndarray]:
        """The same one after another as (pixels, 3), from a file that workers share; and their widths and heights."""
        originals = self.rows[["width", "height"]].to_numpy()
        sizes = [scaled_size(size, scale * zoom) for size, zoom in zip(originals, self.zooms, strict=True)]
        total = sum(3 * width * height for width, height in sizes)

        def read(name: str, size: tuple[int, int]) -> np.ndarray:
            return resized(self.picture(name), size)

        def parts() -> Iterator[np.ndarray]:
            threads = joblib.Parallel(-1, prefer="threads", return_as="generator")
            return threads(map(joblib.delayed(read), self.rows["image"], sizes))

        name = digest(code_of(__name__), self.rows["pixels_key"].tolist(), sizes)
        return cached_bytes(cache / "photos" / f"{name}.npy", (total,), parts).reshape(-1, 3), np.array(sizes)


def scaled_size(size: tuple[int, int] | np.ndarray, factor: float) -> tuple[int, int]:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resized(photo: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return np.array(photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=1))


def photos_of(table: Table, source: Source) -> Photos:
    if not table.boxed:
        raise UserError(
            f"{table.root} holds ready crops, and a detector needs boxes on whole photos (VOC, COCO, YOLO or a box "
            "CSV). Use model=classifier or model=hybrid for crops, or check the layout with `urine-lab audit`."
        )
    if not (table.objects["role"] == "object").any():
        raise UserError(f"{table.root} gives no box to train on. Check {option('labels')} and {option('points')}.")
    rows = table.images.rename_axis("image").reset_index()
    refuse_some_pixel_sizes(rows)
    objects = table.objects.assign(**label_levels(table.objects["label"], source))
    objects["photo"] = table.images.index.get_indexer(pd.Index(objects.pop("image")))
    return Photos(table.root, rows, table.level, table.notes, table.depths, objects)
