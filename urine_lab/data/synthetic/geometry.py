"""The vocabulary in which crystals are described: plates and strokes on a plane without units.

Points are complex numbers, so that turning is a product and shifting is a sum. Colours are gains on
the light of the photo: 1 leaves it alone, less absorbs, more is light that the crystal concentrates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Points = NDArray[np.complex128]
type Gain = NDArray[np.float64]


class Plate(NamedTuple):
    """A filled polygon. The union of a crystal's plates is its silhouette."""

    points: Points
    gain: Gain
    opacity: float = 1.0


class Stroke(NamedTuple):
    """A polyline; `width` is a fraction of the radius of the whole crystal."""

    points: Points
    gain: Gain
    width: float
    opacity: float = 1.0


# Painted in order, so later marks cover earlier ones.
Drawing = list[Plate | Stroke]


def points(values: ArrayLike) -> Points:
    return np.asarray(values, dtype=np.complex128)


def heading(angle: float) -> complex:
    return complex(np.cos(angle), np.sin(angle))


def random_heading(rng: np.random.Generator) -> complex:
    return heading(rng.uniform(0, 2 * np.pi))


def circle(corners: int = 40) -> Points:
    return points(np.exp(2j * np.pi * np.arange(corners) / corners))


def stretch(outline: Points, along_x: float, along_y: float) -> Points:
    return points(outline.real * along_x + 1j * outline.imag * along_y)


def jitter(rng: np.random.Generator, outline: Points, spread: float) -> Points:
    return points(outline + rng.normal(0, spread, len(outline)) + 1j * rng.normal(0, spread, len(outline)))


def wobble(rng: np.random.Generator, outline: Points, amount: float) -> Points:
    """Deform a curve around the origin smoothly; `jitter` would make it ragged."""
    angles = np.angle(outline)
    waves = sum(np.cos(order * angles + rng.uniform(0, 2 * np.pi)) / order for order in (1, 2, 3))
    return points(outline * (1 + amount * waves))


def spokes(rng: np.random.Generator, count: int, arc: float = 2 * np.pi) -> Points:
    """Unit directions over an arc, irregular but without large gaps, in random painting order."""
    positions = rng.permutation(count) + rng.uniform(-0.35, 0.35, count)
    return points(np.exp(1j * arc * positions / count))


def edge(outline: Points, gain: Gain, width: float, opacity: float = 1.0) -> Stroke:
    # Overlapping the first side gives the first corner a joint like the others.
    return Stroke(np.concatenate([outline, outline[:2]]), gain, width, opacity)


def edged_plate(outline: Points, gain: Gain, edge_width: float, opacity: float = 1.0) -> Drawing:
    """A plate with the dark line that refraction draws around it."""
    return [Plate(outline, gain, opacity), edge(outline, gain**1.5 * 0.3, edge_width, 0.9)]


def colourless(rng: np.random.Generator) -> Gain:
    """Clear crystals still pick up a faint cast from the optics."""
    return rng.uniform(0.97, 1.08) + rng.uniform(-0.025, 0.025, 3)


def colour_between(
    rng: np.random.Generator, pale: tuple[float, float, float], deep: tuple[float, float, float]
) -> Gain:
    depth = rng.uniform()
    return np.asarray(np.array(pale) * (1 - depth) + np.array(deep) * depth, dtype=np.float64)
