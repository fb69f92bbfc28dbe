"""A detector's scale, tile and anchors, fitted to the training boxes."""

import math

import numpy as np
import pandas as pd

from urine_lab.core.settings import Settings

GEOMETRY_FILE = "geometry.json"
FIRST_STRIDE = 8
MAX_LEVELS = 5
MAX_SCALE = 4
ENOUGH_BOXES = 10
# Anchors of other shapes than square are added where a tenth of the boxes are this elongated.
ELONGATED = 1.7


class Geometry(Settings):
    """Lengths are in the pixels that the network sees."""

    scale: float
    tile: int
    anchor_sizes: tuple[tuple[float, ...], ...]  # for each level
    anchor_ratios: tuple[float, ...]

    def coverage(self, extents: pd.DataFrame) -> float:
        """The share of the boxes that an anchor on their centre overlaps by an IoU of 0.5."""
        boxes = extents[["width", "height"]].to_numpy()[:, None] * self.scale
        stretches = np.sqrt(self.anchor_ratios)[:, None] ** [-1, 1]
        anchors = np.multiply.outer(np.ravel(self.anchor_sizes), stretches).reshape(-1, 2)
        common = np.minimum(boxes, anchors).prod(axis=2)
        ious = common / (boxes.prod(axis=2) + anchors.prod(axis=1) - common)
        return float((ious.max(axis=1) >= 0.5).mean())


def by_class(extents: pd.DataFrame, column: str, share: float) -> pd.Series:
    """A quantile for each class, so that a rare one counts too, but not one of a few stray boxes."""
    classes = extents.groupby("trained")[column]
    return classes.quantile(share)[classes.size() >= min(ENOUGH_BOXES, classes.size().max())]


def fit_scale(extents: pd.DataFrame, object_size: float) -> float:
    """Brings the smallest class to about this size, in steps coarse enough for splits to share a cache."""
    return min(MAX_SCALE, 2 ** (round(4 * math.log2(object_size / by_class(extents, "side", 0.5).min())) / 4))


def fit_anchor_sizes(
    extents: pd.DataFrame, scale: float, per_level: int, least_levels: int, smallest: float | None
) -> tuple[tuple[float, ...], ...]:
    """From the small boxes of the smallest class to the large ones of the largest, at most an octave apart.

    Where the smallest size is given, each level has one octave, as in RetinaNet.
    """
    levels, octaves = least_levels, 1 / per_level
    if not smallest:
        smallest = max(FIRST_STRIDE, scale * by_class(extents, "side", 0.2).min())
        span = max(1, math.log2(scale * by_class(extents, "side", 0.8).max() / smallest))
        levels = min(MAX_LEVELS, max(levels, math.ceil((span + 1) / per_level)))
        octaves = span / max(1, levels * per_level - 1)
    sizes = smallest * 2 ** (octaves * np.arange(levels * per_level))
    return tuple(map(tuple, sizes.round(1).reshape(levels, per_level).tolist()))


def fit_anchor_ratios(extents: pd.DataFrame) -> tuple[float, ...]:
    # Particles lie at any angle, so each shape comes with its quarter turn.
    elongation = round(float(np.exp(np.abs(np.log(extents["width"] / extents["height"])).quantile(0.9))), 1)
    return (1 / elongation, 1, elongation) if elongation >= ELONGATED else (1,)
