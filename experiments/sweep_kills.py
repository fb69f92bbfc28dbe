"""Twenty SIGKILLs at random moments of one grid, against a clean run of it.

python -m experiments.sweep_kills
"""

import random
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from experiments.common import RUN, publish
from urine_lab.tracking import store_uri

GRID = [*RUN, "-m", "aug=exclude_one", "trainer.steps=20", "model.size=32", "study=grid"]
KILLS = 20
# From the imports to a few runs into the training
EARLIEST, LATEST = 4, 12


def main(folder: Path) -> None:
    subprocess.run([*GRID, f"workdir={folder / 'clean'}"], check=True, stdout=subprocess.DEVNULL)
    rng, done_at_kills = random.Random(0), []
    for _ in range(KILLS):
        with subprocess.Popen([*GRID, f"workdir={folder / 'killed'}"], stdout=subprocess.DEVNULL) as study:
            time.sleep(rng.uniform(EARLIEST, LATEST))
            study.kill()
        if study.returncode < 0:
            done_at_kills.append(len(list(folder.glob("killed/outputs/grid/runs/*/record.json"))))
    subprocess.run([*GRID, f"workdir={folder / 'killed'}"], check=True, stdout=subprocess.DEVNULL)

    clean, killed = (pd.read_csv(folder / name / "outputs/grid/runs.csv") for name in ("clean", "killed"))
    client = MlflowClient(store_uri(folder / "killed"))
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    children = [run.info.run_name for run in runs if "mlflow.parentRunId" in run.data.tags]
    row = {
        "kills": len(done_at_kills),
        "runs": len(clean),
        "same_metrics": clean.drop(columns="seconds").equals(killed.drop(columns="seconds")),
        "runs_in_mlflow": len(children),
        "distinct_in_mlflow": len(set(children)),
        "not_finished_in_mlflow": sum(run.info.status != "FINISHED" for run in runs),
        "runs_done_at_each_kill": " ".join(map(str, done_at_kills)),
    }
    publish("sweep_kills", pd.DataFrame([row]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
