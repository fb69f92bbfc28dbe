"""LabelMe: a JSON file of shapes for each photo."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from urine_lab.core.errors import some
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector, stated_size
from urine_lab.data.readers.pairing import pair_by_name
from urine_lab.data.readers.reading import Layout, Reading, json_with
from urine_lab.data.readers.shapes import Shape, ellipse, extent

_OUTLINES = ("rectangle", "polygon", "line", "linestrip", "rotation", "oriented_rectangle", "quadrilateral")


def read_labelme(root: Path, files: list[str]) -> Reading | None:
    labels = Collector(root, files, "LabelMe")
    contents, flags = {}, set()
    for name in (name for name in files if name.lower().endswith(".json")):
        with labels.reading(name, "Each shape needs a label and points."):
            if isinstance(content := json_with(root / name, "shapes"), dict) and "shapes" in content:
                size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
                contents[name] = str(content.get("imagePath") or ""), _shapes(content["shapes"]), size
                flags |= {flag for flag, on in (content.get("flags") or {}).items() if on}
    if flags:
        labels.notes.append(
            Note(f"Ignored LabelMe's flags {some(sorted(flags), 30)}; only shapes are read.", "ignored")
        )

    # The photo's name inside the file is stale once both are renamed, so it counts only where the file's own fails.
    by_name = pair_by_name(contents, labels.images)
    by_content = [name for name, (given, *_) in contents.items() if len(by_name.get(name, ())) != 1 and given]
    by_content = [name for name in by_content if labels.index.matches(contents[name][0])]
    images = labels.paired(contents.keys() - set(by_content))
    for name, (given, shapes, size) in contents.items():
        if image := labels.find(name, given) if name in by_content else images.get(name):
            with labels.reading(name):
                labels.add(name, image, shapes, size)
    return labels.result()


def _shapes(entries: list[dict[str, Any]]) -> list[Shape]:
    """Polygons that share a label and a group are the pieces of one object."""
    pieces = defaultdict(list)
    for at, entry in enumerate(entries):
        grouped = entry.get("group_id") is not None and entry.get("shape_type", "polygon") == "polygon"
        pieces[(entry["label"], entry["group_id"]) if grouped else at].append(entry)
    return [_shape(own[0], [point for entry in own for point in entry["points"]]) for own in pieces.values()]


def _shape(entry: dict[str, Any], points: list[list[float]]) -> Shape:
    label, kind = str(entry["label"] or "").strip(), entry.get("shape_type") or "polygon"
    box = extent(*zip(*points, strict=True)) if points else extent([], [])
    if kind == "circle":
        radius = math.dist(*points)
        box = ellipse(*points[0], radius, radius)  # type: ignore[call-arg]
    elif kind == "mask":
        box = box[0], box[1], box[2] + 1, box[3] + 1  # its corners are the first and the last pixel
    elif kind not in (*_OUTLINES, "point"):
        raise ValueError(f"the shape type '{kind}' is not known")
    return Shape(label, box, label == "__ignore__" or bool(entry.get("difficult")), kind == "point")


LAYOUT = Layout(read_labelme, "a LabelMe JSON file for each photo", rank=5)
