"""TIFF as microscopes, ImageJ and OME write it."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from urine_lab.data.raster import Raster, check_pixels
from urine_lab.data.units import PLAUSIBLE_PIXEL_SIZES, micrometres_in

logging.getLogger("tifffile").setLevel(logging.CRITICAL)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_READ_HERE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)


@contextmanager
def open_tiff(path: Path) -> Iterator["Tiff"]:
    try:
        with tifffile.TiffFile(path) as file:
            yield Tiff(file)
    except (OSError, ValueError, MemoryError):
        raise
    except Exception as error:  # each codec raises its own, and damaged tags raise anything
        raise ValueError(f"a damaged TIFF file: {error}") from error


class Tiff:
    def __init__(self, file: tifffile.TiffFile) -> None:
        self._file = file
        self._imagej = file.imagej_metadata or {}
        ome = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels") if file.ome_metadata else None
        self._ome = ElementTree.Element("Pixels") if ome is None else ome
        self.fields = self._find_fields()  # the pages of each: one, or one for each colour

    def _find_fields(self) -> list[list[Any]]:
        for series in self._file.series:
            sizes = dict(zip(series.axes, series.shape, strict=True))
            if planes := [axis for axis in "ZT" if sizes.get(axis, 1) > 1]:
                raise ValueError(
                    f"a stack of {sizes[planes[0]]} slices or time points, which may show one field many times; save "
                    "each field as a file of its own"
                )
        pages = [page.aspage() for page in self._file.pages]
        if not pages:
            raise ValueError("a TIFF file without pages")
        # A page under half as wide as the largest is its preview.
        widest = max(page.imagewidth for page in pages)
        pages = [
            page for page in pages if not (page.is_reduced or page.is_mask) and page.imagewidth > widest / 2
        ] or pages
        first = self._file.series[0]
        channels = dict(zip(first.axes, first.shape, strict=True)).get("C", 1)
        if channels == 1 or pages[0].samplesperpixel == channels:
            return [[page] for page in pages]
        order = self._order_of_colours() if channels == 3 else None
        if order is None or len(pages) % 3 or pages[0].samplesperpixel > 1:
            raise ValueError(f"its {channels} channels are not red, green and blue; save it as an RGB or grey image")
        return [[pages[start + at] for at in order] for start in range(0, len(pages), 3)]

    def _order_of_colours(self) -> list[int] | None:
        """The red, green and blue channels, by the colours in which the file shows them."""
        colours = [tuple(table[:, -1] > 0) for table in self._imagej.get("LUTs", [])]
        for channel in self._ome.iterfind("{*}Channel[@Color]"):
            colours.append(tuple(int(channel.attrib["Color"]) >> shift & 255 > 0 for shift in (24, 16, 8)))
        if all(all(colour) for colour in colours):
            return [0, 1, 2]
        primaries = [tuple(row) for row in np.eye(3, dtype=bool)]
        return [colours.index(colour) for colour in primaries] if sorted(colours) == sorted(primaries) else None

    def raster(self, field: int) -> Raster | None:
        """None for a colour space such as CMYK."""
        page = (pages := self.fields[field])[0]
        check_pixels(page.imagewidth, page.imagelength)
        as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
        if page.photometric not in (*_READ_HERE, PHOTOMETRIC.PALETTE) and not as_rgb:
            return None
        values, alpha = np.concatenate(list(map(_samples_last, pages)), axis=2), None
        if page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
            values, alpha = values[..., :-1], values[..., -1]
        elif page.photometric == PHOTOMETRIC.RGB:
            values = values[..., :3]
        if values.shape[2] not in (1, 3) or values.dtype.kind not in "buif":
            raise ValueError(f"its {values.shape[2]} channels are not red, green and blue; save it as RGB or grey")

        if values.dtype.kind == "i" and np.mean(values < -np.iinfo(values.dtype).max // 100) > 0.001:
            raise ValueError("its values are signed and go far below zero; save it as unsigned")

        white = self._stated_white(page)
        if page.photometric == PHOTOMETRIC.PALETTE and len(pages) == 1:
            colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            values, white = colours.T.astype(np.uint8)[values[..., 0].astype(int)], None
        return Raster(
            values.astype(np.uint8) if values.dtype == bool else values,
            alpha,
            orientation=int(page.tags.valueof("Orientation", 1)),
            stated_white=white,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            make=" ".join(str(page.tags.valueof(tag, "")) for tag in ("Make", "Model")).strip(),
        )

    def _stated_white(self, page: Any) -> int | None:
        bits = int(np.max(page.bitspersample))
        if bits % 8:
            return 2**bits - 1
        if page.dtype.kind == "f" or bits == 8:
            return None
        summary = (self._file.micromanager_metadata or {}).get("Summary", {})
        if stated := int(self._ome.get("SignificantBits") or summary.get("BitDepth") or 0):
            return 2**stated - 1
        # Some writers put the photo's own highest value here, which says nothing of the camera.
        highest = int(np.max(page.tags.valueof("MaxSampleValue") or page.tags.valueof("SMaxSampleValue") or 0))
        return highest if highest >= 255 and not highest & (highest + 1) else None

    @property
    def pixel_size(self) -> float | None:
        """In micrometres. A plain resolution tag is for printing, and says nothing of the specimen."""
        if "PhysicalSizeX" in self._ome.attrib:
            unit = self._ome.get("PhysicalSizeXUnit", "µm")
            size = float(self._ome.attrib["PhysicalSizeX"])
            height = float(self._ome.get("PhysicalSizeY", size))
        else:
            unit = str(self._imagej.get("unit", "")).replace("\\u00B5", "µ")
            resolutions = (self.fields[0][0].tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY")
            size, height = (length / pixels if pixels else math.nan for pixels, length in resolutions)
        if not math.isclose(size, height, rel_tol=0.02):
            return None  # one size cannot describe oblong pixels
        size *= micrometres_in(unit) or math.nan
        return round(size, 6) if PLAUSIBLE_PIXEL_SIZES[0] <= size <= PLAUSIBLE_PIXEL_SIZES[1] else None


def _samples_last(page: Any) -> np.ndarray:
    planes, depth, height, width, samples = page.shaped
    if depth > 1:
        raise ValueError(f"a volume of {depth} slices; save each field as a file of its own")
    values = page.asarray(maxworkers=1).reshape(planes, height, width, samples)
    return np.moveaxis(values, 0, 2).reshape(height, width, -1)
