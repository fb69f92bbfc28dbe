"""Every command from start to exit, on 32 of UMID's photos and on ten times as many, with cold caches.

python -m experiments.command_speed
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import requests

from experiments.common import measure, publish
from experiments.review_client import running

COMMAND = [sys.executable, "-m", "urine_lab"]
SMALL, FIELDS, PORT = 32, 4, 5917


def photos(umid: Path, folder: Path, part: slice) -> Path:
    boxes = pd.concat(pd.read_csv(umid / f"{name}.csv") for name in ("train", "val", "test"))
    boxes = boxes[boxes["label"].isin(["rbc", "pus", "ep"])]
    names = boxes["image"].drop_duplicates().sample(frac=1, random_state=0).iloc[part]
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).symlink_to(umid / "images" / name)
    boxes[boxes["image"].isin(names)].to_csv(folder / "boxes.csv", index=False)
    return folder


def sheets(data: Path) -> tuple[Path, Path]:
    """Specimens of four photos each, and their true counts."""
    boxes, paths = pd.read_csv(data / "boxes.csv"), (data.with_name("specimens.csv"), data.with_name("manual.csv"))
    boxes["specimen"] = [f"s{number // FIELDS}" for number in pd.factorize(boxes["image"])[0]]
    boxes[["image", "specimen"]].drop_duplicates().to_csv(paths[0], index=False)
    counts = pd.crosstab(boxes["specimen"], boxes["label"].rename("class")) / FIELDS
    counts.melt(value_name="per field", ignore_index=False).to_csv(paths[1])
    return paths


def until_review_answers(data: Path, detector: Path) -> float:
    start = time.perf_counter()
    with running(data, "--model", detector, "--out", data.with_name("review")) as app:
        app.get("status")
        return round(time.perf_counter() - start, 1)


def until_the_ui_answers(workdir: Path) -> float:
    start = time.perf_counter()
    with psutil.Popen([*COMMAND, "ui", "--workdir", str(workdir), "--port", str(PORT)]) as server:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{PORT}", timeout=60).raise_for_status()
                break
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        for process in (*server.children(recursive=True), server):
            process.kill()
    return round(seconds, 1)


def timings(data: Path, scale: int, detector: Path) -> dict[str, float]:
    here, own = data.parent, ["dataset=custom", f"dataset.root={data}", "dataset.independent=true"]

    def run(name: str, *options: str) -> list[object]:
        return ["run", *own, "study=s", f"workdir={here / name}", *options]

    few_steps, grid = ["trainer.steps=5", "split.index=0,1"], here / "grid/outputs/s"
    specimens, manual = sheets(data)
    commands: dict[str, list[object]] = {
        "--help": ["--help"],
        "--version": ["--version"],
        "run --help": ["run", "--help"],
        "run, 2 epochs": run("single", "trainer.epochs=2"),
        "run -m, 4 and 40 runs of 5 steps": run("grid", *few_steps, f"seed=range({2 * scale})", "-m"),
        "report, of that study": ["report", grid],
        "paper, of that study": ["paper", grid, "--out", here / "paper"],
        "compare, that study and the single run": ["compare", grid, here / "single/outputs/s", "--out", here / "both"],
        "audit": ["audit", data, "--independent", "--out", here / "audit"],
        "predict": ["predict", detector, data, "--metadata", specimens, "--out", here / "counts"],
        "predict --choose 20": ["predict", detector, data, "--choose", 20, "--out", here / "chosen"],
        "validate": ["validate", here / "counts", "--manual", manual, "--out", here / "agreement"],
        "evaluate": ["evaluate", detector, data, "--independent", "--out", here / "scores"],
        "calibrate": ["calibrate", detector, data, "--independent", "--out", here / "calibrated"],
        "export, of the single run": ["export", here / "single/outputs/s", "--out", here / "bundle"],
    }
    seconds = {name: measure([*COMMAND, *map(str, words)]).seconds for name, words in commands.items()}
    seconds["review, until it answers"] = until_review_answers(data, detector)
    return seconds | {"ui, until it answers": until_the_ui_answers(here / "grid")}


def main(umid: Path, scratch: Path) -> None:
    own = photos(umid, scratch / "own", slice(-SMALL, None))
    options = [f"dataset.root={own}", "dataset.independent=true", "trainer.steps=60", f"workdir={scratch}", "study=d"]
    subprocess.run([*COMMAND, "run", "model=retinanet", "dataset=custom", *options], check=True)
    columns = {
        name: timings(photos(umid, scratch / name / "data", slice(scale * SMALL)), scale, scratch / "outputs/d")
        for name, scale in (("small", 1), ("large", 10))
    }
    publish("command_speed", pd.DataFrame(columns).reset_index(names="command"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(os.environ["URINE_LAB_DATA"]).absolute() / "umid", Path(place))
