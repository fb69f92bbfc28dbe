"""Whole fields of the synthetic crystals, with their boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from .layers import crystal_layer
from .optics import expose, random_lighting
from .shapes import SHAPES

SPECIMENS, FIELDS_EACH = 20, 3
WIDTH, HEIGHT = 480, 320
_CRYSTALS = 12  # in a field, on average
_RADII = (14, 30)
_EMPTY_EVERY = 12
_VISIBLE = 0.04  # a change of gain


class Field(NamedTuple):
    name: str
    image: Image.Image
    boxes: list[tuple[int, int, int, int, str]]


def render_fields(seed: int) -> Iterator[Field]:
    """The fields of one imagined specimen share their lighting."""
    crystal_rng, photo_rng = np.random.default_rng(seed).spawn(2)
    for specimen in range(SPECIMENS):
        lighting = random_lighting(photo_rng)
        for number in range(FIELDS_EACH):
            empty = (specimen * FIELDS_EACH + number + 1) % _EMPTY_EVERY == 0
            layer, boxes = _scatter(0 if empty else crystal_rng.poisson(_CRYSTALS), crystal_rng)
            yield Field(f"S{specimen:02d}_{number}.png", expose(layer, lighting, photo_rng), boxes)


def _scatter(count: int, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, int, int, int, str]]]:
    field, boxes = np.ones((HEIGHT, WIDTH, 3), np.float32), []
    placed: list[tuple[complex, float]] = []
    for shape in rng.choice(list(SHAPES), count).tolist():
        radius = rng.uniform(*_RADII)
        side = round(2.6 * radius)
        left, top = int(rng.integers(WIDTH - side)), int(rng.integers(HEIGHT - side))
        centre = complex(left + side / 2, top + side / 2)
        if any(abs(centre - other) < radius + reach for other, reach in placed):
            continue
        placed.append((centre, radius))
        crystal = crystal_layer(shape, side, radius, rng)
        field[top : top + side, left : left + side] *= crystal
        rows, columns = (own.tolist() for own in np.nonzero(np.abs(crystal - 1).max(axis=2) > _VISIBLE))
        boxes.append((left + min(columns), top + min(rows), left + max(columns) + 1, top + max(rows) + 1, shape))
    return field, boxes
