"""Seeded renderings of urinary crystals in bright field: the data set `synthetic`.

The numbers of crops, groups, shapes and substances follow Nagai, Onodera and Okuda (2022). The
choice of shapes within each substance and the size of each class are our own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from .layers import crystal_layer
from .optics import Lighting, expose, random_lighting
from .shapes import SHAPES, SUBSTANCES

__all__ = ["CROP_COUNT", "GROUP_COUNT", "SUBSTANCES", "Crop", "render_crops"]

CROP_COUNT = 441
GROUP_COUNT = 129
_MIN_GROUPS_PER_SHAPE = 7
_SIDES = (96, 128)
# As fractions of the side. With outline, halo and blur, these keep a crystal out of the outer 5%.
_RADII = (0.22, 0.385)
_MAX_REACH = 0.4


class Crop(NamedTuple):
    shape: str
    group: str
    image: Image.Image


def render_crops(seed: int) -> Iterator[Crop]:
    """Yield the whole set, group by group. A group is the crops of one imagined photo of one shape."""
    # Separate streams: drawing a crystal cannot influence the lighting, the debris or the noise.
    plan_rng, crystal_rng, photo_rng = np.random.default_rng(seed).spawn(3)
    for number, (shape, crop_count) in enumerate(_plan_groups(plan_rng)):
        lighting = random_lighting(photo_rng)
        for _ in range(crop_count):
            yield Crop(shape, f"photo_{number:03d}", _render_crop(shape, lighting, crystal_rng, photo_rng))


def _plan_groups(rng: np.random.Generator) -> list[tuple[str, int]]:
    """The shape and the number of crops of each group."""
    abundance = np.array([shape.abundance for shape in SHAPES.values()])
    spare_groups = GROUP_COUNT - _MIN_GROUPS_PER_SHAPE * len(SHAPES)
    group_counts = _MIN_GROUPS_PER_SHAPE + rng.multinomial(spare_groups, abundance / abundance.sum())
    shapes = rng.permutation(np.repeat(list(SHAPES), group_counts))
    crowding = rng.dirichlet(np.full(GROUP_COUNT, 4.0))
    crop_counts = 1 + rng.multinomial(CROP_COUNT - GROUP_COUNT, crowding)
    return list(zip(shapes.tolist(), crop_counts.tolist(), strict=True))


def _render_crop(
    shape: str, lighting: Lighting, crystal_rng: np.random.Generator, photo_rng: np.random.Generator
) -> Image.Image:
    side = int(photo_rng.integers(*_SIDES, endpoint=True))
    radius = crystal_rng.uniform(*_RADII)
    layer = crystal_layer(shape, side, side * radius, crystal_rng)
    # The margin of a layer is empty, so rolling it within that margin only moves the crystal.
    rows, columns = (round(side * shift) for shift in crystal_rng.uniform(-0.6, 0.6, 2) * (_MAX_REACH - radius))
    return expose(np.roll(layer, (rows, columns), axis=(0, 1)), lighting, photo_rng)
