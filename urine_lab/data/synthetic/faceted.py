"""Crystals with flat faces: prisms, plates, needles and their rosettes."""

import numpy as np
from numpy.random import Generator

from .geometry import (
    Drawing,
    Gain,
    Plate,
    Points,
    Stroke,
    circle,
    colour_between,
    colourless,
    edge,
    edged_plate,
    heading,
    jitter,
    points,
    random_heading,
    spokes,
    stretch,
)

_BOX = points([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
_PALE_URIC_ACID = (1.10, 0.98, 0.52)
_DEEP_URIC_ACID = (1.00, 0.68, 0.27)


def _facets(rng: Generator, base: Points, top: Points, gain: Gain) -> Drawing:
    """The sloping faces between two outlines, brighter on the side that faces the light."""
    light = random_heading(rng)
    contrast = rng.uniform(0.14, 0.28)
    faces: Drawing = []
    for corner in range(len(base)):
        face = points([base[corner - 1], base[corner], top[corner], top[corner - 1]])
        facing = np.cos(np.angle(face.mean() / light))
        faces.append(Plate(face, gain * (0.86 + contrast * facing)))
    return faces


def coffin_lid(rng: Generator) -> Drawing:
    """Struvite: an oblong prism under a hipped roof, whose ridge may be flattened."""
    gain = colourless(rng)
    half_width = rng.uniform(0.34, 0.56)
    base = jitter(rng, stretch(_BOX, 1, half_width), 0.015)
    ridge = stretch(_BOX, 1 - half_width * rng.uniform(0.7, 1.05), half_width * rng.uniform(0.02, 0.3))
    ridge = ridge + 1j * half_width * rng.uniform(-0.2, 0.2)
    drawing = _facets(rng, base, ridge, gain)
    drawing += [Stroke(points(ends), gain * 0.35, 0.035, 0.85) for ends in zip(base, ridge, strict=True)]
    drawing += edged_plate(ridge, gain * 1.18, 0.03)
    return [*drawing, edge(base, gain * 0.28, rng.uniform(0.035, 0.06))]


def envelope(rng: Generator) -> Drawing:
    """Calcium oxalate dihydrate: a bipyramid seen down its axis, its ridges a bright cross."""
    gain = colourless(rng)
    base = jitter(rng, stretch(_BOX, 1, rng.uniform(0.85, 1)), 0.025)
    apex = random_heading(rng) * rng.uniform(0, 0.14)
    drawing = _facets(rng, base, points([apex] * 4), gain * 0.82)
    glint_width = rng.uniform(0.06, 0.11)
    for level, width in ((0.42, glint_width + 0.06), (1.32, glint_width)):
        drawing += [Stroke(points([apex, corner * 0.93]), gain * level, width) for corner in base]
    return [*drawing, edge(base, gain * 0.25, rng.uniform(0.045, 0.075))]


def dodecahedron(rng: Generator) -> Drawing:
    """Calcium oxalate dihydrate on its side: a short prism between two pyramids."""
    gain = colourless(rng)
    half_length, half_width = rng.uniform(0.3, 0.5), rng.uniform(0.52, 0.7)
    prism = jitter(rng, stretch(_BOX, half_length, half_width), 0.015)
    near_edge = 1j * half_width * rng.uniform(-0.35, 0.35)
    shade = rng.uniform(0.5, 0.68)
    drawing = edged_plate(prism, gain * 1.16, 0.055)
    for tip, corners in ((1, prism[[0, 3]]), (-1, prism[[1, 2]])):
        for corner, level in zip(corners, (shade, shade + 0.22), strict=True):
            drawing += edged_plate(points([tip, corner, tip * half_length + near_edge]), gain * level, 0.045)
    return [*drawing, Stroke(points([-half_length, half_length]) + near_edge, gain * 0.45, 0.04, 0.8)]


def picket(rng: Generator) -> Drawing:
    """Calcium oxalate monohydrate: a long flat plate with pointed ends."""
    gain = colourless(rng)
    half_width = rng.uniform(0.14, 0.25)
    shoulders = stretch(_BOX, 1 - half_width * rng.uniform(1.1, 1.8), half_width)
    outline = jitter(rng, points([1, *shoulders[:2], -1, *shoulders[2:]]), 0.008)
    drawing = edged_plate(outline, gain, rng.uniform(0.035, 0.055))
    drawing.append(Plate(stretch(outline, 0.82, 0.4), gain * 1.2, 0.7))
    if rng.random() < 0.3:
        daughter = outline * rng.uniform(0.3, 0.45) * heading(rng.normal(0, 0.2)) + rng.uniform(-0.4, 0.4)
        drawing += edged_plate(daughter, gain, 0.025, 0.6)
    return drawing


def wedge_rosette(rng: Generator) -> Drawing:
    """Calcium phosphate: wedge-shaped prisms that meet at their points, as a star or a fan."""
    gain = colourless(rng)
    arc = 2 * np.pi if rng.random() < 0.65 else rng.uniform(3, 4.5)
    drawing: Drawing = []
    for direction in spokes(rng, round(arc * rng.uniform(1.1, 1.8)) + 1, arc):
        half_width, bevel = rng.uniform(0.13, 0.21), rng.uniform(-0.07, 0.07)
        wedge = points([0, 1 + bevel + 1j * half_width, 1 - bevel - 1j * half_width])
        wedge = wedge * direction * rng.uniform(0.65, 1)
        drawing += edged_plate(wedge, gain * rng.uniform(1, 1.25), 0.035, 0.9)
    return drawing


def layered_hexagon(rng: Generator) -> Drawing:
    """Cystine: thin hexagonal plates, stacked with their sides parallel."""
    gain = colourless(rng)
    hexagon = jitter(rng, stretch(circle(6), rng.uniform(0.92, 1.08), 1), 0.015)
    drawing = edged_plate(hexagon, gain, rng.uniform(0.035, 0.05))
    for scale in sorted(rng.uniform(0.35, 0.85, rng.integers(1, 4)), reverse=True):
        shift = random_heading(rng) * rng.uniform(0.3, 1.15) * (1 - scale)
        plate = hexagon * scale * heading(rng.normal(0, 0.03)) + shift
        drawing += [Plate(plate, gain * rng.uniform(0.8, 1.15), 0.5), edge(plate, gain * 0.4, 0.025, 0.85)]
    return drawing


def _lozenge(half_width: float, roundness: float) -> Points:
    """A rhombus at roundness 0, a lemon at 1."""
    x = np.linspace(-1, 1, 17)
    upper = points(x + 1j * half_width * (1 - np.abs(x) ** (1 + roundness)))
    return np.concatenate([upper[:-1], -upper[:-1]])


def rhombic_plate(rng: Generator) -> Drawing:
    """Uric acid: an amber rhombus or lemon, often with growth layers."""
    gain = colour_between(rng, _PALE_URIC_ACID, _DEEP_URIC_ACID)
    outline = _lozenge(rng.uniform(0.48, 0.7), max(0.0, rng.uniform(-0.4, 1.1)))
    outline = outline + outline.imag * rng.uniform(-0.15, 0.15)
    thickness = random_heading(rng) * rng.uniform(0.02, 0.1)
    drawing = edged_plate(outline + thickness, gain**1.4 * 0.7, 0.035) + edged_plate(outline, gain, 0.035)
    for scale in sorted(rng.uniform(0.3, 0.8, rng.integers(0, 3)), reverse=True):
        layer = outline * scale + random_heading(rng) * 0.05
        drawing += [Plate(layer, gain * rng.uniform(0.88, 1.15)), edge(layer, gain * 0.5, 0.025, 0.6)]
    return drawing


def petal_rosette(rng: Generator) -> Drawing:
    """Uric acid: amber plates grown through one another."""
    gain = colour_between(rng, _PALE_URIC_ACID, _DEEP_URIC_ACID)
    roundness = rng.uniform(0, 0.7)
    drawing: Drawing = []
    for count, reach in ((rng.integers(6, 10), 1.0), (rng.integers(3, 6), 0.6)):
        for direction in spokes(rng, int(count)):
            petal = (_lozenge(rng.uniform(0.35, 0.6), roundness) + 0.7) * rng.uniform(0.7, 1) * reach
            petal = petal * direction + random_heading(rng) * rng.uniform(0, 0.25)
            drawing += edged_plate(petal, gain ** rng.uniform(0.8, 1.4), 0.028, 0.7)
    return drawing


def needle_cluster(rng: Generator) -> Drawing:
    """Bilirubin: fine yellow-brown needles crossing in a sheaf or a burr, with granules at the core."""
    gain = colour_between(rng, (0.88, 0.58, 0.14), (0.68, 0.32, 0.10))
    arc = rng.uniform(0.9, np.pi)
    drawing: Drawing = []
    for direction in spokes(rng, round(8 + arc * rng.uniform(3, 6)), arc):
        needle = stretch(circle(4), rng.uniform(0.55, 1), rng.uniform(0.022, 0.04)) + rng.normal(0, 0.12)
        needle = needle * direction + random_heading(rng) * rng.uniform(0, 0.24)
        drawing.append(Plate(needle, gain * rng.uniform(0.7, 1.15), 0.9))
    for _ in range(rng.integers(3, 9)):
        granule = circle(8) * rng.uniform(0.03, 0.07) + random_heading(rng) * rng.uniform(0, 0.2)
        drawing.append(Plate(granule, gain**1.3 * 0.7, 0.8))
    return drawing
