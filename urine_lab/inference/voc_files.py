"""Predictions as Pascal VOC files, to be corrected in LabelImg."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from urine_lab.data.table import CORNERS


def write_voc(target: Path, photo: Path, size: tuple[int, int], particles: pd.DataFrame) -> None:
    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = str(value)

    annotation = ElementTree.Element("annotation")
    add(annotation, folder=photo.parent.name, filename=photo.name, path=photo)
    add(ElementTree.SubElement(annotation, "size"), width=size[0], height=size[1], depth=3)
    for label, *corners in particles[["label", *CORNERS]].itertuples(index=False):
        element = ElementTree.SubElement(annotation, "object")
        add(element, name=label, pose="Unspecified", truncated=0, difficult=0)
        add(ElementTree.SubElement(element, "bndbox"), **dict(zip(CORNERS, map(round, corners), strict=True)))
    ElementTree.indent(annotation)
    target.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(annotation).write(target, encoding="utf-8")
