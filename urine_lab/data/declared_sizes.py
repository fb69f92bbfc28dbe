"""Label files that state another size than their photo has. The decoded photo is the truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from urine_lab.core.errors import counted, some
from urine_lab.data.notes import Note
from urine_lab.data.table import CORNERS

# The EXIF orientations that swap the axes, and whether each then mirrors x and y.
_MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def reconcile_sizes(
    root: Path,
    declared: dict[str, tuple[float, float]],
    images: pd.DataFrame,
    objects: pd.DataFrame,
    notes: list[Note],
    faults: list[Note],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The images and objects that can be used."""
    objects = objects.astype(dict.fromkeys(CORNERS, float) | {"image": str, "label": str})
    turned: list[str] = []
    kept: list[tuple[str, str]] = []
    unusable: list[tuple[str, str]] = []
    sizes = dict(zip(images.index, images[["width", "height"]].itertuples(index=False, name=None), strict=True))
    for name, stated in declared.items():
        size = sizes.get(name, stated)
        if stated == size or not (stated[0] > 0 and stated[1] > 0):
            continue
        own = objects["image"] == name
        corners = objects.loc[own, CORNERS].to_numpy().reshape(-1, 2, 2)
        mirrors = _MIRRORS.get(images["orientation"][name])
        if mirrors and stated == size[::-1]:
            swapped = corners[..., ::-1]
            objects.loc[own, CORNERS] = np.where(mirrors, np.array(size) - swapped, swapped).reshape(-1, 4)
            turned.append(name)
        else:
            # With the same proportions, the photo may have been resized after labelling.
            resized = abs(stated[0] / stated[1] * size[1] - size[0]) <= 1
            fits = not resized and (corners <= np.array(size) + 1).all()
            (kept if fits else unusable).append(
                (name, f"{name} is {size[0]}x{size[1]}, not {stated[0]:g}x{stated[1]:g}")
            )

    if turned:
        text = f"Turned the boxes of {counted(len(turned), 'photo')}, drawn without EXIF rotation: {some(turned)}."
        notes.append(Note(text, "size", turned))
    for conflicts, outcome in ((kept, "Check the boxes of"), (unusable, "Left out, as their boxes may not fit,")):
        if conflicts:
            details = some((text for _, text in conflicts), 3)
            text = f"{outcome} {counted(len(conflicts), 'photo')} whose label file states another size: {details}."
            notes.append(Note(text, "size", dict(conflicts)))
    if unusable and len(unusable) == len(images):
        faults.append(Note(f"{root}: {notes.pop()} Use the photos that were labelled, or correct the sizes.", "size"))
    dropped = [name for name, _ in unusable]
    return images.drop(index=dropped, columns="orientation"), objects[~objects["image"].isin(dropped)]
