"""A grid and a search on a real Slurm of one node."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import ROOT, TINY, cli, custom, runs_of
from services import family, free_port, kill, started, statuses, wait_for

from urine_lab.tracking.store import store_uri

pytestmark = pytest.mark.xdist_group("slurm")
ON_SLURM = ["hydra/launcher=submitit_slurm", "trainer.workers=2"]


@pytest.fixture(scope="module", autouse=True)
def slurm():
    if not shutil.which("slurmctld") or os.geteuid():
        assert not os.environ.get("CI"), "CI must install Slurm"
        pytest.skip("needs Slurm's daemons, and root")
    # pytest's own folders have paths too long for a socket.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        script = [ROOT / "tests/local_slurm.sh", folder, str(free_port()), str(free_port())]
        with subprocess.Popen(script, stdout=subprocess.PIPE, text=True) as daemons:
            try:
                assert "ready" in daemons.stdout.readline(), [log.read_text() for log in Path(folder).glob("*.log")]
                patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
                sockets = [socket for process in family(daemons) for socket in process.net_connections()]
                assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
                yield
            finally:
                daemons.terminate()


def jobs(*states):
    query = ["squeue", "--noheader", "--format=%i", *(f"--states={state}" for state in states)]
    return subprocess.check_output(query, text=True).split()


def test_a_grid_survives_a_preempted_job_and_a_killed_start_with_the_metrics_of_a_local_one(tmp_path, shapes):
    grid = ["run", "-m", *custom(shapes), *TINY, "aug=all,none", "split.index=range(6)", "study=s"]
    cli(tmp_path, *grid, "workdir=local", f"trainer.workers={os.cpu_count()}")

    def records():
        return list(tmp_path.glob("outputs/s/runs/*/record.json"))

    with started(tmp_path, *grid, *ON_SLURM) as study:
        wait_for(records)
        kill(study)
    orphans = jobs()
    with started(tmp_path, *grid, *ON_SLURM) as study:
        before = len(records())
        wait_for(lambda: len(records()) > before + 1)
        assert orphans and not set(orphans) & set(jobs("R"))
        subprocess.run(["scancel", *jobs("R")], check=True)
        assert study.wait() == 0, study.said()
    assert "Its run is taken up again" in study.said() and study.said().count("Submitted Slurm job") <= 4

    ours, local = (runs_of(tmp_path / place / "outputs/s").drop(columns="seconds") for place in (".", "local"))
    pd.testing.assert_frame_equal(ours, local, check_exact=True)
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 15
    wait_for(lambda: not jobs())


def test_a_search_runs_with_more_jobs_than_the_cluster_has_room_for(tmp_path, shapes):
    search = ["search=classifier", "search.n_trials=6", "search.folds=2", "search.pruner.reduction_factor=2", "study=s"]
    cli(
        tmp_path,
        "run",
        "-m",
        *custom(shapes),
        *TINY,
        *search,
        *ON_SLURM,
        f"hydra.launcher.cpus_per_task={os.cpu_count()}",
    )
    trials = pd.read_csv(tmp_path / "outputs/s/trials.csv")
    assert list(trials["status"].isin(["finished", "pruned"])) == [True] * 6
    assert (tmp_path / "outputs/s/model/bundle.json").exists()
    wait_for(lambda: not jobs())


def test_a_job_that_slurm_refuses_is_explained(tmp_path, shapes):
    output = cli(tmp_path, "run", *custom(shapes), *ON_SLURM, "hydra.launcher.partition=nowhere", succeeds=False)
    assert "Slurm refused a job" in output and "partition" in output
