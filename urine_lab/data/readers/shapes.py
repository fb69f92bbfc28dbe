"""The upright box around whatever a labelling tool lets a person draw."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

Box = tuple[float, float, float, float]


class Shape(NamedTuple):
    label: str
    box: Box
    ignored: bool = False
    point: bool = False


def number(value: Any) -> float:
    """Raises ValueError or TypeError for anything but a finite number, which may have a decimal comma."""
    if value is None or not math.isfinite(
        parsed := float(value.replace(",", ".") if isinstance(value, str) else value)
    ):
        raise ValueError("a number is missing" if value is None else f"a number is {value}")
    return parsed


def extent(xs: Iterable[Any], ys: Iterable[Any]) -> Box:
    points = list(zip(map(number, xs), map(number, ys), strict=True))
    if not points:
        raise ValueError("a shape has no points")
    across, down = zip(*points, strict=True)
    return min(across), min(down), max(across), max(down)


def sized(left: Any, top: Any, width: Any, height: Any) -> Box:
    return extent([left, number(left) + number(width)], [top, number(top) + number(height)])


def around(x: Any, y: Any, reach_x: float, reach_y: float) -> Box:
    return number(x) - reach_x, number(y) - reach_y, number(x) + reach_x, number(y) + reach_y


def rotated(box: Box, degrees: float) -> Box:
    """Of a box that is turned about its centre."""
    if not degrees % 180:
        return box
    left, top, right, bottom = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = right - left, bottom - top
    reach = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    left, top, right, bottom = (round(side, 6) for side in around((left + right) / 2, (top + bottom) / 2, *reach))
    return left, top, right, bottom


def ellipse(x: Any, y: Any, radius_x: Any, radius_y: Any, degrees: float = 0) -> Box:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    first, second = number(radius_x), number(radius_y)
    return around(x, y, math.hypot(first * cos, second * sin), math.hypot(first * sin, second * cos))
