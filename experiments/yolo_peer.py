"""YOLO11n, for the Python of an environment that has `ultralytics`. It imports nothing of ours.

python experiments/yolo_peer.py train FOLDER MINUTES    FOLDER is written by experiments.detector_accuracy
python experiments/yolo_peer.py time WEIGHTS PHOTOS...
python experiments/yolo_peer.py predict WEIGHTS FOLDER OUT
"""

import csv
import json
import os
import statistics
import sys
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
# Left alone, Ultralytics keeps one core of a CPU free and reports its use over the network.
os.environ.update(OMP_NUM_THREADS=str(CORES), YOLO_OFFLINE="1", YOLO_VERBOSE="false")

import cv2  # noqa: E402
import torch  # noqa: E402
from ultralytics import YOLO, settings  # noqa: E402

# Its defaults take a step every 64 photos, which leaves a short run on a CPU with too few to learn anything.
SHORT_RUN = {"batch": 4, "nbs": 4, "optimizer": "AdamW", "lr0": 0.002, "warmup_epochs": 1, "warmup_bias_lr": 0.0}


def on_all_cores(weights: str | Path) -> YOLO:
    model = YOLO(weights)
    for event in ("on_train_start", "on_val_start", "on_predict_start"):
        model.add_callback(event, lambda _: torch.set_num_threads(CORES))
    return model


def train(folder: Path, minutes: float) -> None:
    settings.update({"mlflow": False, "sync": False})
    options = {"time": minutes / 60, "cache": "ram", "plots": False, "project": folder, "exist_ok": True, **SHORT_RUN}
    start = time.perf_counter()
    on_all_cores(os.environ.get("YOLO_WEIGHTS", "yolo11n.yaml")).train(data=folder / "data.yaml", **options)
    seconds = time.perf_counter() - start
    model = on_all_cores(folder / "train/weights/best.pt")
    with (folder / "detections.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "xmin", "ymin", "xmax", "ymax", "score", "label"])
        for image, path in json.loads((folder / "held_out.json").read_text()).items():
            boxes = model.predict(path, conf=0.001)[0].boxes.data.tolist()
            rows.writerows([image, *box, model.names[int(label)]] for *box, label in boxes)
    (folder / "seconds.json").write_text(json.dumps(seconds))


def time_prediction(weights: Path, paths: list[str]) -> None:
    model, seconds = on_all_cores(weights), []
    for photo in map(cv2.imread, paths):
        start = time.perf_counter()
        model.predict(photo)
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds) * 1000)


if __name__ == "__main__":
    if sys.argv[1] == "train":
        train(Path(sys.argv[2]).absolute(), float(sys.argv[3]))
    elif sys.argv[1] == "predict":
        # What `yolo predict save=false save_txt=true` does, but on all cores and streaming
        for _ in on_all_cores(sys.argv[2]).predict(sys.argv[3], stream=True, save_txt=True, project=sys.argv[4]):
            pass
    else:
        time_prediction(Path(sys.argv[2]), sys.argv[3:])
