"""Milliseconds from a decoded photo to its boxes, with the models that experiments.detector_accuracy has trained.

YOLO_PYTHON=<a Python with ultralytics> python -m experiments.detector_speed WORKDIR
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from experiments.common import publish
from experiments.detector_accuracy import PEER
from urine_lab.data.images import decode
from urine_lab.runs.bundle import Bundle

MODELS = {
    "umid": {"retinanet": "umid-retinanet-3", "retinanet_fast": "umid-retinanet_fast-3"},
    "urised2k": {"retinanet": "urised2k-retinanet-6"},
}
PHOTOS, ROUNDS = 30, 3


def ours(bundle: Bundle, paths: list[str]) -> float:
    seconds = []
    for photo in map(decode, map(Path, paths)):
        start = time.perf_counter()
        bundle.detect(photo)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1000


def main(workdir: Path) -> None:
    rows = []
    for data, studies in MODELS.items():
        peer = workdir / f"yolo-{data}"
        paths = list(json.loads((peer / "held_out.json").read_text()).values())[-PHOTOS:]
        for _ in range(ROUNDS):
            said = subprocess.check_output([*PEER, "time", str(peer / "train/weights/best.pt"), *paths], text=True)
            rows.append((data, "YOLO11n", float(said.split()[-1])))
            rows += [
                (data, model, ours(Bundle(workdir / "outputs" / study), paths)) for model, study in studies.items()
            ]
    table = pd.DataFrame(rows, columns=["data", "model", "milliseconds"])
    publish("detector_speed", table.groupby(["data", "model"], sort=False).median().round(1).reset_index())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
