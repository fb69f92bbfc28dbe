"""Predictions as the files of labelling tools, in which a person corrects them."""

import json
import os
import posixpath
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import write_text
from urine_lab.data.file_index import comparable
from urine_lab.data.readers.prelabels import UNSAVED, marked_json, marked_xml, marked_yolo
from urine_lab.data.table import CORNERS


class _Photo(NamedTuple):
    name: str
    path: Path
    width: int
    height: int
    boxes: list[tuple[Any, ...]]  # each a label, a score and the corners


class PreLabels:
    def __init__(
        self, formats: Collection[str], classes: list[str], labels: Mapping[str, str | None], min_score: float | None
    ) -> None:
        if (labels or min_score is not None) and not formats:
            raise UserError(f"--labels and --min-score change only pre-labels. Add {' or '.join(_flags(_WRITERS))}.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"--min-score {min_score:g}: scores lie between 0 and 1.")
        spelt = {comparable(name): name for name in classes}
        if unknown := [name for name in labels if comparable(name) not in spelt]:
            raise UserError(f"--labels {unknown[0]}=...: the model's classes are {some(classes, 30)}.")
        given = {spelt[comparable(name)]: new for name, new in labels.items()}
        self.formats, self.min_score = formats, min_score
        self._names = {name: new for name in classes if (new := given.get(name, name))}
        self._photos: list[_Photo] = []

    def check(self, photos: pd.DataFrame, out: Path | None) -> None:
        for name, flag in zip(self.formats, _flags(self.formats), strict=True):
            if len(stacks := photos["path"][photos["page"].notna()].unique()):
                raise UserError(
                    f"{flag} labels whole files, and {some(stacks)} has several pages. Save each by itself."
                )
            if not out:
                raise UserError(f"{flag} writes files. Give a folder for them with --out.")
            if os.path.lexists(out / name):
                raise UserError(f"{out / name} exists, and may hold your corrections. Move it, or give another --out.")
            stems = photos.index.map(_stem)
            if name in ("voc", "yolo") and len(alike := photos.index[stems.duplicated(keep=False)]):
                raise UserError(f"{flag} would give {some(alike)} the same file. Rename one.")
            if name == "yolo" and len(lists := photos.index[stems.map(posixpath.basename) == "classes"]):
                raise UserError(f"{flag} would put the boxes of {lists[0]} in the list of classes. Rename the photo.")

    def add(self, name: str, path: Path, size: tuple[int, int], particles: pd.DataFrame) -> None:
        if self.formats:
            rows = particles[["label", "score", *CORNERS]].itertuples(index=False)
            boxes = [(self._names[label], *map(float, numbers)) for label, *numbers in rows if label in self._names]
            self._photos.append(_Photo(name, path, *size, boxes))

    def write(self, folder: Path) -> None:
        for name in self.formats:
            _WRITERS[name](folder / name, self._photos, list(dict.fromkeys(self._names.values())))


def _flags(formats: Collection[str]) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name in formats]


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _write_voc(folder: Path, photos: list[_Photo], classes: list[str]) -> None:
    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = str(value)

    for photo in photos:
        annotation = ElementTree.Element("annotation")
        add(annotation, folder=photo.path.parent.name, filename=photo.path.name, path=photo.path)
        add(ElementTree.SubElement(annotation, "size"), width=photo.width, height=photo.height, depth=3)
        add(annotation, segmented=0)
        for label, _, *corners in photo.boxes:
            element = ElementTree.SubElement(annotation, "object")
            add(element, name=label, pose="Unspecified", truncated=0, difficult=0)
            add(ElementTree.SubElement(element, "bndbox"), **dict(zip(CORNERS, map(round, corners), strict=True)))
        write_text(folder / f"{_stem(photo.name)}.xml", marked_xml(annotation))


def _write_coco(folder: Path, photos: list[_Photo], classes: list[str]) -> None:
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for number, photo in enumerate(photos, 1):
        images.append({"id": number, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for label, score, left, top, right, bottom in photo.boxes:
            box = [round(value, 2) for value in (left, top, right - left, bottom - top)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": classes.index(label) + 1,
                    "bbox": box,
                    "area": round(box[2] * box[3], 2),
                    "segmentation": [],
                    "iscrowd": 0,
                    "score": round(score, 4),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    content = {"info": {"description": UNSAVED}, "images": images, "annotations": annotations}
    write_text(folder / "annotations.json", marked_json(json.dumps(content | {"categories": categories})))


def _write_yolo(folder: Path, photos: list[_Photo], classes: list[str]) -> None:
    # LabelImg looks for the list beside each file.
    for place in {posixpath.dirname(photo.name) for photo in photos}:
        write_text(folder / place / "classes.txt", "".join(f"{name}\n" for name in classes))
    # An empty file could carry no mark, and would pass for a person's word that the photo is empty.
    for photo in (photo for photo in photos if photo.boxes):
        lines = []
        for label, _, left, top, right, bottom in photo.boxes:
            values = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            shares = (value / side for value, side in zip(values, (photo.width, photo.height) * 2, strict=True))
            lines.append(" ".join([str(classes.index(label)), *(f"{share:.6f}" for share in shares)]))
        write_text(folder / f"{_stem(photo.name)}.txt", marked_yolo("\n".join(lines)))


def _write_label_studio(folder: Path, photos: list[_Photo], classes: list[str]) -> None:
    def region(photo: _Photo, label: str, score: float, *corners: float) -> dict[str, Any]:
        sides = (photo.width, photo.height) * 2
        left, top, right, bottom = (100 * corner / side for corner, side in zip(corners, sides, strict=True))
        return {
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": photo.width,
            "original_height": photo.height,
            "score": round(score, 4),
            "value": {"x": left, "y": top, "width": right - left, "height": bottom - top, "rectanglelabels": [label]},
        }

    # Label Studio serves a file only from a folder below its document root.
    top = photos[0].path.parents[photos[0].name.count("/")].name
    tasks = [
        {
            "meta": {"description": UNSAVED} if photo is photos[0] else {},
            "data": {"image": f"/data/local-files/?d={quote(f'{top}/{photo.name}')}"},
            "predictions": [{"model_version": "Urine Lab", "result": [region(photo, *box) for box in photo.boxes]}],
        }
        for photo in photos
    ]
    write_text(folder / "tasks.json", marked_json(json.dumps(tasks)))
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true")
    choices = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    choices.extend(ElementTree.Element("Label", value=name) for name in classes)
    write_text(folder / "interface.xml", marked_xml(view))


_WRITERS: dict[str, Callable[[Path, list[_Photo], list[str]], None]] = {
    "voc": _write_voc,
    "coco": _write_coco,
    "yolo": _write_yolo,
    "label_studio": _write_label_studio,
}
