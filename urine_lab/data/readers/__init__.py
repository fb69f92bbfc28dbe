"""One reader for each layout of labels. A reader returns None for a folder that is not in its layout."""

from dataclasses import replace
from pathlib import Path

from urine_lab.data.images import is_image, list_files, other_formats
from urine_lab.data.readers.box_csv import read_box_csv
from urine_lab.data.readers.coco import read_coco
from urine_lab.data.readers.folders import read_folders
from urine_lab.data.readers.manifest import read_manifest
from urine_lab.data.readers.reading import Reading
from urine_lab.data.readers.voc import read_voc
from urine_lab.data.readers.yolo import read_yolo
from urine_lab.errors import UserError

# Class folders come last, because nearly any folder passes for them.
READERS = {
    "yolo": (read_yolo, "YOLO labels with a YAML file or classes.txt that names the classes"),
    "box_csv": (read_box_csv, "a CSV file with the columns image, xmin, ymin, xmax, ymax and label"),
    "voc": (read_voc, "a Pascal VOC file named like each photo"),
    "coco": (read_coco, "a COCO JSON file"),
    "manifest": (read_manifest, "a CSV file with the columns file and label"),
    "folders": (read_folders, "a folder of images for each class"),
}


def read(root: Path, layout: str) -> Reading:
    if layout != "auto" and layout not in READERS:
        raise UserError(f"dataset.format={layout}: choose auto, {', '.join(READERS)}.")
    files = list_files(root)
    if not any(map(is_image, files)):
        raise UserError(f"{root} holds no images (JPEG, PNG, BMP, TIFF or WebP). Check dataset.root.")
    candidates = list(READERS.values()) if layout == "auto" else [READERS[layout]]
    for reader, _ in candidates:
        if reading := reader(root, files):
            return replace(reading, notes=[*reading.notes, *other_formats(files)])
    raise UserError(f"Found no labels in {root}. Expected {'; or '.join(text for _, text in candidates)}.")
