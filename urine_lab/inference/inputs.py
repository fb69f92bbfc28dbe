"""The photos to predict, and what is known of each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urine_lab.data.groups import captured
from urine_lab.data.images import is_image, list_files, other_formats
from urine_lab.data.metadata import one_spelling, read_metadata, specimen_names
from urine_lab.data.notes import Note
from urine_lab.errors import UserError, some


def list_photos(paths: Sequence[Path]) -> tuple[pd.Series, list[Note]]:
    """Each photo's path, by its path below the folder that holds all that was given; and what was passed over."""
    found: list[Path] = []
    notes = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
        files = list_files(path) if path.is_dir() else []
        found += [path / name for name in files if is_image(name)] if path.is_dir() else [path]
        notes += other_formats(files)
    if not found:
        raise UserError(f"Found no images (JPEG, PNG, BMP, TIFF or WebP) in {some(paths)}.")
    top = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])
    return pd.Series(
        {Path(os.path.relpath(path, top)).as_posix(): Path(os.path.abspath(path)) for path in found}
    ), notes


def describe_photos(
    paths: pd.Series, metadata: Path | None, group_pattern: str | None, pixel_size: float | None
) -> pd.DataFrame:
    """The `path`, `specimen` and `pixel_size` of each photo. Without a sheet or a pattern, a folder is a specimen."""
    photos = pd.DataFrame({"path": paths, "pixel_size": pixel_size}).astype({"pixel_size": float})
    if metadata:
        # By whole paths, so that a lab's sheet also serves for one of its folders.
        whole = {path.as_posix().lstrip("/"): name for name, path in paths.items()}
        sheet = read_metadata(metadata, list(whole), only_these=True).rename(index=whole)
        if len(lacking := photos.index.difference(sheet.index)):
            raise UserError(f"{metadata} has no row for {some(lacking)}. Add a row for every image.")
        photos["pixel_size"] = sheet["pixel_size"].reindex(photos.index).fillna(photos["pixel_size"])
        names = specimen_names(sheet).reindex(photos.index)
    elif group_pattern:
        names = pd.Series({name: _captured(group_pattern, name) for name in photos.index})
    else:
        names = pd.Series({name: os.path.dirname(name) or path.parent.name for name, path in paths.items()})
    return photos.assign(specimen=one_spelling(names))


def _captured(pattern: str, name: str) -> str:
    try:
        found = captured(pattern, name)
    except re.error as error:
        raise UserError(f"--group-pattern '{pattern}' is not a regular expression: {error}.") from error
    if found is None:
        raise UserError(f"--group-pattern '{pattern}' finds nothing in the name of {name}. Correct the pattern.")
    return found
