"""CVAT for images: one XML file with the shapes of all photos."""

from pathlib import Path
from xml.etree.ElementTree import Element

from urine_lab.core.errors import UserError, some
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector, stated_size
from urine_lab.data.readers.reading import Layout, Reading, parse_xml, partition_named
from urine_lab.data.readers.shapes import Shape, around, ellipse, extent, number, rotated, sized


def read_cvat(root: Path, files: list[str]) -> Reading | None:
    labels = Collector(root, files, "CVAT XML")
    for name in (name for name in files if name.lower().endswith(".xml")):
        with labels.reading(name, "Export it again as CVAT for images."):
            with (root / name).open("rb") as file:
                if b"<annotations" not in file.read(10_000).replace(b"\0", b""):
                    continue
            if (top := parse_xml(root / name)).tag == "annotations":
                _read_file(labels, name, top)
    return labels.result()


def _read_file(labels: Collector, name: str, top: Element) -> None:
    if top.find("track") is not None:
        raise UserError(f"{labels.root / name} holds the tracks of a video. Export it as CVAT for images.")
    for entry in top.iterfind("image"):
        shapes = [shape for element in entry if element.tag != "tag" for shape in _shapes(element)]
        if image := labels.find(name, entry.attrib["name"]):
            size = stated_size(entry.get("width"), entry.get("height"))
            labels.add(name, image, shapes, size, partition_named(entry.get("subset", "")))
    tags = (tag.get("label") for tag in top.iterfind("image/tag"))
    attributes = (attribute.get("name") for attribute in top.iterfind("image/*/attribute"))
    if ignored := dict.fromkeys([*tags, *attributes]):
        labels.notes.append(Note(f"{name}: ignored the tags and attributes {some(ignored, 30)}."))


def _shapes(element: Element) -> list[Shape]:
    drawn = element.attrib
    label, degrees = drawn["label"].strip(), number(drawn.get("rotation", 0))
    points = [pair.split(",") for pair in drawn.get("points", "").split(";") if pair]
    match element.tag:
        case "box":
            box = rotated(extent([drawn["xtl"], drawn["xbr"]], [drawn["ytl"], drawn["ybr"]]), degrees)
        case "polygon" | "polyline":
            box = extent((x for x, _ in points), (y for _, y in points))
        case "ellipse":
            box = ellipse(drawn["cx"], drawn["cy"], drawn["rx"], drawn["ry"], degrees)
        case "mask":
            box = sized(drawn["left"], drawn["top"], drawn["width"], drawn["height"])
        case "points":
            return [Shape(label, around(x, y, 0, 0), point=True) for x, y in points]
        case _:
            raise ValueError(f"the shape <{element.tag}> is not known")
    return [Shape(label, box)]


LAYOUT = Layout(read_cvat, "CVAT's annotations.xml", rank=7)
