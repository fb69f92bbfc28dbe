"""YOLO: a text file of boxes or polygons for each photo, beside it or under `labels/`."""

import math
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.data.notes import Note
from urine_lab.data.readers.collector import Collector
from urine_lab.data.readers.pairing import stem_of
from urine_lab.data.readers.reading import Layout, Reading, label_text
from urine_lab.data.readers.shapes import Box, Shape
from urine_lab.data.readers.yolo_exports import (
    ClassList,
    Partitions,
    agreed_classes,
    is_class_list,
    lists_for,
    read_class_list,
    settle,
)

# A fraction of the image's side may overshoot a little, but not this far.
_MOST = 1.5


class _Line(NamedTuple):
    number: int
    class_index: int
    box: Box
    has_confidence: bool


def read_yolo(root: Path, files: list[str], background_photos: bool = True) -> Reading | None:
    labels = Collector(root, files, "YOLO")
    stems = set(map(stem_of, labels.images))
    texts = [name for name in files if name.lower().endswith(".txt") and not is_class_list(name)]
    pairs = labels.paired(name for name in texts if stem_of(name) in stems or _holds_numbers(root / name))
    if not pairs:
        return labels.result()
    lists = [own for name in filter(is_class_list, files) if (own := read_class_list(root, name))]
    listings = {}
    for own in (own for own in lists if own.settings):
        with labels.reading(own.name):
            listings[own.name] = Partitions(root, files, labels.images, own)
    covered = {name: {image for _, images in own.entries for image in images} for name, own in listings.items()}

    label_folders = set(map(posixpath.dirname, pairs))
    exports: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    by_place: dict[tuple[str, str], list[ClassList]] = {}
    for name, image in pairs.items():
        place = posixpath.dirname(name), posixpath.dirname(image)
        near = by_place[place] = by_place.get(place) or lists_for(place, lists, label_folders)
        key = tuple(own.name for own in lists if own in near or image in covered.get(own.name, ()))
        exports[key][name] = image
    for key, members in exports.items():
        _read_export(labels, [own for own in lists if own.name in key], members)
    if labels.partitions:
        _apply_partitions(labels, listings, set(pairs.values()), background_photos)
    return labels.result(relative=True)


def _holds_numbers(path: Path) -> bool:
    with path.open("rb") as file:
        return not file.read(200).removeprefix(b"\xef\xbb\xbf").strip(b"0123456789.,-+eE \t\r\n")


def _read_export(labels: Collector, lists: list[ClassList], pairs: dict[str, str]) -> None:
    root = labels.root
    with_keypoints = any("kpt_shape" in own.settings for own in lists)
    contents = {}
    for name in pairs:
        with labels.reading(name):
            contents[name] = _lines(root / name, with_keypoints)
    if not contents:
        return
    labels.used += [*contents, *(own.name for own in lists)]
    first = next(iter(contents))
    with labels.reading(first):
        classes = agreed_classes(root, lists, posixpath.dirname(first))
        for name, line in ((name, line) for name, lines in contents.items() for line in lines):
            if line.class_index not in classes:
                raise UserError(
                    f"{root / name}, line {line.number}: class {line.class_index} is not in "
                    f"{some(own.name for own in lists)}, which has only {counted(len(classes), 'name')}. The list has "
                    "probably been overwritten, as LabelImg does, so none of its names can be trusted. Restore the "
                    "whole list in its first order, or correct the line."
                )
        for name, lines in contents.items():
            labels.add(name, pairs[name], [Shape(classes[line.class_index], line.box) for line in lines])
    if scored := [name for name, lines in contents.items() if any(line.has_confidence for line in lines)]:
        text = f"Ignored the confidence column of {counted(len(scored), 'label file')}, and took every box as a label"
        labels.notes.append(Note(f"{text}: {some(scored, 3)}."))


def _lines(path: Path, with_keypoints: bool) -> list[_Line]:
    lines = []
    for number, line in enumerate(label_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.replace(",", ".").split())
            values = values[:4] if with_keypoints else values
            fractions = math.isfinite(sum(values)) and min(values) >= 1 - _MOST and max(values) <= _MOST
            if not (index.is_integer() and len(values) >= 4 and fractions):
                raise ValueError
        except ValueError:
            raise UserError(
                f"{path}, line {number}: '{line.strip()[:80]}' is not a box. Write 'class x y width height', or a "
                "class and a polygon's points, with a whole number for the class and fractions of the image's sides."
            ) from None
        lines.append(_Line(number, int(index), _box(values[: len(values) // 2 * 2]), len(values) % 2 == 1))
    return lines


def _box(values: list[float]) -> Box:
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])


def _apply_partitions(labels: Collector, listings: dict[str, Partitions], paired: set[str], backgrounds: bool) -> None:
    listed: dict[str, set[str]] = defaultdict(set)
    empty: set[str] = set()
    for listing in listings.values():
        labels.used += listing.used
        labels.notes += listing.notes
        for partition, images in listing.entries:
            for image in images:
                listed[image].add(partition)
            # An entry without any label file has not been labelled.
            if backgrounds and not paired.isdisjoint(images):
                empty |= set(images) - paired
    partitions, leaks = settle(listed, some(listings))
    labels.partitions |= {
        image: name for image, name in partitions.items() if image in labels.partitions or image in empty
    }
    labels.notes += leaks
    if empty:
        text = (
            f"{some(listings)} lists {counted(len(empty), 'photo')} without a label file, which count as empty, as in "
            f"Ultralytics. If they are only not labelled yet, set {option('background_photos', False)}."
        )
        labels.notes.append(Note(text, "empty"))


LAYOUT = Layout(
    read_yolo, "YOLO labels with a YAML file or classes.txt that names the classes", 1, options=("background_photos",)
)
