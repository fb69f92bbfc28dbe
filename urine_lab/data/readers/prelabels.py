"""Predictions as Pascal VOC files, to be corrected in LabelImg. They are no labels until a person has saved them."""

import hashlib
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from urine_lab.data.table import CORNERS
from urine_lab.data.worksheets import MAX_BYTES

# Labelling tools drop the comment when they save, and an edit by hand no longer fits its digest.
_MARK = "\n<!-- Predicted by Urine Lab, and not yet saved by a person: {} -->\n"
# Version 0.2.0 left no mark, but no labelling tool writes just these tags.
_UNMARKED = re.compile(
    rb"<annotation>\n  <folder.*\n  <filename>.*\n  <path>.*\n  <size>\n(?:    <.*\n){3}  </size>\n"
    rb"(?:  <object>\n    <name>.*\n    <pose>Unspecified</pose>\n    <truncated>0<.*\n    <difficult>0<.*\n"
    rb"    <bndbox>\n(?:      <.*\n){4}    </bndbox>\n  </object>\n)*</annotation>"
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(b"".join(content.split())).hexdigest()[:16]


def write_prelabels(target: Path, photo: Path, size: tuple[int, int], particles: pd.DataFrame) -> None:
    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = str(value)

    annotation = ElementTree.Element("annotation")
    add(annotation, folder=photo.parent.name, filename=photo.name, path=photo)
    add(ElementTree.SubElement(annotation, "size"), width=size[0], height=size[1], depth=3)
    add(annotation, segmented=0)
    for label, *corners in particles[["label", *CORNERS]].itertuples(index=False):
        element = ElementTree.SubElement(annotation, "object")
        add(element, name=label, pose="Unspecified", truncated=0, difficult=0)
        add(ElementTree.SubElement(element, "bndbox"), **dict(zip(CORNERS, map(round, corners), strict=True)))
    ElementTree.indent(annotation)
    content = ElementTree.tostring(annotation, encoding="utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content + _MARK.format(_digest(content)).encode())


def unsaved_prelabels(root: Path, files: list[str]) -> list[str]:
    unsaved, predicted = [], {}
    for name in (name for name in files if name.lower().endswith(".xml") and (root / name).stat().st_size < MAX_BYTES):
        content = (root / name).read_bytes()
        labels, _, mark = content.rpartition(b"<!-- Predicted by Urine Lab")
        if labels and _digest(labels).encode() in mark:
            unsaved.append(name)
        elif _UNMARKED.fullmatch(content):
            path = (root / name).absolute()
            out = next((folder.parent for folder in path.parents if folder.name == "voc"), path.parent)
            if out not in predicted:
                predicted[out] = _predicted_boxes(out / "particles.csv")
            stem = path.relative_to(out).with_suffix("").as_posix().removeprefix("voc/")
            if (boxes := predicted[out]) is None or _is_as_predicted(content, boxes.get(stem, [])):
                unsaved.append(name)
    return unsaved


def _predicted_boxes(path: Path) -> dict[str, list[list[Any]]] | None:
    try:
        rows = pd.read_csv(
            path, usecols=["image", "label", *CORNERS], dtype={"image": str, "label": str}, na_filter=False
        )
    except (OSError, ValueError):
        return None
    rows[["image", "label"]] = rows[["image", "label"]].replace(r"^'", "", regex=True)
    stems = rows["image"].str.replace(r"\.\w+$", "", regex=True)
    return {str(stem): own[["label", *CORNERS]].to_numpy().tolist() for stem, own in rows.groupby(stems)}


def _is_as_predicted(content: bytes, boxes: list[list[Any]]) -> bool:
    try:
        written = [
            (element.findtext("name"), [float(element.findtext(f"bndbox/{corner}", "")) for corner in CORNERS])
            for element in ElementTree.fromstring(content).iter("object")
        ]
    except (ElementTree.ParseError, ValueError):
        return False
    return len(written) == len(boxes) and all(
        label == box[0] and max(abs(a - b) for a, b in zip(corners, box[1:], strict=True)) < 0.51
        for (label, corners), box in zip(written, boxes, strict=True)
    )
