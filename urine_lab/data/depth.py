"""Which value is white in a photo of more than 8 bits. Cameras store 10 to 14 bits in 16, and seldom say so."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from urine_lab.core.errors import counted, some
from urine_lab.core.options import option
from urine_lab.data.notes import Note
from urine_lab.data.raster import Raster

# A camera's depth holds this share of its photos, so that one odd file cannot darken the others.
HELD = 0.9
# With more sizes than this, the images are crops, and their size tells nothing of the camera.
MOST_CAMERAS = 8
# From one usual depth to the next, white grows about four times.
ONE_STEP = 5


class Exposure(NamedTuple):
    """What a deep photo shows of its camera."""

    camera: str
    own_white: int
    stated_white: int | None

    @classmethod
    def of(cls, raster: Raster) -> Self:
        return cls(raster.camera, raster.own_white, raster.stated_white)


@dataclass(frozen=True)
class Depths:
    cameras: Mapping[str, int] = field(default_factory=dict)  # the white of each
    trained: Mapping[str, int] = field(default_factory=dict)  # the same, for the photos that a model was trained on
    bits: int | None = None  # as the user gave it
    photo_by_photo: bool = False

    @classmethod
    def of(cls, exposures: Sequence[Exposure], bits: int | None = None) -> Self:
        sizes = Counter(exposure.camera for exposure in exposures)
        whites = defaultdict(list)
        for exposure in exposures:
            apart = len(sizes) <= MOST_CAMERAS and sizes[exposure.camera] > 1
            camera = exposure.camera if apart else _of_any_size(exposure.camera)
            whites[camera].append(cls(bits=bits).white_of(exposure))
        return cls({camera: int(np.quantile(own, HELD, method="higher")) for camera, own in whites.items()}, bits=bits)

    def white_of(self, photo: Raster | Exposure) -> int:
        if isinstance(photo, Raster) and not photo.deep:
            return photo.stated_white or 255
        own = photo.own_white
        if self.bits and own > 1:
            return 2**self.bits - 1
        if self.photo_by_photo:
            return own
        # A tag that the pixels overflow is wrong.
        if photo.stated_white and own <= 2 * photo.stated_white + 1:
            return photo.stated_white
        white = max(own, _look_up(self.cameras, photo.camera)) if own > 1 else own
        # A dim specimen is likelier than another camera with the same sensor and two bits fewer.
        known = _look_up(self.trained, photo.camera)
        return known if white < known < ONE_STEP * white else white

    def notes(self, exposures: Mapping[str, Exposure]) -> list[Note]:
        whites = {name: self.white_of(exposure) for name, exposure in exposures.items()}
        read_as = sorted(
            {"fractions of 1" if white == 1 else f"{white.bit_length()} bits" for white in whites.values()}
        )
        notes = [Note(f"Read the photos that have over 8 bits as {some(read_as)}.")] if whites else []
        if dark := [name for name, white in whites.items() if white > ONE_STEP * exposures[name].own_white]:
            text = (
                f"At that depth, {counted(len(dark), 'photo')} came out nearly black: {some(dark, 3)}. If their camera "
                f"has fewer bits, process them separately from the other photos, or give {option('bit_depth')}."
            )
            notes.append(Note(text, "depth", dark))
        return notes


def _of_any_size(camera: str) -> str:
    return camera.rpartition("@")[0]


def _look_up(whites: Mapping[str, int], camera: str) -> int:
    return whites.get(camera) or whites.get(_of_any_size(camera), 0)
