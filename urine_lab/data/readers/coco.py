"""COCO: JSON files of images, categories and annotations. A file's name or folder names its partition."""

import json
import math
import posixpath
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from urine_lab.data.file_index import FileIndex
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading, label_text, partition_named
from urine_lab.errors import UserError, some


def read_coco(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name)]
    index = FileIndex(images)
    listed_in: dict[str, str] = {}
    objects, sizes, faults = [], {}, []
    for name in (name for name in files if name.lower().endswith(".json")):
        if (content := _parse(root / name)) is None:
            continue
        try:
            by_id = {entry["id"]: _find(root, name, entry["file_name"], index) for entry in content["images"]}
            for entry in content["images"]:
                if not (image := by_id[entry["id"]]):
                    text = f"{root / name}: no image '{entry['file_name']}' in {root}. Add it or delete its entry."
                    faults.append(Note(text, "orphaned"))
                    continue
                if image in listed_in:
                    raise UserError(f"{root / name} lists {image}, which {listed_in[image]} has listed. Keep one.")
                listed_in[image] = name
                sizes[image] = float(entry.get("width") or 0), float(entry.get("height") or 0)
            labels = {entry["id"]: str(entry["name"]).strip() for entry in content["categories"]}
            objects += [_box(entry, by_id, labels) for entry in content["annotations"] if by_id[entry["image_id"]]]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"nothing is given for {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{root / name} is not valid COCO: {cause}. Each image needs an id and a file_name, and each "
                "annotation a listed image_id and category_id, and a bbox of four numbers."
            ) from error
    if not listed_in and not faults:
        return None
    return Reading(
        images,
        {
            image: partition_named(*re.findall(r"[a-zA-Z]+", name), *image.split("/")[:-1])
            for image, name in listed_in.items()
        },
        pd.DataFrame(objects, columns=[*OBJECT_COLUMNS, "ignored"]),
        boxed=True,
        relative=False,
        declared_sizes=sizes,
        faults=faults,
    )


def _parse(path: Path) -> dict[str, Any] | None:
    """None for a JSON file of another kind."""
    text = label_text(path)
    if '"annotations"' not in text:
        return None
    try:
        content = json.loads(text)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Export it again.") from error
    return content if isinstance(content, dict) and {"images", "annotations", "categories"} <= set(content) else None


def _find(root: Path, label_file: str, given: str, index: FileIndex) -> str:
    found = index.matches(given) or index.matches(unquote(given))
    if len(found) > 1:
        # Partitions often number their photos alike.
        partition = partition_named(*re.findall(r"[a-zA-Z]+", label_file))
        beside = [name for name in found if name == posixpath.join(posixpath.dirname(label_file), given)]
        alike = [name for name in found if partition_named(*re.findall(r"[a-zA-Z]+", name)) == partition]
        found = beside or alike or found
    if len(found) > 1:
        raise UserError(f"{root / label_file}: '{given}' could be {some(found)}. Give paths below the data folder.")
    return found[0] if found else ""


def _box(entry: dict[str, Any], images: dict[Any, str], labels: dict[Any, str]) -> tuple[object, ...]:
    left, top, width, height = map(float, entry["bbox"])
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"a bbox is {entry['bbox']}")
    corners = left, top, left + width, top + height
    return images[entry["image_id"]], labels[entry["category_id"]], *corners, bool(int(entry.get("iscrowd") or 0))


LAYOUT = Layout(read_coco, "a COCO JSON file", rank=4)
