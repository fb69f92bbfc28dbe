"""Crystals with curved outlines: spheres, ovals and dumbbells."""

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
    points,
    random_heading,
    spokes,
    stretch,
    wobble,
)

_SHADING_STEPS = 7


def _dome(rng: Generator, outline: Points, gain: Gain) -> Drawing:
    """A convex body acts as a lens: dark at the rim, bright a little off centre."""
    centre = outline.mean()
    focus = centre + (outline[rng.integers(len(outline))] - centre) * rng.uniform(0, 0.3)
    drawing: Drawing = []
    for depth in np.linspace(0, 1, _SHADING_STEPS):
        contour = focus + (outline - focus) * (1 - 0.7 * depth**1.5)
        drawing.append(Plate(contour, gain * (0.55 + 0.62 * depth**0.7)))
    return [*drawing, edge(outline, gain * 0.3, 0.04, 0.9)]


def oval(rng: Generator) -> Drawing:
    """Calcium oxalate monohydrate: a clear ovoid, often with a central dimple."""
    gain = colourless(rng)
    outline = stretch(wobble(rng, circle(), 0.025), 1, rng.uniform(0.5, 0.72))
    drawing = _dome(rng, outline, gain)
    if rng.random() < 0.7:
        dimple = stretch(outline, rng.uniform(0.3, 0.5), rng.uniform(0.15, 0.35))
        drawing += [Plate(dimple, gain * 0.85, 0.6), edge(dimple, gain * 0.55, 0.05, 0.55)]
    return drawing


def dumbbell(rng: Generator) -> Drawing:
    """Calcium oxalate monohydrate: one clear, smooth body with a waist."""
    gain = colourless(rng)
    x = np.cos(np.linspace(0, np.pi, 33))
    waist, bulge = rng.uniform(0.2, 0.3), rng.uniform(0.45, 0.7)
    lopsidedness = 1 + rng.uniform(-0.1, 0.1) * x
    half_width = np.sqrt(1 - x**2) * (waist + bulge * np.sin(np.pi * x / 2) ** 2) * lopsidedness
    upper = points(x + 1j * half_width)
    outline = np.concatenate([upper, upper[-2:0:-1].conj()])
    drawing = edged_plate(outline, gain * 0.88, rng.uniform(0.05, 0.075))
    drawing.append(Plate(stretch(outline, 0.88, 0.68), gain * 1.08, 0.8))
    for end in (-0.62, 0.62):
        drawing.append(Plate(stretch(circle(16), 0.17, 0.35 * bulge) + end, gain * 1.25, 0.6))
    return drawing


def _carbonate_colour(rng: Generator) -> Gain:
    return colour_between(rng, (0.98, 0.97, 0.90), (0.95, 0.86, 0.64))


def _striated_ball(rng: Generator, centre: complex, radius: float, gain: Gain) -> Drawing:
    outline = wobble(rng, circle(), 0.025) * radius
    drawing = _dome(rng, outline + centre, gain)
    for direction in spokes(rng, round(radius * rng.uniform(20, 30))):
        fibre = points([rng.uniform(0.1, 0.4), 0.95]) * direction * radius + centre
        drawing.append(Stroke(fibre, gain * 0.35, 0.03, rng.uniform(0.4, 0.8)))
    if rng.random() < 0.5:
        drawing.append(edge(outline * rng.uniform(0.45, 0.7) + centre, gain * 0.45, 0.03, 0.5))
    return [*drawing, Plate(outline * rng.uniform(0.07, 0.14) + centre, gain * 0.4, 0.8)]


def striated_sphere(rng: Generator) -> Drawing:
    """Calcium carbonate: a pale spherulite of radial fibres."""
    return _striated_ball(rng, 0, 1, _carbonate_colour(rng))


def striated_twin(rng: Generator) -> Drawing:
    """Calcium carbonate's dumbbell: two spherulites grown together, with a seam between them."""
    gain = _carbonate_colour(rng)
    offset = rng.uniform(0.42, 0.52)
    return _striated_ball(rng, -offset, rng.uniform(0.5, 0.6), gain) + _striated_ball(rng, offset, 0.6, gain)


def _urate_colour(rng: Generator) -> Gain:
    return colour_between(rng, (0.80, 0.60, 0.26), (0.56, 0.36, 0.16))


def thorn_apple(rng: Generator) -> Drawing:
    """Ammonium urate: a brown ball with irregular, bent thorns."""
    gain = _urate_colour(rng)
    radius = rng.uniform(0.48, 0.6)
    drawing: Drawing = []
    for direction in spokes(rng, int(rng.integers(5, 11))):
        half_width, length, bend = rng.uniform(0.08, 0.14), rng.uniform(0.3, 0.55), rng.normal(0, 0.12)
        spine = points([radius * 0.8, radius + length / 2, (radius + length) * heading(bend)])
        taper = 1j * half_width * np.array([1, 0.45, 0])
        thorn = np.concatenate([spine + taper, (spine - taper)[1::-1]])
        drawing += edged_plate(thorn * direction, gain * 0.8, 0.022)
    return drawing + _dome(rng, wobble(rng, circle(), 0.05) * radius, gain)


def smooth_spheres(rng: Generator) -> Drawing:
    """Ammonium urate without thorns: a brown ball, often with smaller ones budding from it."""
    gain = _urate_colour(rng)
    outline = wobble(rng, circle(), 0.03)
    drawing = _dome(rng, outline, gain)
    drawing.append(edge(outline * rng.uniform(0.5, 0.75), gain * 0.55, 0.03, rng.uniform(0, 0.5)))
    direction = random_heading(rng)
    for _ in range(rng.integers(0, 3)):
        radius = rng.uniform(0.45, 0.8)
        bud = wobble(rng, circle(), 0.03) * radius + direction * (0.75 + radius * 0.8)
        drawing += _dome(rng, bud, gain * rng.uniform(0.9, 1.1))
        direction *= heading(rng.uniform(1.1, 2))
    return drawing
