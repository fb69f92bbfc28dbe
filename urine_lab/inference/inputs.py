"""The photos to predict, and what is known of each."""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import joblib
import pandas as pd
from PIL import Image

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.depth import Depths, Exposure
from urine_lab.data.groups import captured
from urine_lab.data.ids import one_spelling
from urine_lab.data.images import UNREADABLE, Header, as_picture, is_image, load, read_header, why_unreadable
from urine_lab.data.listing import list_folder
from urine_lab.data.metadata import (
    IDS,
    open_metadata,
    placeholders,
    read_facts,
    specimen_names,
    tie_to_images,
    unused_ids,
)
from urine_lab.data.notes import Note, refuse
from urine_lab.data.pixel_sizes import settle_pixel_sizes
from urine_lab.data.raster import Raster
from urine_lab.data.readers.strays import mask_images, summarise
from urine_lab.data.sheets import Columns

# Of the photos that have over 8 bits, this many are decoded beforehand, to learn their cameras' depths.
SURVEYED = 200


@dataclass
class Inputs:
    """`photos` has a row for each field: `path`, `page` (None in a file of one), `specimen`, `pixel_size`, `width` and
    `height` (0 where the header does not tell), and `patient`, which is empty unless a sheet names one.
    """

    photos: pd.DataFrame = field(default_factory=pd.DataFrame)
    exposures: dict[str, Exposure] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # with the cause
    notes: list[Note] = field(default_factory=list)

    def depths(self, bit_depth: int | None) -> Depths:
        return Depths.of(list(self.exposures.values()), bit_depth)

    def picture(self, name: str, depths: Depths) -> Image.Image | None:
        with suppress(*UNREADABLE):  # it is named when its turn comes
            return as_picture(load(self.photos["path"][name], self.photos["page"][name]), depths)
        return None


def gather(
    given: Sequence[Path],
    metadata: Path | None,
    group_pattern: str | None,
    columns: Columns | None,
    pixel_size: float | None,
) -> Inputs:
    """Without a sheet or a pattern, a folder is a specimen."""
    inputs = Inputs()
    paths = _list_photos(given, metadata, inputs)
    headers = {}
    for name, path in paths.items():
        try:
            headers[name] = read_header(path)
        except UNREADABLE as error:
            inputs.unreadable[name] = why_unreadable(error)
    if not headers:
        listed = some(f"{name} ({why})" for name, why in inputs.unreadable.items())
        raise UserError(
            f"Cannot read {listed}." if listed else f"Found no images (JPEG, PNG, BMP, TIFF or WebP) in {some(given)}."
        )

    photos = pd.DataFrame(list(headers.values()), list(headers), Header._fields).assign(
        path=pd.Series(paths), patient=""
    )
    photos[["width", "height"]] = list(map(_stored_size, photos["path"]))
    stated = pd.Series(pixel_size, photos.index, float)
    if metadata:
        facts = _facts(metadata, photos["path"], columns, inputs.notes)
        photos["specimen"], stated = facts["specimen"], facts["pixel_size"].fillna(stated)
        photos["patient"] = one_spelling(facts["patient_as_written"])
    elif group_pattern:
        photos["specimen"] = one_spelling(photos.index.to_series().map(lambda name: _captured(group_pattern, name)))
    else:
        photos["specimen"] = _folder_names(photos["path"])
    photos["pixel_size"] = settle_pixel_sizes(photos["pixel_size"].astype(float), stated, inputs.notes, for_all=False)
    way = str(metadata) if metadata else "the pattern" if group_pattern else "the folders"
    specimens = counted(photos["specimen"].nunique(), "specimen")
    inputs.notes.insert(0, Note(f"{counted(len(photos), 'image file')} of {specimens}. Specimens are named by {way}."))

    inputs.photos = _by_page(photos, inputs.notes)
    deep = inputs.photos[inputs.photos["deep"]]
    deep = deep.sample(min(len(deep), SURVEYED), random_state=0).sort_index()
    seen = joblib.Parallel(-1, prefer="threads")(map(joblib.delayed(_exposure), deep["path"], deep["page"]))
    inputs.exposures = {name: exposure for name, exposure in zip(deep.index, seen, strict=True) if exposure}
    return inputs


