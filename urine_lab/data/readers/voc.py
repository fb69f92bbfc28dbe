"""Pascal VOC as LabelImg writes it: an XML file named like its photo. `ImageSets/Main` names partitions."""

import math
import os
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pandas as pd

from urine_lab.data.file_index import comparable
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading, label_text, orphans_note, partition_named
from urine_lab.data.sheets import check_size
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError, some


def read_voc(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name) and not re.search(r"(^|/)Segmentation(Class|Object)/", name)]
    by_stem = defaultdict(list)
    for image in images:
        by_stem[_stem(image)].append(image)

    label_files: dict[str, str] = {}
    orphans, objects, sizes, faults = [], [], {}, []
    for name in (name for name in files if name.lower().endswith(".xml")):
        if not (candidates := by_stem[_stem(name)]):
            orphans.append(name)
            continue
        try:
            if (annotation := _parse(root / name)).tag == "annotation":
                image = _nearest(root, name, candidates)
                if image in label_files:
                    raise UserError(f"{root / name} and {label_files[image]} both label {image}. Keep one of them.")
                objects += [(image, *_box(root / name, element)) for element in annotation.findall("object")]
                sizes[image] = _number(annotation.findtext("size/width")), _number(annotation.findtext("size/height"))
                label_files[image] = name
        except UserError as error:
            faults.append(Note(str(error), "unreadable"))
    if not label_files and not faults:
        if "annotations.xml" in orphans:
            raise UserError(f"{root / 'annotations.xml'} is in CVAT's own format. Export as COCO, Pascal VOC or YOLO.")
        return None

    listed = _listed_partitions(root, files)
    return Reading(
        images,
        {image: listed.get(_stem(image)) or partition_named(*image.split("/")[:-1]) for image in label_files},
        pd.DataFrame(objects, columns=[*OBJECT_COLUMNS, "ignored"]),
        boxed=True,
        relative=False,
        declared_sizes=sizes,
        notes=orphans_note(orphans),
        faults=faults,
    )


def _stem(name: str) -> str:
    # Label Studio percent-encodes the names that it exports.
    return comparable(unquote(os.path.splitext(os.path.basename(name))[0]))


def _parse(path: Path) -> ElementTree.Element:
    check_size(path)
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Save it again from your labelling tool.") from error


def _nearest(root: Path, label_file: str, images: list[str]) -> str:
    """Of photos with one stem, that which has most folders in common with the label file."""
    folders = set(label_file.split("/")[:-1])
    shared = [len(folders.intersection(image.split("/")[:-1])) for image in images]
    if shared.count(max(shared)) > 1:
        raise UserError(f"{root / label_file} could belong to {some(images)}. Give the photos different names.")
    return images[shared.index(max(shared))]


def _number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return math.nan


def _box(path: Path, element: ElementTree.Element) -> tuple[object, ...]:
    label = element.findtext("name", "").strip()
    corners = [_number(element.findtext(f"bndbox/{corner}")) for corner in CORNERS]
    if not label or not all(map(math.isfinite, corners)):
        raise UserError(
            f"{path}: the object '{label}' needs a <name>, and a <bndbox> with numbers for {', '.join(CORNERS)}. "
            "Correct it or delete it."
        )
    return label, *corners, element.findtext("difficult", "").strip().lower() in ("1", "true")


def _listed_partitions(root: Path, files: list[str]) -> dict[str, str]:
    partitions: dict[str, str] = {}
    joint = []
    for name in files:
        if match := re.search(r"(?:^|/)ImageSets/Main/([a-z]+)\.txt$", name, re.I):
            lines = filter(str.strip, label_text(root / name).splitlines())
            stems = [comparable(unquote(os.path.basename(line.strip()))) for line in lines]
            if not (partition := partition_named(match[1])):
                joint += stems * (match[1].lower() == "trainval")
                continue
            for stem in stems:
                if partitions.setdefault(stem, partition) != partition:
                    raise UserError(f"{root / name} lists {stem}, as does {partitions[stem]}.txt. Keep it in one.")
    return dict.fromkeys(joint, "train") | partitions


LAYOUT = Layout(read_voc, "a Pascal VOC file named like each photo", rank=3)
