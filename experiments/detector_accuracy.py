"""Our detector beside YOLO11n at equal time, on the same labels and with one evaluator. It takes 45 minutes.

YOLO_PYTHON=<a Python with ultralytics> python -m experiments.detector_accuracy WORKDIR

What WORKDIR holds already is not trained again.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.common import RUN, measure_once, planned, publish
from experiments.yolo_data import write_yolo_data
from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import overall
from urine_lab.tasks.detector.scoring import detections

DATA = {
    "umid": ["dataset=umid", "split=official"],
    "umid-by-field": ["dataset=umid"],
    "urised2k": ["dataset=urised2k"],
}
YOLO_MINUTES = {"umid": 20, "urised2k": 6}
# Our minutes are for the whole command, so some are left for its start and its report.
OURS = [
    ("umid", "retinanet", 3),
    ("umid", "retinanet_fast", 3),
    ("urised2k", "retinanet", 6),
    ("umid-by-field", "retinanet", 3),
]
BESIDES_TRAINING = 35
FIGURES = ["val_map50", "test_map50", "test_map", "test_precision", "test_recall", "test_count_error"]
PEER = [os.environ.get("YOLO_PYTHON", "python"), str(Path(__file__).with_name("yolo_peer.py"))]


def yolo(workdir: Path, data: str, minutes: int) -> dict[str, Any]:
    (run,) = planned(workdir, *DATA[data], "model=retinanet", "split.index=0").runs.values()
    photos, folder = run.job.data, workdir / f"yolo-{data}"
    if not (folder / "seconds.json").exists():
        write_yolo_data(run, folder)
        subprocess.run([*PEER, "train", str(folder), str(minutes)], check=True)

    found = pd.read_csv(folder / "detections.csv")
    found["label"] = np.searchsorted(photos.trained_classes, found["label"].to_numpy(str))
    boxes = found[[*CORNERS, "score", "label"]].to_numpy()
    found, boxes = (rows[(boxes[:, 2:4] > boxes[:, :2]).all(axis=1)] for rows in (found, boxes))
    val, test = (
        detections(run.job, {photo: boxes[found["image"] == photos.rows["image"][photo]] for photo in rows})
        for rows in (run.job.val, run.test)
    )
    row = {"data": data, "model": "YOLO11n", "seconds": round(json.loads((folder / "seconds.json").read_text()))}
    for name, scored in (("val", val), ("test", test)):
        row |= {f"{name}_{key}": value for key, value in overall(scored.per_class(val.best_thresholds())).items()}
    return row


def ours(workdir: Path, data: str, model: str, minutes: int) -> dict[str, Any]:
    study = f"{data}-{model}-{minutes}"
    folder = workdir / "outputs" / study
    options = [f"model={model}", f"trainer.max_time={60 * minutes - BESIDES_TRAINING}", f"study={study}"]
    seconds = measure_once([*RUN, *DATA[data], *options, f"workdir={workdir}"], workdir / f"{study}.json")
    (record,) = folder.glob("runs/*/record.json")
    interval = pd.read_csv(folder / "tables/arms.csv").iloc[0][["low", "high"]].to_dict()
    steps = json.loads(record.read_text())["identity"]["budget"]["steps"]
    row = {"data": data, "model": model, "seconds": round(seconds), "steps": steps}
    return row | pd.read_csv(folder / "runs.csv").iloc[0][FIGURES].to_dict() | interval


def main(workdir: Path) -> None:
    rows = [ours(workdir, *case) for case in OURS] + [yolo(workdir, *case) for case in YOLO_MINUTES.items()]
    columns = ["data", "model", "seconds", "steps", *FIGURES[:2], "low", "high", *FIGURES[2:]]
    publish("detector_accuracy", pd.DataFrame(rows)[columns].sort_values("data", kind="stable").round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
