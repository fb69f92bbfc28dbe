"""YOLO: a text file of `class x y width height` lines for each photo, beside it or under `labels/`."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import yaml

from urine_lab.data.file_index import comparable
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading, label_text, orphans_note, partition_named
from urine_lab.errors import UserError

_NAME_LISTS = ("classes.txt", "obj.names")


def read_yolo(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name)]
    texts = {
        _pairing_key(name): name
        for name in files
        if name.lower().endswith(".txt") and os.path.basename(name).lower() not in _NAME_LISTS
    }
    pairs = {image: texts[key] for image in images if (key := _pairing_key(image)) in texts}
    if not pairs:
        return None
    objects, faults = [], []
    classes_in = cache(lambda folder: _class_names(root, files, folder))
    labelled = {}
    for image, text in pairs.items():
        classes = classes_in(os.path.dirname(text))
        try:
            objects += [(image, *box) for box in _boxes(root / text, classes)]
            labelled[image] = partition_named(*image.split("/")[:-1])
        except UserError as error:
            faults.append(Note(str(error), "unreadable"))
    folders = {os.path.dirname(name) for name in pairs.values()}
    unpaired = set(texts.values()) - set(pairs.values())
    orphans = [name for name in unpaired if os.path.dirname(name) in folders or "labels" in name.split("/")[:-1]]
    return Reading(
        images,
        labelled,
        pd.DataFrame(objects, columns=OBJECT_COLUMNS),
        boxed=True,
        relative=True,
        notes=orphans_note(orphans),
        faults=faults,
    )


def _pairing_key(name: str) -> tuple[str, ...]:
    *folders, stem = comparable(unquote(os.path.splitext(name)[0])).split("/")
    return *(folder for folder in folders if folder not in ("images", "labels")), stem


def _class_names(root: Path, files: list[str], folder: str) -> dict[str, str]:
    """LabelImg writes a list into each folder of labels, so the folder's own comes first."""
    lists = [name for name in files if name.lower().endswith((".yaml", ".yml", *_NAME_LISTS))]
    for name in sorted(lists, key=lambda name: (os.path.dirname(name) != folder, name.count("/"))):
        if name.lower().endswith((".yaml", ".yml")):
            try:
                # The base loader keeps a class called `no` or `01` as text.
                content = yaml.load(label_text(root / name), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise UserError(f"{root / name} is not valid YAML; correct it. {error}") from error
            names = content.get("names") if isinstance(content, dict) else None
        elif os.path.basename(name).lower() in _NAME_LISTS:
            names = [line.strip() for line in label_text(root / name).splitlines() if line.strip()]
        else:
            continue
        if names:
            return names if isinstance(names, dict) else {str(i): label for i, label in enumerate(names)}
    raise UserError(f"{root} has YOLO labels but no class names. Add classes.txt, with a name on each line.")


def _boxes(path: Path, classes: dict[str, str]) -> Iterator[tuple[str, float, float, float, float]]:
    for number, line in enumerate(label_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            index, x, y, width, height = values = [float(cell.replace(",", ".")) for cell in line.split()]
            if not all(map(math.isfinite, values)) or max(x, y, width, height) > 1.5:
                raise ValueError
            label = classes[f"{index:g}"]
        except (ValueError, KeyError):
            raise UserError(
                f"{path}, line {number}: '{line.strip()[:80]}' is not a box. Write 'class x y width height', with "
                f"a class from 0 to {len(classes) - 1} and fractions of the image's sides."
            ) from None
        yield label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


LAYOUT = Layout(read_yolo, "YOLO labels with a YAML file or classes.txt that names the classes", rank=1)
