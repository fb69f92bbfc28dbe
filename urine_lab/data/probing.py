"""Decoding a data set's images once, to learn their content, size and depth."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from urine_lab.core.code import code_of
from urine_lab.core.storage import cached, digest, file_digest
from urine_lab.data.depth import Depths, Exposure
from urine_lab.data.images import UNREADABLE, load, orientation_of, pixel_digest, read_header, why_unreadable
from urine_lab.data.notes import Note
from urine_lab.data.raster import Raster

_COLUMNS = {"digest": str, "width": int, "height": int, "orientation": int, "pixel_size": float}


class Probed(NamedTuple):
    # `digest` names the picture, and `pixels_key` its pixels at the camera's depth. `pixel_size` is the file's own.
    images: pd.DataFrame
    depths: Depths
    unreadable: dict[str, str]  # with the cause
    notes: list[Note]


def probe(
    root: Path, names: Sequence[str], cache: Path, bit_depth: int | None, adapt: Callable[[Depths], Depths]
) -> Probed:
    def write(scratch: Path) -> None:
        with ThreadPoolExecutor() as threads:
            scratch.write_text(json.dumps(list(threads.map(_look, (root / name for name in names)))))

    key = digest(code_of(__name__), [file_digest(root / name) for name in names])
    looked = cached(cache / "images" / f"{key}.json", write, lambda path: json.loads(path.read_text()))
    unreadable = {name: found for name, found in zip(names, looked, strict=True) if isinstance(found, str)}
    sound = {name: found for name, found in zip(names, looked, strict=True) if name not in unreadable}
    images = pd.DataFrame(list(sound.values()), pd.Index(list(sound), dtype=str), list(_COLUMNS)).astype(_COLUMNS)

    exposures = {name: Exposure(*found["exposure"]) for name, found in sound.items() if found["exposure"]}
    depths = adapt(Depths.of(list(exposures.values()), bit_depth))
    rescaled = {name: white for name, own in exposures.items() if (white := depths.white_of(own)) != own.own_white}
    keys = [
        digest(found["digest"], rescaled[name]) if name in rescaled else found["digest"]
        for name, found in sound.items()
    ]
    return Probed(images.assign(pixels_key=keys), depths, unreadable, depths.notes(exposures))


def _look(path: Path) -> dict[str, Any] | str:
    try:
        loaded = load(path)
        orientation = orientation_of(loaded)
        size = loaded.values.shape[1::-1] if isinstance(loaded, Raster) else loaded.size
        width, height = size[::-1] if orientation in (5, 6, 7, 8) else size
        return {
            "digest": pixel_digest(loaded),
            "width": width,
            "height": height,
            "orientation": orientation,
            "pixel_size": read_header(path).pixel_size,
            "exposure": Exposure.of(loaded) if isinstance(loaded, Raster) and loaded.deep else None,
        }
    except UNREADABLE as error:
        return why_unreadable(error)
