"""One of our runs' splits as a YOLO data set, with the labels that our detector trains on."""

import json
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from urine_lab.data.images import decode
from urine_lab.data.photos import POINT_REACH
from urine_lab.data.table import CORNERS
from urine_lab.runs.runner import Run


def write_yolo_data(run: Run, folder: Path) -> None:
    """YOLO knows neither points nor ignored regions.

    So a point becomes a box of its class's usual size, and an ignored region is painted over.
    """
    photos = run.job.data
    regions, names = photos.regions(run.job.train, "trained").sort_values("role", kind="stable"), photos.rows["image"]
    for partition, rows in (("train", run.job.train), ("val", run.job.val)):
        for kind in ("images", "labels"):
            (folder / kind / partition).mkdir(parents=True, exist_ok=True)
        for photo in rows:
            original = np.asarray(decode(photos.root / names[photo]))
            pixels, size, lines = original.copy(), np.tile(original.shape[1::-1], 2), []
            present = regions[regions["photo"] == photo]
            for role, label, *corners in present[["role", "trained", *CORNERS]].itertuples(index=False):
                centre = np.tile(np.reshape(corners, (2, 2)).mean(axis=0), 2)
                box = centre + (corners - centre) / (POINT_REACH if role == "point" else 1)
                left, top, right, bottom = box.clip(0, size).astype(int)
                region = np.s_[top:bottom, left:right]
                pixels[region] = np.median(original[::8, ::8], axis=(0, 1)) if role == "ignore" else original[region]
                if role != "ignore":
                    shares = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]) / size
                    lines.append(" ".join(map(str, [photos.trained_classes.index(label), *shares])))
            Image.fromarray(pixels).save(folder / f"images/{partition}/{photo}.bmp")
            (folder / f"labels/{partition}/{photo}.txt").write_text("\n".join(lines))

    held_out = {name: str(photos.root / name) for name in names[[*run.job.val, *run.test]]}
    (folder / "held_out.json").write_text(json.dumps(held_out))
    layout = {"path": str(folder), "train": "images/train", "val": "images/val", "names": photos.trained_classes}
    (folder / "data.yaml").write_text(yaml.safe_dump(layout))
