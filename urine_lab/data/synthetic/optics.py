"""The lighting of one imagined photo, and the exposure of a layer of any size under it.

Nothing here sees a shape, so the background cannot give the class away.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from .geometry import random_heading
from .layers import Layer


class Lighting(NamedTuple):
    background: tuple[float, float, float]  # RGB, from 0 to 1
    gradient: complex  # change in relative brightness across the image, as x + iy
    contrast: float  # 1 shows a layer as drawn; an open condenser washes crystals out
    blur: float  # standard deviation in pixels
    noise: float  # standard deviation, on the scale of `background`
    debris: float  # mean number of specks in 100 x 100 pixels


def random_lighting(rng: np.random.Generator) -> Lighting:
    brightness = rng.uniform(0.64, 0.86)
    # Casts stay mild, so that a clear crystal under a warm lamp does not pass for an amber one.
    warmth, green = rng.uniform(-0.05, 0.08), rng.uniform(-0.02, 0.03)
    return Lighting(
        background=(brightness * (1 + 0.6 * warmth), brightness * (1 + green), brightness * (1 - warmth)),
        gradient=random_heading(rng) * rng.uniform(0.02, 0.12),
        contrast=rng.uniform(0.35, 1.1),
        blur=rng.uniform(0.4, 1.7),
        noise=rng.uniform(0.004, 0.028),
        debris=rng.uniform(0.5, 10),
    )


def expose(layer: Layer, lighting: Lighting, rng: np.random.Generator) -> Image.Image:
    """Photograph a layer. The generator places the debris and draws the sensor noise."""
    height, width = layer.shape[:2]
    illumination = _falloff(height, width, lighting.gradient) * _debris(height, width, lighting.debris, rng)
    light = (
        (1 + lighting.contrast * (layer - 1))
        * illumination[..., None]
        * np.array(lighting.background, dtype=np.float32)
    )
    light = ndimage.gaussian_filter(light, (lighting.blur, lighting.blur, 0), truncate=3)
    light += lighting.noise * rng.standard_normal(light.shape, dtype=np.float32)
    return Image.fromarray(np.rint(light.clip(0, 1) * 255).astype(np.uint8))


def _falloff(height: int, width: int, gradient: complex) -> NDArray[np.float32]:
    x, y = np.linspace(-0.5, 0.5, width), np.linspace(-0.5, 0.5, height)[:, None]
    return np.asarray(1 + gradient.real * x + gradient.imag * y, dtype=np.float32)


def _debris(height: int, width: int, density: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Soft dark specks; the larger are further out of focus, and so fainter."""
    gain = np.ones((height, width), dtype=np.float32)
    for _ in range(rng.poisson(density * height * width / 100**2)):
        row, column = int(rng.integers(height)), int(rng.integers(width))
        spread = rng.uniform(0.7, 2.6)
        reach = round(3 * spread)
        rows = slice(max(0, row - reach), min(height, row + reach + 1))
        columns = slice(max(0, column - reach), min(width, column + reach + 1))
        y, x = np.ogrid[rows, columns]
        profile = np.exp(-((y - row) ** 2 + (x - column) ** 2) / (2 * spread**2))
        gain[rows, columns] *= 1 - rng.uniform(0.15, 0.4) / spread * profile
    return gain
