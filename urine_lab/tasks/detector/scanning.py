"""Showing a photo of any size to a network that finds particles."""

import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image

from urine_lab.data.photos import resized, scaled_size

# A network's input is a multiple of this.
STEP = 32
# A larger photo is seen in windows, each with a margin of context that others are responsible for.
WINDOW, MARGIN = 1024, 256
BLACK, LEVEL = 32, 128

# From uint8 pixels (height, width, 3) to a row of corners, score and class for each particle
Finder = Callable[[np.ndarray], np.ndarray]


def background_of(pixels: np.ndarray) -> np.ndarray:
    colours = pixels[::16, ::16].reshape(-1, 3)
    # A photo through an eyepiece has a black surround. In a dark field, next to nothing is lit.
    lit = colours[colours.max(axis=1) > BLACK]
    return np.median(lit if len(lit) > len(colours) / 5 else colours, axis=0).astype(int)


def levelled(pixels: np.ndarray, background: np.ndarray) -> np.ndarray:
    """With the background grey. Its colour tells specimens apart, and nothing of a particle."""
    table = (np.arange(256) - background[:, None] + LEVEL).clip(0, 255)
    return np.asarray(Image.fromarray(pixels).point(table.ravel().tolist()))


def padded(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.pad(pixels, [(0, height - len(pixels)), (0, width - pixels.shape[1]), (0, 0)], mode="edge")


def detect(photo: Image.Image, scale: float, find: Finder, *, level: bool) -> np.ndarray:
    return scan(resized(photo, scaled_size(photo.size, scale)), photo.size, find, level=level)


def scan(pixels: np.ndarray, original_size: tuple[int, int], find: Finder, *, level: bool) -> np.ndarray:
    """The particles in a scaled photo, with corners in the pixels of the original, the surest first."""
    if level:
        pixels = levelled(pixels, background_of(pixels))
    size = np.array(pixels.shape[1::-1])
    parts = []
    for start in map(np.array, itertools.product(*(range(0, side, WINDOW) for side in size))):
        low, high = np.maximum(start - MARGIN, 0), np.minimum(start + WINDOW + MARGIN, size)
        found = find(padded(pixels[low[1] : high[1], low[0] : high[0]], *-((low - high) // STEP) * STEP))
        found[:, :4] = (found[:, :4] + np.tile(low, 2)).clip(0, np.tile(size, 2))
        centres = (found[:, :2] + found[:, 2:4]) / 2
        own = (centres >= start) & (centres < start + WINDOW) & (found[:, 2:4] - found[:, :2] >= 1)
        parts.append(found[own.all(axis=1)])
    found = np.concatenate(parts).astype(float)
    found[:, :4] *= np.tile(original_size / size, 2)
    return found[np.argsort(-found[:, 4], kind="stable")]
