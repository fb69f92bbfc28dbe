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
from urine_lab.tracking.store import store_uri

GRID = [*RUN, "-m", "aug=exclude_one", "trainer.steps=20", "model.size=32", "study=grid"]
KILLS = 20
# Counted in runs, so that all the kills fit into the grid on a machine of any speed
MOST_RUNS_BETWEEN = 4


def main(folder: Path) -> None:
    subprocess.run([*GRID, f"workdir={folder / 'clean'}"], check=True, stdout=subprocess.DEVNULL)
    rng, done_at_kills = random.Random(0), []

    def done() -> int:
        return len(list(folder.glob("killed/outputs/grid/runs/*/record.json")))

    for _ in range(KILLS):
        with subprocess.Popen([*GRID, f"workdir={folder / 'killed'}"], stdout=subprocess.DEVNULL) as study:
            runs_first = rng.randint(0, MOST_RUNS_BETWEEN)
            wanted = done() + runs_first
            while done() < wanted and study.poll() is None:
                time.sleep(0.05)
            time.sleep(rng.uniform(0, 1 if runs_first else 4))  # within a run, or within the start
            study.kill()
        if study.returncode < 0:
            done_at_kills.append(done())
    subprocess.run([*GRID, f"workdir={folder / 'killed'}"], check=True, stdout=subprocess.DEVNULL)

    clean, killed = (pd.read_csv(folder / name / "outputs/grid/runs.csv") for name in ("clean", "killed"))
    client = MlflowClient(store_uri(folder / "killed"))
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    children = [run.info.run_name for run in runs if run.data.tags["kind"] == "split"]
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
