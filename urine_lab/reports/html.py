"""What every page is made of. Pages are self-contained, and users' text is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from urine_lab.data.crops import cut_window, windows_around

THUMBNAIL, OVERLAY = 112, 900


class Mark(NamedTuple):
    corners: Sequence[float]
    colour: str
    text: str
    below: bool = False  # where the text goes


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(values)


def readable(table: pd.DataFrame, digits: int = 3) -> pd.DataFrame:
    """Cells as text for people."""

    def spell(value: object) -> str:
        if isinstance(value, float):
            return "n/a" if np.isnan(value) else f"{value:.{digits}f}"
        return str(value)

    return table.astype(object).map(spell)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg(picture: Image.Image) -> str:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88, subsampling=0)
    return data_uri(content.getvalue(), "jpeg")


def thumbnail(photo: Image.Image, box: Sequence[float] | None, margin: float | None = None) -> str:
    """Of the whole picture, if there is no box."""
    (window,) = windows_around(np.array([box or (0, 0, *photo.size)]), np.array(photo.size), margin if box else None)
    return _jpeg(Image.fromarray(np.moveaxis(cut_window(photo, window, THUMBNAIL), 0, 2)))


def overlay(photo: Image.Image, marks: Iterable[Mark]) -> str:
    scale = OVERLAY / max(photo.size)
    picture = photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))))
    pen = ImageDraw.Draw(picture)
    for mark in marks:
        left, top, right, bottom = (corner * scale for corner in mark.corners)
        pen.rectangle((left, top, right, bottom), outline=mark.colour, width=2)
        pen.text((left, bottom if mark.below else top - 15), mark.text[-16:], mark.colour, font_size=13)
    return _jpeg(picture)
