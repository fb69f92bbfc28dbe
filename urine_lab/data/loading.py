"""From a data set's settings to its checked table."""

from pathlib import Path

import pandas as pd

from urine_lab.data.declared_sizes import reconcile_sizes
from urine_lab.data.groups import assign_groups, read_metadata
from urine_lab.data.images import probe
from urine_lab.data.locate import locate
from urine_lab.data.readers import read
from urine_lab.data.readers.reading import partition_named
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS, Table
from urine_lab.errors import UserError, some

MIN_BOX_SIDE = 2


def load_table(source: Source, workdir: Path, cache: Path) -> Table:
    root = locate(source, workdir, cache)
    reading = read(root, source.format)
    notes, partitions = list(reading.notes), dict(reading.partitions)

    metadata = read_metadata(Path(source.metadata).expanduser(), reading.images) if source.metadata else None
    if metadata is not None:
        empty = metadata.index[metadata["empty"]]
        if labelled := sorted(set(empty) & set(reading.objects["image"])):
            raise UserError(f"{source.metadata} says that {some(labelled)} are empty, but they have labels.")
        partitions = {name: partition_named(*name.split("/")[:-1]) for name in empty} | partitions
    if unlabelled := [name for name in reading.images if name not in partitions]:
        notes.append(f"Left out {len(unlabelled)} images without labels: {some(unlabelled, 3)}.")

    images = probe(root, sorted(partitions), cache)
    images, objects = reconcile_sizes(root, reading.declared_sizes, images, reading.objects, notes)
    images["partition"] = images.index.map(partitions)
    images["group"], level = assign_groups(source, images, metadata, reading.folder_groups)
    images["site"] = "" if metadata is None else metadata["site"]
    images["pixel_size"] = float("nan") if metadata is None else metadata["pixel_size"]
    if len(copies := images.index[images["digest"].duplicated(keep=False)]):
        notes.append(f"Identical images share a group: {some(copies, 4)}.")

    if len(blank := images.index.difference(pd.Index(objects["image"]))):
        notes.append(f"Took {len(blank)} labelled images without boxes as empty: {some(blank, 3)}.")
    objects = _map_labels(objects, source, notes)
    objects = _check_boxes(objects, images, reading.relative, notes, reading.boxed)
    # One order, however the files list them, so that equal data gives equal splits and run ids.
    objects = objects.sort_values(["image", *CORNERS, "label"], ignore_index=True)
    return Table(root, images, objects, reading.boxed, level, tuple(notes))


def _map_labels(objects: pd.DataFrame, source: Source, notes: list[str]) -> pd.DataFrame:
    keys = objects["label"].str.casefold()
    names = {}
    for key, spellings in objects["label"].groupby(keys):
        names[key] = spellings.mode().iloc[0]
        if spellings.nunique() > 1:
            notes.append(f"Took the labels {some(sorted(spellings.unique()))} as one, {names[key]}.")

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
                notes.append(f"dataset.{option} names '{given}', which no object has.")

    names = {key: spellings_of[name.casefold()] for key, name in names.items()}
    objects = objects.assign(label=keys.map(names), role=keys.map(roles))
    if "ignored" in objects:
        objects.loc[objects.pop("ignored").astype(bool), "role"] = "ignore"
    for role, text in (("ignore", "Ignored"), ("point", "Points, which only train a detector")):
        if len(counts := objects["label"][objects["role"] == role].value_counts().sort_index()):
            notes.append(f"{text}: {', '.join(f'{count} {label}' for label, count in counts.items())}.")
    return objects


def _check_boxes(
    objects: pd.DataFrame, images: pd.DataFrame, relative: bool, notes: list[str], boxed: bool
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
            notes.append(f"Left out {faulty.sum()} boxes {text}, in {some(objects['image'][faulty].unique())}.")
    objects.loc[degenerate, "role"] = "ignore"
    objects = objects[~repeated]

    usable = objects[objects["role"] == "object"]
    if len(disputed := usable["image"][usable.duplicated(["image", *CORNERS])]):
        notes.append(f"Kept {len(disputed)} boxes that have two labels, in {some(disputed.unique())}. Check them.")
    return objects
