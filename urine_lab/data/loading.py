"""From a data set's settings to its checked table."""

from pathlib import Path

import pandas as pd

from urine_lab.data.declared_sizes import reconcile_sizes
from urine_lab.data.groups import assign_groups
from urine_lab.data.images import probe
from urine_lab.data.locate import locate
from urine_lab.data.metadata import read_metadata
from urine_lab.data.notes import Note
from urine_lab.data.readers import read
from urine_lab.data.readers.reading import Reading, partition_named
from urine_lab.data.repeats import repeated_fields
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS, Table
from urine_lab.errors import UserError, counted, some

MIN_BOX_SIDE = 2


def load_table(source: Source, workdir: Path, cache: Path, *, lenient: bool = False) -> Table:
    """With `lenient`, a missing or unreadable image is a note instead of an error."""
    root = locate(source, workdir, cache)
    reading = read(root, source.format)
    if reading.faults and not lenient:
        raise UserError(reading.faults[0])
    notes, partitions = [*reading.faults, *reading.notes], dict(reading.partitions)

    metadata = _metadata(source, reading)
    if metadata is not None:
        empty = metadata.index[metadata["empty"]]
        if labelled := sorted(set(empty) & set(reading.objects["image"])):
            raise UserError(f"{source.metadata or root} says that {some(labelled)} are empty, but they have labels.")
        partitions = {name: partition_named(*name.split("/")[:-1]) for name in empty} | partitions
    if unlabelled := [name for name in reading.images if name not in partitions]:
        text = f"Left out {len(unlabelled)} images without labels: {some(unlabelled, 3)}."
        notes.append(Note(text, "unlabelled", unlabelled))

    images, broken = probe(root, sorted(partitions), cache)
    if broken:
        listed = some(f"{root / name} ({cause})" for name, cause in broken.items())
        notes.append(
            Note(f"Cannot read {listed}. Replace such files or move them out of {root}.", "unreadable", broken)
        )
    if (broken and not lenient) or images.empty:
        raise UserError(notes[-1] if broken else notes[0])
    objects = reading.objects[~reading.objects["image"].isin(broken)]
    images, objects = reconcile_sizes(root, reading.declared_sizes, images, objects, notes)
    if len(blank := images.index.difference(pd.Index(objects["image"]))):
        notes.append(
            Note(f"Took {len(blank)} labelled images without boxes as empty: {some(blank, 3)}.", "empty", blank)
        )
    objects = _check_boxes(_map_labels(objects, source, notes), images, reading.relative, notes, reading.boxed)
    # One order, however the files list them, so that equal data gives equal splits and run ids.
    objects = objects.sort_values(["image", *CORNERS, "label"], ignore_index=True)

    repeats = repeated_fields(objects, images)
    images["partition"] = images.index.map(partitions)
    groups, level = assign_groups(source, images, metadata, reading.folder_groups, repeats, notes)
    images = images.join(groups)
    images["site"] = "" if metadata is None else metadata["site"]
    images["pixel_size"] = float("nan") if metadata is None else metadata["pixel_size"]
    if len(copies := images[images["digest"].duplicated(keep=False)].sort_values("digest", kind="stable").index):
        notes.append(Note(f"Identical images share a group: {some(copies, 4)}.", "duplicate", copies))
    if again := [name for names in repeats for name in names]:
        text = (
            f"{len(again)} photos show {counted(len(repeats), 'field')} more than once, and each field's share a group"
        )
        notes.append(Note(f"{text}: {some(again, 4)}.", "repeated field", again))
    return Table(root, images, objects, reading.boxed, level, tuple(notes), repeats)


def _metadata(source: Source, reading: Reading) -> pd.DataFrame | None:
    if source.metadata:
        return read_metadata(Path(source.metadata).expanduser(), reading.images)
    if source.group_pattern or source.independent or not reading.group_sheets:
        return None
    return pd.concat(read_metadata(path, reading.images) for path in reading.group_sheets)


def _map_labels(objects: pd.DataFrame, source: Source, notes: list[Note]) -> pd.DataFrame:
    keys = objects["label"].str.casefold()
    names = {}
    for key, spellings in objects["label"].groupby(keys):
        names[key] = spellings.mode().iloc[0]
        if spellings.nunique() > 1:
            notes.append(Note(f"Took the labels {some(sorted(spellings.unique()))} as one, {names[key]}.", "spelling"))

    roles = dict.fromkeys(names, "object")
    present = sorted(names.values())
    spellings_of = dict(names)
    for option, mapping, role in (("labels", source.labels, "object"), ("points", source.points, "point")):
        for given, target in (mapping or {}).items():
            key = given.casefold()
            if key in names:
                roles[key] = role if target else "ignore"
                if target:
                    # A label that is merged into another takes its spelling; one that is renamed, the new one.
                    known = spellings_of.setdefault(target.casefold(), target)
                    names[key] = spellings_of[target.casefold()] = target if target.casefold() == key else known
            elif source.name == "custom":
                raise UserError(f"dataset.{option} names '{given}', but the labels are {some(present, 30)}.")
            else:
                notes.append(Note(f"dataset.{option} names '{given}', which no object has."))

    names = {key: spellings_of[name.casefold()] for key, name in names.items()}
    objects = objects.assign(label=keys.map(names), role=keys.map(roles))
    if "ignored" in objects:
        objects.loc[objects.pop("ignored").astype(bool), "role"] = "ignore"
    for role, text in (("ignore", "Ignored"), ("point", "Points, which only train a detector")):
        if len(counts := objects["label"][objects["role"] == role].value_counts().sort_index()):
            notes.append(
                Note(f"{text}: {', '.join(f'{count} {label}' for label, count in counts.items())}.", "ignored")
            )
    return objects


def _check_boxes(
    objects: pd.DataFrame, images: pd.DataFrame, relative: bool, notes: list[Note], boxed: bool
) -> pd.DataFrame:
    limits = images.loc[objects["image"], ["width", "height"] * 2].to_numpy(float)
    corners = objects[CORNERS].to_numpy(float) * (limits if relative else 1)
    # A box drawn from right to left has its corners swapped. Rounding hides a spreadsheet's last digits.
    corners = corners.clip(0, limits).reshape(-1, 2, 2).round(2)
    corners.sort(axis=1)
    objects[CORNERS] = corners.reshape(-1, 4)

    too_small = (corners[:, 1] - corners[:, 0]).min(axis=1) < MIN_BOX_SIDE
    degenerate = (objects["role"] == "object") & too_small & boxed
    repeated = objects.duplicated()
    for faulty, text in ((degenerate, f"under {MIN_BOX_SIDE} px or outside their photo"), (repeated, "listed twice")):
        if faulty.any():
            places = objects["image"][faulty].unique()
            notes.append(Note(f"Left out {faulty.sum()} boxes {text}, in {some(places)}.", "degenerate", places))
    objects.loc[degenerate, "role"] = "ignore"
    objects = objects[~repeated]

    usable = objects[objects["role"] == "object"]
    if len(disputed := usable["image"][usable.duplicated(["image", *CORNERS])]):
        text = f"Kept {len(disputed)} boxes that have two labels, in {some(disputed.unique())}. Check them."
        notes.append(Note(text, "conflicting", disputed.unique()))
    return objects