def _list_photos(given: Sequence[Path], metadata: Path | None, inputs: Inputs) -> dict[str, Path]:
    """Each photo's path, by its path below the folder that holds all that was given."""
    if missing := [path for path in given if not path.exists()]:
        raise UserError(f"{missing[0]} does not exist. Check the path.")
    given = [Path(os.path.abspath(path)) for path in given]
    top = os.path.commonpath([path if path.is_dir() else path.parent for path in given])

    def named(path: Path) -> str:
        return Path(os.path.relpath(path, top)).as_posix()

    found: dict[str, Path] = {}
    others, empty = [], []
    for path in given:
        if path.is_dir():
            listing = list_folder(path)
            masks = set(mask_images(listing.files))
            images = [name for name in listing.files if is_image(name) and name not in masks]
            found |= {named(path / name): path / name for name in images}
            inputs.unreadable |= {named(path / name): why for name, why in listing.unreadable.items()}
            inputs.notes += listing.notes()
            others += sorted(named(path / name) for name in {*listing.files} - {*images, *listing.other_pictures})
            # Folders above others, and those of our own output, are no specimens.
            filled = {posixpath.dirname(name.rstrip("/")) for name in (*images, *listing.folders, *listing.own)}
            empty += [named(path / folder) for folder in ("", *listing.folders) if folder not in filled]
        else:
            found[named(path)] = path
    if empty:
        text = f"These folders hold no image that is read, and so have no counts: {some(empty, 20)}."
        inputs.notes.append(Note(text, "empty"))
    if others := [name for name in others if not metadata or Path(top, name).resolve() != metadata.resolve()]:
        inputs.notes.append(Note(f"Ignored these other files: {summarise(others)}."))
    return found


def _stored_size(path: Path) -> tuple[int, int]:
    with suppress(*UNREADABLE), Image.open(path) as file:
        return file.size
    return 0, 0


def _folder_names(paths: pd.Series) -> pd.Series:
    """Two folders are two specimens, however alike their names."""
    folders = paths.index.to_series().map(posixpath.dirname)
    top = next((path.parent.name for path in paths[folders == ""]), "")
    return folders.replace("", f"{top}/" if (folders == top).any() else top)


def _facts(metadata: Path, paths: pd.Series, columns: Columns | None, notes: list[Note]) -> pd.DataFrame:
    # By whole paths, so that a lab's sheet also serves for one of its folders.
    whole = {path.as_posix().lstrip("/"): name for name, path in paths.items()}
    faults: list[Note] = []
    roles = (*IDS, "pixel_size")
    sheets = tie_to_images(open_metadata(metadata, columns), list(whole), notes, faults, only_these=True)
    facts = read_facts(sheets, roles, faults)
    refuse(faults)
    if lacking := [name for path, name in whole.items() if path not in facts.index]:
        raise UserError(f"{metadata} has no row for {some(lacking)}. Add a row for every image.")
    named_by = facts.assign(specimen=facts["specimen"].where(facts["specimen"] != "", facts["patient"]))
    if unknown := placeholders(named_by.rename(index=whole), ["specimen"]):
        raise UserError(f"{metadata}: {unknown[0]} Their counts would be pooled; give each specimen an id of its own.")
    specimens = one_spelling(specimen_names(facts))
    groups = facts["patient"].where(facts["patient"] != "", specimens)
    refuse([fault for own in sheets for fault in unused_ids(own, groups, specimens)])
    notes += [own.sheet.account([*own.roles, *roles], str(metadata)) for own in sheets]
    return facts.assign(specimen=specimens).rename(index=whole)


def _captured(pattern: str, name: str) -> str:
    try:
        found = captured(pattern, name)
    except re.error as error:
        raise UserError(f"--group-pattern '{pattern}' is not a regular expression: {error}.") from error
    if found is None:
        raise UserError(f"--group-pattern '{pattern}' finds nothing in the name of {name}. Correct the pattern.")
    return found


def _by_page(files: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    pages = files["fields"].map(lambda count: list(range(count)) if count > 1 else [None])
    photos = files.assign(page=pages).explode("page")
    if len(stacks := files["fields"][files["fields"] > 1]):
        listed = some((f"{name} ({count} pages)" for name, count in stacks.items()), 3)
        notes.append(Note(f"Took each page as a field of its own in {listed}.", "pages"))
    return photos.set_axis([name if page is None else f"{name}#{page + 1}" for name, page in photos["page"].items()])


def _exposure(path: Path, page: int | None) -> Exposure | None:
    with suppress(*UNREADABLE):  # it is named when its turn comes
        if isinstance(loaded := load(path, page), Raster):
            return Exposure.of(loaded)
    return None
