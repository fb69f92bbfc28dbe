"""Ready crops in `[<partition>/]<class>/[<class>/][<group>/]` folders."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from urine_lab.data.images import is_image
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
            groups[name] = below[0]
        partitions[name] = partition
        objects.append((name, label, 0.0, 0.0, 1.0, 1.0))
    if not objects:
        return None
    table = pd.DataFrame(objects, columns=OBJECT_COLUMNS)
    return Reading(images, partitions, table, boxed=False, relative=True, folder_groups=groups)


# Last, because nearly any folder passes for class folders.
LAYOUT = Layout(read_folders, "a folder of images for each class", rank=6)
