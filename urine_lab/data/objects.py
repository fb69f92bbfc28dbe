"""From the objects as label files give them to those that a study uses."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.data.file_index import comparable
from urine_lab.data.notes import Note
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS

MIN_BOX_SIDE = 2
# How each is introduced, and its kind of note
_ROLES = {
    "ignore": ("Objects that are neither trained on nor scored", "ignored"),
    "point": ("Particles marked by a point instead of a box, which only a detector is trained on", "ignored"),
    "negative": ("Negatives, which are background to a detector and give no crops", ""),
}


def map_labels(objects: pd.DataFrame, source: Source, notes: list[Note], faults: list[Note]) -> pd.DataFrame:
    """With the labels that the settings ask for, and each object's `role`."""
    keys = objects["label"].map({label: comparable(label) for label in objects["label"].unique()}).astype(str)
    names = {}
    for key, spellings in objects["label"].groupby(keys):
        names[key] = spellings.mode().iloc[0]
        if spellings.nunique() > 1:
            notes.append(Note(f"Took the labels {some(sorted(spellings.unique()))} as one, {names[key]}.", "spelling"))

    negatives = set(map(comparable, source.negatives))
    taken = [*(label for label, new in (source.labels or {}).items() if not new), *(source.points or {})]
    if both := [label for label in taken if comparable(label) in negatives]:
        raise UserError(f"{option('negatives')} names '{both[0]}', which is also ignored or a point. Choose one.")

    roles = dict.fromkeys(names, "object")
    present = sorted(names.values())
    spellings_of = dict(names)
    settings: list[tuple[str, Mapping[str, str | None] | None, str]] = [
        ("labels", source.labels, "object"),
        ("points", source.points, "point"),
        ("negatives", {label: label for label in source.negatives}, "negative"),
    ]
    for setting, mapping, role in settings:
        for given, target in (mapping or {}).items():
            key = comparable(given)
            if key in names:
                roles[key] = role if target else "ignore"
                if target:
                    # A label that is merged into another takes its spelling; one that is renamed, the new one.
                    known = spellings_of.setdefault(comparable(target), target)
                    names[key] = spellings_of[comparable(target)] = target if comparable(target) == key else known
            elif role == "negative" and key in spellings_of:
                pass  # a new name that `labels` gives
            elif source.name == "custom":
                text = f"{option(setting)} names '{given}', but the labels are {some(present, 30)}."
                faults.append(Note(text, "spelling"))
            else:
                notes.append(Note(f"{option(setting)} names '{given}', which no object has."))

    names = {key: spellings_of[comparable(name)] for key, name in names.items()}
    # A label that was merged into a negative is one too.
    roles |= {key: "negative" for key in names if comparable(names[key]) in negatives and roles[key] != "ignore"}
    objects = objects.assign(label=keys.map(names), role=keys.map(roles))
    if "point" in objects:
        objects.loc[objects.pop("point").astype(bool) & (objects["role"] == "object"), "role"] = "point"
    if "ignored" in objects:
        objects.loc[objects.pop("ignored").astype(bool), "role"] = "ignore"
    for role, (text, kind) in _ROLES.items():
        if len(counts := objects["label"][objects["role"] == role].value_counts().sort_index()):
            notes.append(Note(f"{text}: {', '.join(f'{count} {label}' for label, count in counts.items())}.", kind))
    return objects


def check_boxes(
    objects: pd.DataFrame, images: pd.DataFrame, relative: bool, notes: list[Note], boxed: bool
) -> pd.DataFrame:
    limits = images.loc[objects["image"], ["width", "height"] * 2].to_numpy(float)
    corners = objects[CORNERS].to_numpy(float)
    corners = np.where(relative or _in_fractions(objects, notes)[:, None], corners * limits, corners)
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
            text = f"Left out {counted(faulty.sum(), 'box')} {text}, in {some(places)}."
            notes.append(Note(text, "degenerate", places))
    objects.loc[degenerate, "role"] = "ignore"
    objects = objects[~repeated]

    usable = objects[objects["role"] == "object"]
    if len(disputed := usable["image"][usable.duplicated(["image", *CORNERS])]):
        text = f"Kept {counted(len(disputed), 'box')} with two labels, in {some(disputed.unique())}. Check the labels."
        notes.append(Note(text, "conflicting", disputed.unique()))
    return objects


def _in_fractions(objects: pd.DataFrame, notes: list[Note]) -> np.ndarray:
    """For each object, whether its photo's corners are all too small to be pixels."""
    largest = objects[CORNERS].max(axis=1).groupby(objects["image"]).transform("max")
    if len(images := objects["image"][fractions := largest.between(0, MIN_BOX_SIDE, "neither")].unique()):
        text = (
            f"Read the box coordinates in {counted(len(images), 'photo')} as fractions of the photo's width and "
            f"height, not as pixels: {some(images, 3)}."
        )
        notes.append(Note(text))
    return fractions.to_numpy()
