"""Turn a drawing of one crystal into a layer that knows nothing of any photo's lighting.

A layer is a (height, width, 3) array of gains, 1 wherever there is no crystal. Layers compose by
multiplication, so a field is an array of ones with a layer multiplied into a window for each crystal.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from .geometry import Drawing, Gain, Plate, Points, points, random_heading
from .shapes import SHAPES

type Layer = NDArray[np.float32]

# Pillow does not antialias polygons, so they are painted large and averaged down.
_SUPERSAMPLING = 3
# The 8-bit level that stands for a gain of 1, which leaves headroom for bright facets.
_UNIT_LEVEL = 170


def crystal_layer(shape: str, side: int, radius: float, rng: np.random.Generator) -> Layer:
    """A random crystal of a shape, turned at random, centred and reaching `radius` pixels out.

    Its outline and halo add about a tenth to that radius.
    """
    drawing = SHAPES[shape].draw(rng)
    gain, silhouette = _paint(drawing, side, radius, random_heading(rng))
    return gain * _refraction(silhouette, radius, rng)[..., None]


def _enclosing_circle(corners: Points) -> tuple[complex, float]:
    x, y = corners.real, corners.imag
    centre = complex(x.min() + x.max(), y.min() + y.max()) / 2
    return centre, float(np.abs(corners - centre).max())


def _ink(gain: Gain, opacity: float) -> tuple[int, ...]:
    levels = [min(255, round(channel * _UNIT_LEVEL)) for channel in gain.tolist()]
    return (*levels, round(255 * opacity))


def _paint(drawing: Drawing, side: int, radius: float, turn: complex) -> tuple[Layer, NDArray[np.float32]]:
    """The gains of a drawing, and the share of each pixel that its plates cover."""
    canvas_side, canvas_radius = side * _SUPERSAMPLING, radius * _SUPERSAMPLING
    centre, extent = _enclosing_circle(np.concatenate([mark.points for mark in drawing]))
    canvas = Image.new("RGB", (canvas_side, canvas_side), (_UNIT_LEVEL,) * 3)
    silhouette = Image.new("L", canvas.size)
    pen, silhouette_pen = ImageDraw.Draw(canvas, "RGBA"), ImageDraw.Draw(silhouette)
    for mark in drawing:
        placed = points((mark.points - centre) * turn * canvas_radius / extent + canvas_side * (0.5 + 0.5j))
        xy = placed.view(np.float64).tolist()
        ink = _ink(mark.gain, mark.opacity)
        if isinstance(mark, Plate):
            pen.polygon(xy, fill=ink)
            silhouette_pen.polygon(xy, fill=255)
        else:
            pen.line(xy, fill=ink, width=max(1, round(mark.width * canvas_radius)))
    return (
        np.asarray(canvas.reduce(_SUPERSAMPLING), dtype=np.float32) / np.float32(_UNIT_LEVEL),
        np.asarray(silhouette.reduce(_SUPERSAMPLING), dtype=np.float32) / np.float32(255),
    )


def _refraction(silhouette: NDArray[np.float32], radius: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Light leaves the inside of the rim and gathers just outside it (the Becke line)."""
    softened = ndimage.gaussian_filter(silhouette, radius * rng.uniform(0.035, 0.055), truncate=2.5)
    rim = (softened - silhouette) * rng.uniform(0.35, 0.6)
    # Inclusions and etching: no real crystal is evenly clear.
    mottle = ndimage.gaussian_filter(rng.standard_normal(silhouette.shape, dtype=np.float32), 1.3)
    return np.asarray(1 + rim + silhouette * mottle * rng.uniform(0.06, 0.2), dtype=np.float32)
