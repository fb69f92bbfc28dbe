"""`urine-lab predict` beside `yolo predict`, from start to exit, with the models of experiments.detector_accuracy.

YOLO_PYTHON=<a Python with ultralytics> python -m experiments.predict_speed WORKDIR
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from experiments.common import measure, publish
from experiments.detector_accuracy import PEER
from experiments.detector_speed import MODELS
from urine_lab.inference.export import export

COUNTS = (1, 100, 1000)


def main(workdir: Path, scratch: Path) -> None:
    peer, rows = workdir / "yolo-umid", []
    photos = sorted(Path(next(iter(json.loads((peer / "held_out.json").read_text()).values()))).parent.iterdir())
    bundles = {model: workdir / "outputs" / study for model, study in MODELS["umid"].items()}
    export(bundles["retinanet"], bundles.setdefault("retinanet, exported", scratch / "exported"))
    for count in COUNTS:
        folder, out = scratch / str(count), str(scratch / "out")
        folder.mkdir()
        for number, photo in enumerate(itertools.islice(itertools.cycle(photos), count)):
            (folder / f"{number}.jpg").symlink_to(photo)
        commands = {"YOLO11n": [*PEER, "predict", str(peer / "train/weights/best.pt"), str(folder), out]}
        for model, bundle in bundles.items():
            commands[model] = [sys.executable, "-m", "urine_lab", "predict", str(bundle), str(folder), "--out", out]
        rows += [{"photos": count, "model": model, **measure(command)._asdict()} for model, command in commands.items()]
    publish("predict_speed", pd.DataFrame(rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(sys.argv[1]).absolute(), Path(place))
