"""A study, the detector and `predict` on a GPU, from start to exit with cold caches, each beside its peer.

YOLO_PYTHON=<a Python with ultralytics> python -m experiments.gpu_speed [PART ...]

The parts are study, peer and detector. With some, the table keeps its rows of the others.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.common import RUN, measure, other_rows, planned, publish
from experiments.detector_accuracy import PEER
from experiments.study_speed import peer_command

STEPS, RUNS, PHOTOS = 700, 120, 1000
STUDY = ["aug=exclude_one", "dataset=urised2k", f"trainer.steps={STEPS}", "trainer.cuda_graphs=true"]
DETECTOR = ["model=retinanet", "dataset=umid", "split=official", "trainer.cuda_graphs=true"]
Rows = Iterator[dict[str, Any]]


def study(workdir: Path) -> Rows:
    seconds = measure([*RUN, "-m", *STUDY, "study=s", f"workdir={workdir}"]).seconds
    runs = pd.read_csv(workdir / "outputs/s/runs.csv")
    yield {"work": f"{len(runs)} runs", "seconds": seconds, "score": runs["test_balanced_accuracy"].mean()}


def peer(workdir: Path) -> Rows:
    """It trains one run after another, so a few give the time of all."""
    command = [*peer_command(planned(workdir, *STUDY), workdir / "peer"), f"+steps={STEPS}", "+aug=all"]
    one, three = (measure([*command, f"+split={splits}"]).seconds for splits in ("0", "0,1,2"))
    yield {"work": "1 run", "seconds": one}
    yield {"work": "3 runs", "seconds": three}
    yield {"work": f"{RUNS} runs, extrapolated", "seconds": round(one + (RUNS - 1) * (three - one) / 2)}


def detector(workdir: Path) -> Rows:
    seconds = measure([*RUN, *DETECTOR, "study=d", f"workdir={workdir}"]).seconds
    yield {
        "work": "training",
        "seconds": seconds,
        "score": pd.read_csv(workdir / "outputs/d/runs.csv")["test_map50"][0],
    }

    (run,) = planned(workdir, *DETECTOR).runs.values()
    labelled, folder, out = run.job.data, workdir / "photos", str(workdir / "out")
    folder.mkdir()
    for number, name in zip(range(PHOTOS), itertools.cycle(labelled.rows["image"])):
        (folder / f"{number}.jpg").symlink_to(labelled.root / name)
    predict = [sys.executable, "-m", "urine_lab", "predict", str(workdir / "outputs/d"), str(folder), "--out", out]
    commands = {
        "predict --accelerator gpu": [*predict, "--accelerator", "gpu"],
        "predict --accelerator cpu": [*predict, "--accelerator", "cpu"],
        # Untrained, it finds nothing, and so has the least to do.
        "YOLO11n": [*PEER, "predict", "yolo11n.yaml", str(folder), str(workdir / "yolo")],
    }
    for name, command in commands.items():
        yield {"work": f"{name}, {PHOTOS} photos", "seconds": measure(command).seconds}


def main(parts: list[str]) -> None:
    rows = other_rows("gpu_speed", "part", parts)
    for part in (study, peer, detector):
        if part.__name__ in parts:
            with tempfile.TemporaryDirectory() as workdir:
                rows += [{"part": part.__name__, **row} for row in part(Path(workdir))]
    publish("gpu_speed", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(sys.argv[1:] or ["study", "peer", "detector"])
