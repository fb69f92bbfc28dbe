"""One table from several data sets, each with its own layout, labels and scale."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.depth import Depths
from urine_lab.data.file_index import comparable
from urine_lab.data.groups import merged_groups
from urine_lab.data.ids import loose_id, one_spelling
from urine_lab.data.loading import load_table, metadata_path, read_source, table_of
from urine_lab.data.metadata import ImageSheet, open_metadata, tie_to_images
from urine_lab.data.notes import Note, refuse
from urine_lab.data.readers.reading import Reading
from urine_lab.data.repeats import repeated_fields
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS, Table

# Between labs, the usual size of a class differs by less than this.
OTHER_SCALE = 1.3


class _Set(NamedTuple):
    source: Source
    root: Path
    reading: Reading
    prefix: str  # of its images' names in the whole table


def load_sets(source: Source, workdir: Path, cache: Path) -> Table:
    if not isinstance(source.root, tuple):
        return load_table(source, workdir, cache)
    sources = source.sets()
    roots, readings = zip(*(read_source(own, workdir, cache) for own in sources), strict=True)
    roots = tuple(root.resolve() for root in roots)
    for one, other in combinations(roots, 2):
        if one.is_relative_to(other) or other.is_relative_to(one):
            raise UserError(f"dataset.root names {one} and {other}, and one holds the other. List each set once.")
    if len({reading.boxed for reading in readings}) > 1:
        crops = some(root for root, reading in zip(roots, readings, strict=True) if not reading.boxed)
        raise UserError(f"dataset.root mixes photos with boxes and ready crops ({crops}). Give sets of one kind.")
    top = Path(os.path.commonpath(roots))
    prefixes = ["".join(f"{part}/" for part in root.relative_to(top).parts) for root in roots]
    sets = list(map(_Set, _with_own_labels(sources, readings), roots, readings, prefixes))

    notes: list[Note] = []
    sheets = _shared_sheets(source, sets, notes)

    def tables(depths: Depths | None) -> list[Table]:
        return [
            table_of(*own[:3], cache, for_model=lambda found: depths or found, tied=sheets.get(own.prefix))
            for own in sets
        ]

    parts = tables(None)
    whites = sorted({pair for part in parts for pair in part.depths.cameras.items()})
    if len(dict(whites)) < len(whites):
        raise UserError(
            "The sets of dataset.root seem to come from one camera, but differ in their bit depth. If it is one "
            "camera, give dataset.bit_depth. Otherwise save one of the sets with 8 bits."
        )
    if (depths := Depths(dict(whites), bits=source.bit_depth)).cameras:
        parts = tables(depths)
    return _joined(top, dict(zip(prefixes, parts, strict=True)), depths, source.ids_per_set, notes)


def _with_own_labels(sources: list[Source], readings: tuple[Reading, ...]) -> list[Source]:
    """A label that the settings name must be in some set, but need not be in each."""
    present = [set(map(comparable, reading.objects["label"].unique())) for reading in readings]

    def fitted(source: Source, own: set[str]) -> Source:
        elsewhere = set().union(*present) - own
        mappings: dict[str, Mapping[str, str | None]] = {"labels": source.labels or {}, "points": source.points or {}}
        return source.model_copy(
            update={
                name: {label: new for label, new in mapping.items() if comparable(label) not in elsewhere}
                for name, mapping in mappings.items()
            }
            | {"negatives": tuple(label for label in source.negatives if comparable(label) not in elsewhere)}
        )

    return list(map(fitted, sources, present))


def _shared_sheets(source: Source, sets: list[_Set], notes: list[Note]) -> dict[str, list[ImageSheet]]:
    """Each set's rows of a sheet for them all, in which a file name that two sets have is ambiguous."""
    if not (sharing := [own for own in sets if source.metadata and own.source.metadata == source.metadata]):
        return {}
    faults: list[Note] = []
    names = [own.prefix + name for own in sharing for name in own.reading.images]
    tied = tie_to_images(open_metadata(metadata_path(source), source.columns), names, notes, faults)
    refuse(faults, audited=False)
    return {
        prefix: [
            replace(sheet, images=sheet.images[sheet.images.str.startswith(prefix)].str.removeprefix(prefix))
            for sheet in tied
        ]
        for prefix in (own.prefix for own in sharing)
    }


