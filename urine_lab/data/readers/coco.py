"""COCO: JSON files of images, categories and annotations. A file's name or folder names its partition."""

from collections import Counter
from pathlib import Path
from typing import Any

from urine_lab.core.errors import counted
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector, stated_size
from urine_lab.data.readers.reading import Layout, Reading, json_with, partition_in_name
from urine_lab.data.readers.shapes import Box, Shape, extent, number, rotated, sized

_NEEDS = (
    "Each image needs an id and a file_name, and each annotation a listed image_id and category_id, and a bbox of "
    "four numbers or a segmentation."
)


def read_coco(root: Path, files: list[str]) -> Reading | None:
    labels = Collector(root, files, "COCO")
    for name in (name for name in files if name.lower().endswith(".json")):
        with labels.reading(name, _NEEDS):
            content = json_with(root / name, "annotations")
            if isinstance(content, dict) and {"images", "annotations", "categories"} <= set(content):
                _read_file(labels, name, content)
    return labels.result()


def _read_file(labels: Collector, name: str, content: dict[str, Any]) -> None:
    images, categories = (_by_id(content[part], part) for part in ("images", "categories"))
    shapes: dict[Any, list[Shape]] = {key: [] for key in images}
    for entry in content["annotations"]:
        label = str(categories[_key(entry["category_id"])]["name"] or "").strip()
        shapes[_key(entry["image_id"])].append(Shape(label, _box(entry), _is_crowd(entry)))
    for key, entry in images.items():
        if image := labels.find(name, entry["file_name"]):
            size = stated_size(entry.get("width"), entry.get("height"))
            labels.add(name, image, shapes[key], size, partition_in_name(name))
    if crowds := sum(shape.ignored for own in shapes.values() for shape in own):
        text = f"{name} marks {counted(crowds, 'object')} with iscrowd=1, as a crowd, so they are ignored."
        labels.notes.append(Note(f"{text} If they are single objects, set iscrowd to 0 there.", "ignored"))


def _key(given: Any) -> Any:
    """Scripts mix 1, 1.0 and "1"."""
    return int(given) if isinstance(given, str) and given.isdigit() and given == str(int(given)) else given


def _by_id(entries: list[dict[str, Any]], part: str) -> dict[Any, dict[str, Any]]:
    named = Counter(key for key, _ in {(_key(e["id"]), e.get("file_name") or e.get("name")) for e in entries})
    if twice := [key for key, count in named.items() if count > 1]:
        raise ValueError(f"two {part} have the id {twice[0]}")
    return {_key(entry["id"]): entry for entry in entries}


def _is_crowd(entry: dict[str, Any]) -> bool:
    # CVAT, which adds `attributes`, sets iscrowd on every single object that was drawn as a mask.
    drawn_as_mask = "attributes" in entry and isinstance(entry.get("segmentation"), dict)
    return str(entry.get("iscrowd") or 0).lower() not in ("0", "false") and not drawn_as_mask


def _box(entry: dict[str, Any]) -> Box:
    bbox, outline = entry.get("bbox"), entry.get("segmentation")
    if outline and not (bbox and any(bbox[2:])):
        if isinstance(outline, dict):
            from pycocotools import mask

            encoded = mask.frPyObjects(outline, *outline["size"]) if isinstance(outline["counts"], list) else outline
            return sized(*mask.toBbox(encoded))
        points = [value for polygon in outline for value in (polygon if isinstance(polygon, list) else [polygon])]
        return extent(points[0::2], points[1::2])
    try:
        box = sized(*entry["bbox"])
        if entry.get("bbox_mode") == 0:  # Detectron2's mark for two corners
            box = extent(entry["bbox"][0::2], entry["bbox"][1::2])
    except (TypeError, ValueError):
        raise ValueError(f"a bbox is {bbox}") from None
    attributes = entry.get("attributes")
    return rotated(box, number(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0)


LAYOUT = Layout(read_coco, "a COCO JSON file", rank=4)
