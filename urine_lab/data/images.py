"""Decoding image files to upright 8-bit RGB."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from urine_lab.core.storage import digest
from urine_lab.data.depth import Depths
from urine_lab.data.raster import Raster, check_pixels, upright_rgb

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH_AT = 24


class Header(NamedTuple):
    fields: int = 1  # each page of a TIFF file is one
    pixel_size: float | None = None
    deep: bool = False  # whether it has over 8 bits


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def _kind(path: Path) -> str:
    """By content, since microscopes save TIFF under any suffix."""
    with path.open("rb") as file:
        start = file.read(_PNG_DEPTH_AT + 1)
    if start.startswith(_TIFF):
        return "tiff"
    return "deep png" if start.startswith(b"\x89PNG") and start[_PNG_DEPTH_AT:] == b"\x10" else "other"


def read_header(path: Path) -> Header:
    if (kind := _kind(path)) != "tiff":
        return Header(deep=kind == "deep png")
    from urine_lab.data.tiff import open_tiff  # a command on JPEG files need not wait for the import

    with open_tiff(path) as tiff:
        return Header(len(tiff.fields), tiff.pixel_size, np.max(tiff.fields[0][0].bitspersample) > 8)


def load(path: Path, field: int | None = None) -> Raster | Image.Image:
    """A file's picture, before it is scaled and turned. Without `field`, the file must hold one only."""
    if (kind := _kind(path)) == "tiff":
        from urine_lab.data.tiff import open_tiff

        with open_tiff(path) as tiff:
            if field is None and len(tiff.fields) > 1:
                raise ValueError(f"a stack of {len(tiff.fields)} pages; save each page as a file of its own")
            if raster := tiff.raster(field or 0):
                return raster
    with Image.open(path) as file:
        file.seek(field or 0)
        check_pixels(*file.size)
        # The further frames of a phone's JPEG are previews.
        if file.format not in ("TIFF", "MPO") and getattr(file, "is_animated", False):
            raise ValueError("an animation; save each frame as a file of its own")
        if kind != "deep png":
            file.load()
            return file.copy() if kind == "tiff" else file
        import imagecodecs  # Pillow keeps only the high byte of colours, which leaves a 12-bit photo nearly black

        try:
            values = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        except imagecodecs.PngError as error:
            raise ValueError(f"a damaged PNG file: {error}") from error
        values, alpha = (values, None) if values.shape[2] % 2 else (values[..., :-1], values[..., -1])
        return Raster(values, alpha, orientation_of(file))


def orientation_of(loaded: Raster | Image.Image) -> int:
    return loaded.orientation if isinstance(loaded, Raster) else loaded.getexif().get(ExifTags.Base.Orientation, 1)


def as_picture(loaded: Raster | Image.Image, depths: Depths | None = None) -> Image.Image:
    if isinstance(loaded, Image.Image):
        if not loaded.mode.startswith(("I", "F")):
            return upright_rgb(loaded)
        loaded = Raster(np.atleast_3d(np.asarray(loaded)), orientation=orientation_of(loaded))
    return loaded.picture((depths or Depths()).white_of(loaded))


def decode(path: Path, depths: Depths | None = None, field: int | None = None) -> Image.Image:
    """The upright 8-bit RGB picture in a file. Without `depths`, its bit depth is judged from the file alone."""
    return as_picture(load(path, field), depths)


def why_unreadable(error: Exception) -> str:
    return "not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error)


def pixel_digest(loaded: Raster | Image.Image) -> str:
    """The same for a picture in any file format, and whatever other photos it comes with."""
    image = as_picture(loaded, Depths(photo_by_photo=True))
    return digest(hashlib.sha256(image.tobytes()).hexdigest(), image.size)
