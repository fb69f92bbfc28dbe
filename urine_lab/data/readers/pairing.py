"""Finding the photo that a label file is named after."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

from urine_lab.data.file_index import comparable
from urine_lab.data.images import is_image
from urine_lab.data.readers.reading import partition_in_name, partition_of

# Exports keep photos and labels in parallel trees under these.
PARALLEL = ("images", "labels", "jpegimages", "annotations")


def stem_of(name: str) -> str:
    """Label Studio percent-encodes the names that it exports, and some tools write a.png.json."""
    stem = os.path.splitext(posixpath.basename(name))[0]
    return comparable(unquote(os.path.splitext(stem)[0] if is_image(stem) and not is_image(name) else stem))


def _place(name: str) -> tuple[str, ...]:
    return tuple(folder for folder in comparable(unquote(name)).split("/")[:-1] if folder not in PARALLEL)


def nearest(label_file: str, images: Sequence[str]) -> list[str]:
    """Of photos with one name, those that lie closest to the label file. Exports often number their photos alike."""
    if len(images) < 2:
        return list(images)
    folders, place, partition = label_file.split("/")[:-1], _place(label_file), partition_in_name(label_file)

    def closeness(image: str) -> tuple[int, ...]:
        own = image.split("/")[:-1]
        same_start = sum(takewhile(bool, map(eq, _place(image), place)))
        alike = bool(partition) and partition_of(image) == partition
        return own == folders, same_start, alike, _place(image) == place, len(set(own) & set(folders))

    best = max(map(closeness, images))
    return [image for image in images if closeness(image) == best]


def pair_by_name(label_files: Iterable[str], images: Sequence[str]) -> dict[str, list[str]]:
    """The photos that each label file may belong to; none where its photo is missing.

    A folder of labels is left out if it has no photo at all, or if its photos have their labels in the usual place.
    """
    by_stem, by_folder = defaultdict(list), defaultdict(list)
    for image in images:
        by_stem[stem_of(image)].append(image)
    for name in label_files:
        by_folder[posixpath.dirname(name)].append(name)
    in_place = {
        name: found
        for names in by_folder.values()
        for name in names
        if (found := [image for image in by_stem[stem_of(name)] if _place(image) == _place(name)])
    }
    taken = {image for found in in_place.values() for image in found}

    pairs: dict[str, list[str]] = {}
    for names in by_folder.values():
        place, partition = _place(names[0]), partition_of(names[0])
        settled = any(name in in_place for name in names)

        def may_be(image: str) -> bool:
            if settled:  # noqa: B023
                return image not in taken and _place(image)[: len(place)] == place  # noqa: B023
            return not partition or partition_of(image) in ("", partition)  # noqa: B023

        own = {
            name: nearest(name, in_place.get(name) or list(filter(may_be, by_stem[stem_of(name)]))) for name in names
        }
        reached = {image for images in own.values() for image in images}
        if settled or (reached and reached.isdisjoint(taken)):
            pairs |= own
    return pairs