def _joined(top: Path, parts: dict[str, Table], depths: Depths, ids_per_set: bool, notes: list[Note]) -> Table:
    folders = [part.root.name for part in parts.values()]
    names = folders if len(set(folders)) == len(folders) else [prefix.rstrip("/") for prefix in parts]
    each_images, each_objects = [], []
    for name, (prefix, part) in zip(names, parts.items(), strict=True):
        own = part.images
        ids = own["own_id"].mask(own["own_id"] == own.index, prefix + own["own_id"])
        own = own.assign(group=f"{name}/" + own["group"], own_id=ids, site=own["site"].replace("", name), set=name)
        each_images.append(own.set_axis(prefix + own.index))
        each_objects.append(part.objects.assign(image=prefix + part.objects["image"]))
        notes += [Note(f"{name}: {note}", note.kind) for note in part.notes]
    images, objects = pd.concat(each_images).sort_index(), pd.concat(each_objects)
    spellings = objects["label"].groupby(objects["label"].map(comparable).array).transform("first")
    objects = objects.assign(label=spellings.array).sort_values(["image", *CORNERS, "label"], ignore_index=True)
    sets, boxed = images.pop("set"), next(iter(parts.values())).boxed

    def in_several_sets(keys: pd.Series) -> list[pd.Index]:
        spanning = keys[sets.groupby(keys).transform("nunique") > 1]
        return list(spanning.index.groupby(spanning).values())

    repeats, copies = repeated_fields(objects, images), in_several_sets(images["digest"])
    same_ids = [] if ids_per_set else in_several_sets(images["own_id"].map(loose_id))
    if copies:
        listed = some((" = ".join(own) for own in copies), 3)
        notes.append(Note(f"Identical images in several sets share a group: {listed}.", "duplicate"))
    if same_ids:
        text = (
            f"Took {counted(len(same_ids), 'id')} in several sets as the same patients: "
            f"{some(images['own_id'][own[0]] for own in same_ids)}. If they are not, add dataset.ids_per_set=true."
        )
        notes.append(Note(text, "ids"))
    images["group"] = merged_groups(images["group"], [*repeats, *copies, *same_ids])
    images["site"] = one_spelling(images["site"])
    notes += _differences(objects[objects["role"] == "object"], images, sets) if boxed else []

    levels = {part.level for part in parts.values()}
    level = levels.pop() if len(levels) == 1 else "group"
    problems_first = tuple(sorted(notes, key=lambda note: not note.kind))
    return Table(top, images, objects, boxed, level, problems_first, repeats, depths)


def _differences(boxes: pd.DataFrame, images: pd.DataFrame, sets: pd.Series) -> list[Note]:
    """Those between the sets that usually come from their settings, and not from their specimens."""
    areas = (boxes["xmax"] - boxes["xmin"]) * (boxes["ymax"] - boxes["ymin"])
    sides = np.sqrt(areas) * boxes["image"].map(images["pixel_size"].fillna(1))
    usual, notes = sides.groupby([boxes["image"].map(sets), boxes["label"]]).median().unstack(), []
    for name, own in usual.iterrows():
        if own.isna().any():
            text = (
                f"{name} has no box of {some(own.index[own.isna()], 30)}. If this set has other names for these "
                "classes, rename them in its `labels`. If its photos show such particles without boxes, a detector "
                "will learn them as background."
            )
            notes.append(Note(text, "spelling"))
    for one, other in combinations(usual.index, 2):
        if abs(np.log(ratio := (usual.loc[one] / usual.loc[other]).median())) > np.log(OTHER_SCALE):
            text = (
                f"The same classes are {ratio:.2g} times as large in {one} as in {other}. If the magnification "
                "differs, give each set its `pixel_size`."
            )
            notes.append(Note(text, "size"))
    return notes
