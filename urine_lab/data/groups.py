"""Which images must stay together: those of one patient, else one specimen, else one photo."""

import os
import re
from collections.abc import Iterable

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from urine_lab.core.errors import counted, some
from urine_lab.core.options import option
from urine_lab.data.file_index import FileIndex, original_name
from urine_lab.data.ids import identifier, loose_id, one_spelling
from urine_lab.data.metadata import specimen_names
from urine_lab.data.notes import Note
from urine_lab.data.source import Source

PHOTO = "photo"


def _ways_to_group() -> str:
    ways = {
        option("metadata", "patients.xlsx"): "a sheet with the columns file and patient (or specimen)",
        option("group_pattern", r"^(P\d+)_"): "a regular expression that picks the specimen from a file's name",
        "<class>/<group>/ folders": "a folder for each specimen inside each class",
        option("independent", True): "each photo is from a different specimen",
    }
    lines = [f"  {way:{max(map(len, ways))}}  {meaning}" for way, meaning in ways.items()]
    return "\n".join(["Say which images belong together, or scores will be inflated by leaks. Choose one:", *lines])


def assign_groups(
    source: Source,
    images: pd.DataFrame,
    metadata: pd.DataFrame | None,
    folder_groups: dict[str, str],
    repeats: Iterable[Iterable[str]],
    notes: list[Note],
    faults: list[Note],
) -> tuple[pd.DataFrame, str]:
    """Each image's `group`, its `own_id` before groups were merged and its `specimen`; and the groups' level.

    After a fault, an image whose group is unknown is a group of its own, so that an audit can go on.
    """
    names = images.index
    links: list[Iterable[str]] = [*names.groupby(images["digest"]).values(), *repeats]
    # Roboflow names its augmented copies of a photo <name>.rf.<digest>.
    links += names.groupby(names.str.extract(r"([^/]+)\.rf\.[0-9a-f]{8,}\.\w+$", expand=False)).values()
    if metadata is None:
        specimens, level = _without_a_sheet(source, names, folder_groups, notes, faults)
        groups = (
            specimens
            if level == PHOTO
            else specimens.map(identifier).mask(specimens == source.unmatched_group, specimens)
        )
        specimens = one_spelling(specimens) if level == "specimen" else specimens
    else:
        # A row that is at fault has been named already.
        if len(lacking := names.difference(metadata.index)) and not any(note.kind == "ids" for note in faults):
            text = f"{source.metadata or source.root} has no row for {some(lacking)}. Add a row for every image."
            faults.append(Note(text, "no groups", lacking))
        rows = metadata.loc[names.intersection(metadata.index)]
        has_patient = rows["patient"] != ""
        groups = (
            rows["patient"].where(has_patient, "specimen " + rows["specimen"]).reindex(names).fillna(names.to_series())
        )
        level = "patient" if has_patient.all() else "specimen"
        partly_named = rows[rows["specimen"].isin(rows["specimen"][~has_patient])]
        links += partly_named.groupby("specimen").groups.values()
        specimens = one_spelling(specimen_names(metadata).reindex(names).fillna(names.to_series()))

    if level != PHOTO:
        links += _spelt_alike(groups, notes)
    if source.same_group:
        index = FileIndex(list(names))
        unknown = [given for listed in source.same_group for given in listed if not index.matches(given)]
        # A preset's list also serves for a part of its data.
        if unknown and source.name == "custom":
            faults.append(Note(f"dataset.same_group names {some(unknown)}, but no labelled image is called so.", "ids"))
        links += ([name for given in listed for name in index.matches(given)] for listed in source.same_group)
    preset_level = source.group_level if metadata is None else None
    columns = {"group": merged_groups(groups, links), "own_id": groups.str.removeprefix("specimen ")}
    return pd.DataFrame(columns | {"specimen": specimens}), preset_level or level


