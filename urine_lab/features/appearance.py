"""What the training particles look like, to tell when a new one looks like none of them.

A few plain measurements serve every kind of model alike, and cost next to nothing.
"""

import numpy as np
from pydantic import BaseModel
from scipy import special

from urine_lab.metrics.background import rim_colours

# Of a class's own particles, this share counts as usual.
USUAL = 0.995
# A class's spread is blended with that of all classes, as if from this many more particles.
BORROWED = 20
# The least spread of each measurement: below it, differences are the camera's.
_FLOOR = np.array([0.05, 0.05, 15, 3, 3, 3, 1, 1, 0.1, 0.1])
_MEANINGS = ["size", "shape", *["background colour"] * 3, *["colour"] * 3, "contrast", "sharpness"]


def describe(pixels: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Size, elongation, the colours of background and particle, contrast and sharpness, from small crops."""
    sides, quarter = np.log(extents), pixels.shape[-1] // 4
    red, green, blue = pixels[..., quarter:-quarter, quarter:-quarter].mean(axis=(2, 3)).T
    rim, grey = rim_colours(pixels), pixels.mean(axis=1)
    contrast, edges = grey.std(axis=(1, 2)) + 1, np.abs(np.diff(grey, axis=1)).mean(axis=(1, 2)) + 1
    inside = np.column_stack([red + green + blue, red - green, blue - green]) - rim
    return np.column_stack([sides.mean(axis=1), np.ptp(sides, axis=1), rim, inside, np.log(contrast), np.log(edges)])


class ClassAppearance(BaseModel):
    mean: list[float]
    precision: list[list[float]]
    limit: float

    def distances(self, measurements: np.ndarray) -> np.ndarray:
        offsets = measurements - self.mean
        return np.einsum("ij,jk,ik->i", offsets, np.array(self.precision), offsets)


def fit_appearances(measurements: np.ndarray, labels: np.ndarray) -> list[ClassAppearance]:
    members = [measurements[labels == label] for label in np.unique(labels)]
    scatters = [(own - own.mean(axis=0)).T @ (own - own.mean(axis=0)) for own in members]
    pooled, appearances = np.sum(scatters, axis=0) / len(labels), []
    for own, scatter in zip(members, scatters, strict=True):
        spread = (scatter + BORROWED * pooled) / (len(own) + BORROWED) + np.diag(_FLOOR**2)
        appearances.append(
            ClassAppearance(mean=own.mean(axis=0).tolist(), precision=np.linalg.inv(spread).tolist(), limit=0)
        )
    # Few particles show little of their class's range, so the limit is at least that of a normal distribution.
    least = float(special.chdtri(measurements.shape[1], 1 - USUAL))
    for appearance, own in zip(appearances, members, strict=True):
        appearance.limit = max(least, float(np.quantile(appearance.distances(own), USUAL)))
    return appearances


def are_unusual(appearances: list[ClassAppearance], measurements: np.ndarray) -> np.ndarray:
    return np.all([appearance.distances(measurements) > appearance.limit for appearance in appearances], axis=0)


def main_differences(appearances: list[ClassAppearance], measurements: np.ndarray) -> list[str]:
    """What sets these particles apart from the classes nearest to them, the largest difference first."""
    nearest = np.argmin([appearance.distances(measurements) for appearance in appearances], axis=0)
    means = np.array([appearance.mean for appearance in appearances])
    spreads = np.sqrt([np.linalg.inv(appearance.precision).diagonal() for appearance in appearances])
    offsets = np.median(np.abs(measurements - means[nearest]) / spreads[nearest], axis=0)
    return list(dict.fromkeys(_MEANINGS[at] for at in np.argsort(-offsets) if offsets[at] >= min(2, offsets.max())))
