"""The photos to predict, and what is known of each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urine_lab.data.groups import identifier, read_metadata
from urine_lab.data.images import is_image, list_files
from urine_lab.errors import UserError, some


def list_photos(paths: Sequence[Path]) -> pd.Series:
    """Each photo's path, under its name: the path below the folder that holds all that was given."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
        found += [path / name for name in list_files(path) if is_image(name)] if path.is_dir() else [path]
    if not found:
        raise UserError(f"Found no images (JPEG, PNG, BMP, TIFF or WebP) in {some(paths)}.")
    top = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])
    return pd.Series({Path(os.path.relpath(path, top)).as_posix(): Path(os.path.abspath(path)) for path in found})


def describe_photos(
    paths: pd.Series, metadata: Path | None, group_pattern: str | None, pixel_size: float | None
) -> pd.DataFrame:
    """The `path`, `specimen` and `pixel_size` of each photo. Without a sheet or a pattern, a folder is a specimen."""
    photos = pd.DataFrame({"path": paths, "pixel_size": pixel_size}).astype({"pixel_size": float})
    if metadata:
        sheet = read_metadata(metadata, list(photos.index))
        if len(lacking := photos.index.difference(sheet.index)):
            raise UserError(f"{metadata} has no row for {some(lacking)}. Add a row for every image.")
        photos["pixel_size"] = sheet["pixel_size"].reindex(photos.index).fillna(photos["pixel_size"])
        names = specimen_names(sheet).reindex(photos.index)
    elif group_pattern:
        names = pd.Series({name: _captured(group_pattern, name) for name in photos.index})
    else:
        names = pd.Series({name: os.path.dirname(name) or path.parent.name for name, path in paths.items()})
    return photos.assign(specimen=names.groupby(names.map(identifier)).transform("first"))


def specimen_names(sheet: pd.DataFrame) -> pd.Series:
    """With the patient's id in front where specimens are numbered within patients."""
    patient, specimen = sheet["patient_as_written"], sheet["specimen_as_written"]
    if sheet.groupby("specimen")["patient"].nunique().max() > 1:
        return (patient + " " + specimen).str.strip()
    return specimen.where(specimen != "", patient)


def _captured(pattern: str, name: str) -> str:
    try:
        match = re.search(pattern, os.path.basename(name), re.IGNORECASE)
    except re.error as error:
        raise UserError(f"--group-pattern '{pattern}' is not a regular expression: {error}.") from error
    if not match:
        raise UserError(f"--group-pattern '{pattern}' finds nothing in the name of {name}. Correct the pattern.")
    return "_".join(match.groups("")) or match[0]
