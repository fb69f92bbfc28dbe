"""Ready crops in `[<partition>/]<class>/[<class>/][<group>/]` folders."""

from pathlib import Path

import pandas as pd

from urine_lab.data.images import is_image
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Reading, partition_named


def read_folders(root: Path, files: list[str]) -> Reading | None:
    images = [name for name in files if is_image(name)]
    partitions, groups, objects = {}, {}, []
    for name in images:
        folders = name.split("/")[:-1]
        partition = partition_named(*folders[:1])
        if partition:
            del folders[0]
        if not folders:
            continue
        label, *below = folders
        # Unpacking an archive often doubles its folder.
        below = [folder for folder in below if folder.casefold() != label.casefold()]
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
