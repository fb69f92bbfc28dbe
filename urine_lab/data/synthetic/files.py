"""The synthetic set as a lab would have it on disk."""

import csv
from pathlib import Path

from urine_lab.data.synthetic import render_crops
from urine_lab.data.synthetic.fields import render_fields
from urine_lab.data.table import CORNERS


def save_crops(root: Path) -> None:
    for number, crop in enumerate(render_crops(seed=0)):
        folder = root / crop.shape / crop.group
        folder.mkdir(parents=True, exist_ok=True)
        crop.image.save(folder / f"{number:03d}.png", compress_level=1)


def save_fields(root: Path) -> None:
    root.mkdir()
    with (root / "boxes.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["image", *CORNERS, "label"])
        for field in render_fields(seed=0):
            field.image.save(root / field.name, compress_level=1)
            sheet.writerows([(field.name, *box) for box in field.boxes] or [(field.name,)])
