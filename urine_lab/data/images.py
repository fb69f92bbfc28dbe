"""Finding, decoding and checking image files."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageOps

from urine_lab.data.notes import Note
from urine_lab.errors import some
from urine_lab.storage import cached, digest, file_digest

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_OTHER_SUFFIXES = {".avif", ".czi", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".lif", ".nd2", ".svs"}
MAX_PIXELS = 80_000_000
DECODING_VERSION = 2
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def list_files(root: Path) -> list[str]:
    """Paths below `root`, without the hidden files that systems and editors leave."""

    def walk() -> Iterator[str]:
        for folder, folders, files in os.walk(root, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            prefix = Path(folder).relative_to(root)
            for name in files:
                if not name.startswith((".", "~$")) and name.lower() not in ("thumbs.db", "desktop.ini"):
                    yield (prefix / name).as_posix()

    return sorted(walk())


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def other_formats(files: Sequence[str]) -> list[Note]:
    names = [name for name in files if os.path.splitext(name)[1].lower() in _OTHER_SUFFIXES]
    text = f"Left out {len(names)} pictures in formats that are not read: {some(names, 3)}. Save them as PNG or TIFF."
    return [Note(text, "unreadable")] if names else []


def decode(path: Path) -> Image.Image:
    """The upright 8-bit RGB picture in a file."""
    with Image.open(path) as file:
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(f"{file.width}x{file.height} is past the limit of {MAX_PIXELS:,} pixels")
        if file.mode == "RGB" and "RGB;16" in str(file.tile[:1]):
            import imagecodecs  # Pillow keeps only the high byte, which leaves a 12-bit photo nearly black

            image = Image.fromarray(_eight_bits(imagecodecs.imread(path)))
            image.getexif().update({ExifTags.Base.Orientation: file.getexif().get(ExifTags.Base.Orientation, 1)})
            return upright_rgb(image)
        return upright_rgb(file)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Cameras store 10 to 14 bits in 16, so the brightest pixel sets the depth."""
    bits = max(8, int(values.max()).bit_length())
    white = 1 if values.dtype.kind == "f" and values.max() <= 1 else 2 ** (bits + bits % 2) - 1
    return np.rint(values.clip(0).astype(np.float64) * 255 / white).astype(np.uint8)


def upright_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB" and ExifTags.Base.Orientation not in image.getexif():
        image.load()
        return image
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))  # Pillow would clip at 255
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def why_unreadable(error: Exception) -> str:
    return "not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error)


def pixel_digest(image: Image.Image) -> str:
    return digest(hashlib.sha256(image.tobytes()).hexdigest(), image.size)


def probe(root: Path, names: Sequence[str], cache: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    """Each image's `digest` (of its pixels), `width` and `height`; and why the others do not decode."""

    def look(name: str) -> tuple[str, int, int] | str:
        try:
            image = decode(root / name)
        except UNREADABLE as error:
            return why_unreadable(error)
        return pixel_digest(image), *image.size

    def write(scratch: Path) -> None:
        with ThreadPoolExecutor() as threads:
            scratch.write_text(json.dumps(list(threads.map(look, names))))

    key = digest(DECODING_VERSION, MAX_PIXELS, [file_digest(root / name) for name in names])
    looked = cached(cache / "images" / f"{key}.json", write, lambda path: json.loads(path.read_text()))
    broken = {name: found for name, found in zip(names, looked, strict=True) if isinstance(found, str)}
    sound = {name: found for name, found in zip(names, looked, strict=True) if name not in broken}
    return pd.DataFrame(list(sound.values()), list(sound), ["digest", "width", "height"]), broken
