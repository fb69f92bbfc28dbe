"""Which images must stay together: those of one patient, else one specimen, else one photo."""

import os
import re
from collections.abc import Iterable

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from urine_lab.data.file_index import FileIndex, original_name
from urine_lab.data.metadata import identifier, one_spelling, specimen_names
from urine_lab.data.notes import Note
from urine_lab.data.source import Source
from urine_lab.errors import UserError, some

_WAYS_TO_GROUP = """Say which images belong together, or scores will be inflated by leaks. Choose one:
  dataset.metadata=patients.xlsx       a sheet with the columns file and patient (or specimen)
  "dataset.group_pattern='^(P\\d+)_'"   a regular expression that picks the specimen from a file's name
  <class>/<group>/ folders             a folder for each specimen inside each class
  dataset.independent=true             each photo is from a different specimen"""


class NoGroupsError(UserError):
    pass


def assign_groups(
    source: Source,
    images: pd.DataFrame,
    metadata: pd.DataFrame | None,
    folder_groups: dict[str, str],
    repeats: Iterable[Iterable[str]],
    notes: list[Note],
) -> tuple[pd.DataFrame, str]:
    """Each image's `group`, its `own_id` before groups were merged and its `specimen`; and the groups' level."""
    names = images.index
    links: list[Iterable[str]] = [*names.groupby(images["digest"]).values(), *repeats]
    # Roboflow names its augmented copies of a photo <name>.rf.<digest>.
    links += names.groupby(names.str.extract(r"([^/]+)\.rf\.[0-9a-f]{8,}\.\w+$", expand=False)).values()
    if metadata is not None:
        if len(lacking := names.difference(metadata.index)):
            raise UserError(
                f"{source.metadata or source.root} has no row for {some(lacking)}. Add a row for every image."
            )
        rows = metadata.loc[names]
        has_patient = rows["patient"] != ""
        groups = rows["patient"].where(has_patient, "specimen " + rows["specimen"])
        level = "patient" if has_patient.all() else "specimen"
        partly_named = rows[rows["specimen"].isin(rows["specimen"][~has_patient])]
        links += partly_named.groupby("specimen").groups.values()
    elif source.group_pattern:
        groups, level = pd.Series({name: captured(source.group_pattern, name) for name in names}), "specimen"
        if len(missed := names[groups.isna()]) and not source.unmatched_group:
            raise UserError(
                f"dataset.group_pattern '{source.group_pattern}' finds nothing in the name of {missed[0]}. Correct the "
                "pattern, or put all such files in one group with dataset.unmatched_group=unknown."
            )
    elif folder_groups and not source.independent:
        groups, level = pd.Series(folder_groups).reindex(names), "group folder"
        if len(loose := names[groups.isna()]) and not source.unmatched_group:
            raise UserError(f"Other images are in group folders, but not {some(loose)}. {_WAYS_TO_GROUP}")
    elif source.independent:
        groups, level = names.to_series(), "photo"
    else:
        raise NoGroupsError(f"{source.root} has no groups. {_WAYS_TO_GROUP}")

    if len(unmatched := names[groups.isna()]):
        text = f"{len(unmatched)} images have no group of their own, and form the group {source.unmatched_group}"
        notes.append(Note(f"{text}: {some(unmatched, 3)}.", "no groups", unmatched))
    specimens = groups.fillna(source.unmatched_group or "") if metadata is None else specimen_names(metadata).loc[names]
    if metadata is None and level != "photo":
        groups = groups.map(identifier, na_action="ignore").fillna(source.unmatched_group or "")
    if source.same_group:
        index = FileIndex(list(names))
        unknown = [given for listed in source.same_group for given in listed if not index.matches(given)]
        # A preset's list also serves for a part of its data.
        if unknown and source.name == "custom":
            raise UserError(f"dataset.same_group names {some(unknown)}, but no labelled image is called so.")
        links += ([name for given in listed for name in index.matches(given)] for listed in source.same_group)
    group_of = groups.to_dict()
    merged = DisjointSet(sorted(set(group_of.values())))
    for linked in map(list, links):
        for name in linked[1:]:
            merged.merge(group_of[linked[0]], group_of[name])
    first = {group: min(subset) for subset in merged.subsets() for group in subset}
    preset_level = source.group_level if metadata is None else None
    columns = {
        "group": groups.map(first),
        "own_id": groups.str.removeprefix("specimen "),
        "specimen": one_spelling(specimens),
    }
    return pd.DataFrame(columns), preset_level or level


def captured(pattern: str, name: str) -> str | None:
    for spelling in (os.path.basename(name), original_name(name)):
        if match := re.search(pattern, spelling, re.IGNORECASE):
            return "_".join(match.groups("")) or match[0]
    return None
