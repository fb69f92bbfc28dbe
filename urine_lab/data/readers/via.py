"""The VGG Image Annotator's projects and its exports as JSON or CSV. makesense writes the same JSON."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from urine_lab.core.errors import UserError, some
from urine_lab.core.options import option
from urine_lab.data.columns import key_of, role_of
from urine_lab.data.metadata import ImageSheet
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector
from urine_lab.data.readers.reading import Layout, Reading, json_with, partition_in_name
from urine_lab.data.readers.shapes import Box, Shape, around, ellipse, extent, number, sized
from urine_lab.data.sheets import Columns, read_workbook, sheet_of

Entries = list[dict[str, Any]]


def read_via(root: Path, files: list[str], columns: Columns | None = None) -> Reading | None:
    labels = Collector(root, files, "VIA")
    for name in (name for name in files if name.lower().endswith((".json", ".csv"))):
        with labels.reading(name, "Each photo needs a filename, and each region its shape_attributes."):
            if entries := (_from_json if name.lower().endswith(".json") else _from_csv)(root / name):
                _read_entries(labels, name, entries, columns or {})
    return labels.result()


def _from_json(path: Path) -> Entries:
    content = json_with(path, "regions")
    if isinstance(content, dict):
        content = list(content.get("_via_img_metadata", content).values())
    fits = isinstance(content, list) and all(isinstance(e, dict) and {"filename", "regions"} <= set(e) for e in content)
    return content if fits else []


def _from_csv(path: Path) -> Entries:
    with path.open("rb") as file:
        if b"region_shape_attributes" not in file.read(10_000).lower():
            return []
    regions: dict[str, Entries] = defaultdict(list)
    described = {}
    for sheet in read_workbook(path, {"file", "regionshapeattributes"}.issubset).sheets:
        if faults := sheet.check([]):
            raise UserError(faults[0])
        roles = ("file", "regionshapeattributes", "regionattributes", "fileattributes")
        for given, *cells in zip(*(sheet[role] for role in roles), strict=True):
            shape, attributes, described[given] = (json.loads(cell or "{}") for cell in cells)
            regions[given] += [{"shape_attributes": shape, "region_attributes": attributes}] if shape else []
    return [{"filename": given, "regions": own, "file_attributes": described[given]} for given, own in regions.items()]


def _read_entries(labels: Collector, name: str, entries: Entries, columns: Columns) -> None:
    # Version 1 numbers a photo's regions, and version 2 lists them.
    regions = [list(own.values()) if isinstance(own := entry["regions"], dict) else own for entry in entries]
    given = (region.get("region_attributes") or {} for own in regions for region in own)
    attributes = list(dict.fromkeys(key for values in given for key, value in values.items() if value not in ("", {})))
    chosen = _label_attribute(labels.root / name, attributes, columns)
    described = {}
    for entry, own in zip(entries, regions, strict=True):
        shapes = [_shape(region, chosen) for region in own]
        if image := labels.find(name, entry["filename"]):
            labels.add(name, image, shapes, partition=partition_in_name(name))
            described[image] = entry.get("file_attributes") or {}
    if keys := list(dict.fromkeys(key for values in described.values() for key in values)):
        rows = [[image, *(str(values.get(key, "")).strip() for key in keys)] for image, values in described.items()]
        sheet = sheet_of(labels.root / name, ["filename", *keys], rows, columns)
        labels.sheets.append(ImageSheet(sheet, sheet["file"]))
    ignored = some((key for key in attributes if key != chosen), 30)
    if chosen:
        labels.notes.append(Note(f"{name}: used the attribute {chosen}{f'; ignored {ignored}' if ignored else ''}."))


def _label_attribute(path: Path, attributes: list[str], columns: Columns) -> str:
    named = {key_of(header): role for header, role in columns.items()}
    left = [key for key in attributes if named.get(key_of(key), "label") == "label"]
    by_user = [key for key in left if key_of(key) in named]
    usual = [key for key in left if role_of(key)[0] == "label"]
    likely = [key for key in left if role_of(key)[0] in ("category", "name")]
    if len(candidates := by_user or usual or likely or left) > 1:
        fix = option("columns", {candidates[0]: "label"})
        raise UserError(f"{path}: any of the attributes {some(candidates)} could be the label. Say which, as in {fix}.")
    return candidates[0] if candidates else ""


def _shape(region: dict[str, Any], attribute: str) -> Shape:
    label = (region.get("region_attributes") or {}).get(attribute, "")
    if isinstance(label, dict):
        ticked = [name for name, on in label.items() if on]
        if len(ticked) > 1:
            raise ValueError(f"a region has several labels ({some(ticked)})")
        label = "".join(ticked)
    drawn = region["shape_attributes"]
    return Shape(str(label).strip(), _box(drawn), point=drawn["name"] == "point")


def _box(drawn: dict[str, Any]) -> Box:
    match drawn["name"]:
        case "rect":
            return sized(drawn["x"], drawn["y"], drawn["width"], drawn["height"])
        case "polygon" | "polyline":
            return extent(drawn["all_points_x"], drawn["all_points_y"])
        case "circle":
            return ellipse(drawn["cx"], drawn["cy"], drawn["r"], drawn["r"])
        case "ellipse":
            degrees = math.degrees(number(drawn.get("theta", 0)))
            return ellipse(drawn["cx"], drawn["cy"], drawn["rx"], drawn["ry"], degrees)
        case "point":
            return around(drawn["cx"], drawn["cy"], 0, 0)
    raise ValueError(f"the shape '{drawn['name']}' is not known")


LAYOUT = Layout(read_via, "a VIA project or export", rank=6, options=("columns",))
