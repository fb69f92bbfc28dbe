"""Pascal VOC as LabelImg writes it: an XML file named like its photo. `ImageSets/Main` names partitions."""

import math
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from urine_lab.core.errors import UserError, counted
from urine_lab.data.file_index import comparable
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector, labelled_twice, stated_size
from urine_lab.data.readers.pairing import stem_of
from urine_lab.data.readers.reading import Layout, Reading, label_text, parse_xml, partition_named
from urine_lab.data.readers.shapes import Box, Shape, around, extent, number, rotated
from urine_lab.data.table import CORNERS


def read_voc(root: Path, files: list[str]) -> Reading | None:
    labels = Collector(root, files, "Pascal VOC")
    contents, broken = {}, {}
    for name in (name for name in files if name.lower().endswith(".xml")):
        try:
            if (top := parse_xml(root / name)).tag == "annotation":
                size = stated_size(top.findtext("size/width"), top.findtext("size/height"))
                contents[name] = _shapes(root / name, top), size
        except UserError as error:
            broken[name] = Note(str(error), "unreadable")

    listed = _listed_partitions(labels, files) if contents else {}
    hard = 0
    for name, image in labels.paired([*contents, *broken]).items():
        if name in broken:
            labels.fault(name, broken[name])
        else:
            labels.add(name, image, *contents[name], _listed_as(listed, name, image))
            hard += sum(shape.ignored for shape in contents[name][0])
    if hard:
        text = f"Ignored {counted(hard, 'object')} marked as difficult. To use such objects, clear that mark."
        labels.notes.append(Note(text, "ignored"))
    # They repeat what the XML files say.
    labels.used += [name for name in files if re.search(r"(^|/)Segmentation(Class|Object)/", name)]
    return labels.result()


def _shapes(path: Path, top: Element) -> list[Shape]:
    objects = [element for element in top.iter("object") if element.findtext("deleted", "").strip() != "1"]
    if top.find(".//object") is None and top.find(".//bndbox") is not None:
        raise UserError(f"{path} has a <bndbox> outside any <object>. Export it again as Pascal VOC.")
    return [_shape(path, element) for element in objects]


def _shape(path: Path, element: Element) -> Shape:
    label = element.findtext("name", "").strip()
    try:
        if label:
            return Shape(label, _box(element), element.findtext("difficult", "").strip().lower() in ("1", "true"))
    except ValueError:
        pass
    raise UserError(
        f"{path}: the object '{label}' needs a <name>, and a <bndbox> with numbers for {', '.join(CORNERS)}. "
        "Correct it or delete it."
    )


def _box(element: Element) -> Box:
    if (turned := element.find("robndbox")) is not None:  # roLabelImg's
        x, y, width, height, radians = (number(turned.findtext(tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        return rotated(around(x, y, width / 2, height / 2), math.degrees(radians))
    if element.find("bndbox") is None and (outline := element.find("polygon")) is not None:
        xs, ys = ([part.text for part in outline.iter() if re.fullmatch(rf"{axis}\d*", part.tag)] for axis in "xy")
        return extent(xs, ys)
    left, top, right, bottom = (element.findtext(f"bndbox/{corner}") for corner in CORNERS)
    degrees = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
    return rotated(extent([left, right], [top, bottom]), number(degrees or 0))


def _listed_partitions(labels: Collector, files: list[str]) -> dict[tuple[str, str], str]:
    """By the folder of the export, and the photo's stem."""
    lists: dict[tuple[str, str], tuple[str, str]] = {}
    joint = []
    for name in files:
        if match := re.fullmatch(r"(.*/)?ImageSets/Main/([a-z]+)\.txt", name, re.I):
            partition = partition_named(match[2])
            if not partition and match[2].lower() != "trainval":
                continue
            with labels.reading(name):
                lines = filter(None, map(str.strip, label_text(labels.root / name).splitlines()))
                keys = [(match[1] or "", _listed_stem(line)) for line in lines]
                labels.used.append(name)
                joint += [] if partition else keys
                for key in keys if partition else []:
                    first, earlier = lists.setdefault(key, (name, partition))
                    if earlier != partition:
                        labels.faults.append(
                            labelled_twice(key[1], first, str(labels.root / name), (earlier, partition))
                        )
    return dict.fromkeys(joint, "train") | {key: partition for key, (_, partition) in lists.items()}


def _listed_stem(line: str) -> str:
    return stem_of(line) if is_image(line) else comparable(unquote(posixpath.basename(line)))


def _listed_as(listed: dict[tuple[str, str], str], name: str, image: str) -> str:
    folders = name.split("/")[:-1]
    exports = ("".join(f"{folder}/" for folder in folders[:depth]) for depth in range(len(folders), -1, -1))
    return next((listed[key] for export in exports if (key := (export, stem_of(image))) in listed), "")


LAYOUT = Layout(read_voc, "a Pascal VOC file named like each photo", rank=3)
