"""Ready crops in `[<partition>/]<class>/[<class>/][<group>/]` folders."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import some
from urine_lab.core.options import option
from urine_lab.data.ids import identifier
from urine_lab.data.images import is_image
from urine_lab.data.notes import Note
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading, partition_named


def read_folders(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name)]
    partitions, groups, objects = {}, {}, []
    subfolders = defaultdict(set)
    for *folders, _ in (name.split("/") for name in images):
        for depth, folder in enumerate(folders):
            subfolders[tuple(folders[:depth])].add(folder)
    for name in images:
        folders = name.split("/")[:-1]
        partition = partition_named(*folders[:1])
        if len(folders) <= (top := int(bool(partition))):
            continue
        label = folders[top]
        # Unpacking an archive often doubles its folder. Among others, one of the same name is a group, as in 1/1/.
        below = [
            folder
            for depth, folder in enumerate(folders)
            if depth > top and (folder.casefold() != label.casefold() or len(subfolders[tuple(folders[:depth])]) > 1)
        ]
        if below and partition_named(below[0]):
            partition = partition_named(below.pop(0))
        if below:
            groups[name] = "/".join(below)
        partitions[name] = partition
        objects.append((name, label, 0.0, 0.0, 1.0, 1.0))
    if not objects:
        return None
    table = pd.DataFrame(objects, columns=OBJECT_COLUMNS)
    doubts = _swapped_levels(root, table["label"].unique().tolist(), groups)
    return Reading(images, partitions, table, boxed=False, relative=True, folder_groups=groups, doubts=doubts, used=[])


def _swapped_levels(root: Path, classes: list[str], groups: dict[str, str]) -> list[Note]:
    """<patient>/<class>/ would train one patient against another."""
    inner = sorted({identifier(folders.partition("/")[0]) for folders in groups.values()})
    numbered = [bool(re.search(r"\d", name)) for name in (*classes, *inner)]
    if not inner or not all(numbered[: len(classes)]) or any(numbered[len(classes) :]):
        return []
    text = (
        f"In {root}, the outer folders ({some(classes, 3)}) look like specimens, and the inner ones ({some(inner, 3)}) "
        "like classes. Arrange them as <class>/<specimen>/, or add a sheet with the columns file, label and patient. "
        f"If the outer folders are the classes, give {option('format', 'folders')}."
    )
    return [Note(text, "unread")]


# Last, because nearly any folder passes for class folders.
LAYOUT = Layout(read_folders, "a folder of images for each class", rank=9)
