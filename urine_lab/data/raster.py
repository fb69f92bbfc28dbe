"""A picture's numbers as its file holds them, and the way from there to 8-bit RGB."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import ExifTags, Image, ImageOps

MAX_PIXELS = 80_000_000
# A burnt-in scale bar or a patch of dead pixels covers less of a photo than this.
_OVERLAY = 0.05


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels")


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (height, width, 1 or 3)
    alpha: np.ndarray | None = None
    orientation: int = 1
    stated_white: int | None = None  # the value of full brightness, by the file's tags
    inverted: bool = False  # whether zero is white
    make: str = ""

    @property
    def deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def camera(self) -> str:
        """What photos of one camera have in common. Its size comes last, after an @."""
        height, width, channels = self.values.shape
        return f"{self.make} {self.values.dtype.name}x{channels}".strip() + f"@{width}x{height}"

    @cached_property
    def own_white(self) -> int:
        """Full brightness at the least depth of 8, 10, 12... bits that holds this photo, hot pixels aside."""
        if not self.deep:
            return 255
        top = self._brightest()
        if self.values.dtype.kind == "f" and top < 2:
            return 1
        bits = max(8, int(top).bit_length())
        # Where zero is white, a photo's values are low at any depth, so only the two usual depths are told apart.
        step = 4 if self.inverted else 2
        return 2 ** (bits + -bits % step) - 1

    def _brightest(self) -> float:
        """The highest value that a whole block of 3x3 pixels reaches."""
        values = np.nan_to_num(self.values, posinf=0) if self.values.dtype.kind == "f" else self.values
        if min(values.shape[:2]) >= 3:
            height, width = (side - side % 3 for side in values.shape[:2])
            rows = np.minimum(np.minimum(values[0:height:3], values[1:height:3]), values[2:height:3])
            values = np.minimum(np.minimum(rows[:, 0:width:3], rows[:, 1:width:3]), rows[:, 2:width:3])
        full = values == 2**16 - 1
        return max(0, float(values.max(initial=0, where=~full) if full.mean() < _OVERLAY else values.max()))

    def picture(self, white: int) -> Image.Image:
        values = self.values
        if self.deep or white != 255:
            values = np.rint(np.nan_to_num(values * (255 / white)).clip(0, 255)).astype(np.uint8)
        values = 255 - values if self.inverted else values
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        # Some cameras fill a fourth channel with zeros.
        if self.alpha is not None and (opaque := self.alpha.max()) > 0:
            alpha = self.alpha if self.alpha.dtype == np.uint8 else np.rint(self.alpha * (255 / float(opaque)))
            image.putalpha(Image.fromarray(alpha.astype(np.uint8)))
        if self.orientation != 1:
            image.getexif()[ExifTags.Base.Orientation] = self.orientation
        return upright_rgb(image)


def upright_rgb(image: Image.Image) -> Image.Image:
    """Of an 8-bit image."""
    if image.mode == "RGB" and ExifTags.Base.Orientation not in image.getexif():
        image.load()
        return image
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