def merged_groups(groups: pd.Series, links: Iterable[Iterable[str]]) -> pd.Series:
    """Each link lists images, whose groups become one."""
    group_of = groups.to_dict()
    merged = DisjointSet(sorted(set(group_of.values())))
    for linked in map(list, links):
        for name in linked[1:]:
            merged.merge(group_of[linked[0]], group_of[name])
    return groups.map({group: min(subset) for subset in merged.subsets() for group in subset})


def _without_a_sheet(
    source: Source, names: pd.Index, folder_groups: dict[str, str], notes: list[Note], faults: list[Note]
) -> tuple[pd.Series, str]:
    if source.group_pattern:
        groups, level = pd.Series([captured(source.group_pattern, name) for name in names], names, str), "specimen"
        problem = (
            f"{option('group_pattern', source.group_pattern)} finds nothing in the name of {{}}. Correct the pattern, "
            f"or put all such files in one group with {option('unmatched_group', 'unknown')}."
        )
    elif folder_groups and not source.independent:
        folders = pd.Series(folder_groups, dtype=str).reindex(names).str.split("/")
        groups, level = folders.str[(source.group_folder or 1) - 1].astype(str), "group folder"
        problem = f"Other images are in group folders, but not {{}}. {_ways_to_group()}"
        if not source.group_folder:
            _ask_about_deeper_folders(folders.dropna(), notes, faults)
    else:
        if not source.independent:
            faults.append(Note(f"{source.root} has no groups. {_ways_to_group()}", "no groups"))
        return names.to_series(), PHOTO

    if len(unmatched := names[groups.isna()]) and source.unmatched_group:
        text = f"The group {source.unmatched_group} holds {counted(len(unmatched), 'image')} with no other group"
        notes.append(Note(f"{text}: {some(unmatched, 3)}.", "no groups", unmatched))
    elif len(unmatched):
        faults.append(Note(problem.replace("{}", some(unmatched, 3), 1), "no groups", unmatched))
    return groups.fillna(source.unmatched_group or names.to_series()), level


def _ask_about_deeper_folders(folders: pd.Series, notes: list[Note], faults: list[Note]) -> None:
    """In <class>/<month>/<patient>/, the first level would put a patient on both sides."""
    deeper = pd.DataFrame({"outer": folders.str[0], "inner": folders.str[1:]}).explode("inner").dropna()
    if deeper.empty:
        return
    spread = deeper["outer"].groupby(deeper["inner"].map(loose_id)).transform("nunique")
    if len(shared := deeper[spread.to_numpy() > 1]):
        outer, inner = (some(shared[level].unique(), 3) for level in ("outer", "inner"))
        first, second = (option("group_folder", level) for level in (1, 2))
        text = (
            f"The class folders hold more than one level of folders, as in {shared.index[0]}, and the same inner names "
            f"({inner}) occur in several outer folders ({outer}). Say which level names the patient: {first} for the "
            f"first level inside the class folder, or {second} for the next."
        )
        faults.append(Note(text, "ids", shared.index.unique()))
    else:
        notes.append(
            Note(f"Groups are the first folder below the class; deeper ones, as in {deeper.index[0]}, are ignored.")
        )


def _spelt_alike(groups: pd.Series, notes: list[Note]) -> list[pd.Index]:
    """Taking two patients for one costs a group, and taking one for two leaks."""
    distinct = groups.drop_duplicates()
    alike = [own for _, own in distinct.groupby(distinct.map(loose_id)) if len(own) > 1]
    if alike:
        listed = some(" and ".join(own.str.removeprefix("specimen ")) for own in alike)
        notes.append(
            Note(
                f"These ids look like different spellings of the same id, so they share a group: {listed}.", "spelling"
            )
        )
    return [own.index for own in alike]


def captured(pattern: str, name: str) -> str | None:
    for spelling in (os.path.basename(name), original_name(name)):
        if match := re.search(pattern, spelling, re.IGNORECASE):
            return "_".join(match.groups("")) or match[0]
    return None
