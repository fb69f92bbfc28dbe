"""Seconds to start, resume and report a plan of 7,000 runs, without its training.

python -m experiments.sweep_scale

One arm is trained, and its records are copied under the other arms' ids, so no score here means anything.
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from experiments.common import RUN, measure, publish
from urine_lab.runs.records import RECORD_FILE, STUDY_FILE, Entry, Record, Study, run_folder

RATES = f"model.lr={','.join(f'{n}e-5' for n in range(100, 170))}"
LEFT = 10  # runs to do when it resumes
PLANS = {
    "700 arms x 10 splits": [RATES, "seed=range(10)"],
    "1,400 arms x 5 folds": [RATES, "seed=range(20)", "split=kfold"],
}


def until_training(command: list[str], folder: Path) -> float:
    """From the start of the command to that of its first run."""
    start, before = time.time(), set(folder.glob("runs/*"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as study:
        assert study.stdout
        next(line for line in study.stdout if "/7000 " in line)
        study.kill()
    new = (path / RECORD_FILE for path in set(folder.glob("runs/*")) - before)
    return round(min(Record.read(path).started for path in new if path.exists()) - start, 1)


def main(workdir: Path, name: str, options: list[str]) -> dict[str, object]:
    shared = [*RUN, "-m", "dataset=pollen23e", "trainer.steps=2", "model.size=32", f"workdir={workdir}"]
    command, folder = [*shared, *options, "study=large"], workdir / "outputs/large"
    start = until_training(command, folder)

    subprocess.run([*shared, *options[2:], "study=small"], check=True, stdout=subprocess.DEVNULL)
    (trained,) = Study.read(workdir / "outputs/small" / STUDY_FILE).comparisons[0].arms
    entries = list(Study.read(folder / STUDY_FILE).entries())

    def fill(some: list[Entry]) -> None:
        for entry in some:
            copy = run_folder(folder, entry.run_id)
            shutil.copytree(run_folder(workdir / "outputs/small", trained.runs[entry.split]), copy, dirs_exist_ok=True)
            Record.read(copy / RECORD_FILE).model_copy(update={"id": entry.run_id}).write(copy / RECORD_FILE)

    fill(entries[:-LEFT])
    resume = until_training(command, folder)
    fill(entries[-LEFT:])
    report = measure([RUN[0], "-m", "urine_lab", "report", str(folder)]).seconds
    return {"plan": name, "start": start, "resume": resume, "report": report}


if __name__ == "__main__":
    rows = []
    for plan in PLANS.items():
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(main(Path(scratch), *plan))
    publish("sweep_scale", pd.DataFrame(rows))
