"""A grid and a search on a real Slurm of one node."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests
from distributed import Client, Security
from helpers import ROOT, TINY, custom, in_process, runs_of, seed_store
from services import family, free_port, kill, started, statuses, wait_for

from urine_lab.execution import dask_cluster
from urine_lab.tracking.store import store_uri

pytestmark = [pytest.mark.xdist_group("slurm"), pytest.mark.usefixtures("without_pictures")]
ON_SLURM = ["hydra/launcher=submitit_slurm", "trainer.workers=2"]
WHOLE_NODE = f"hydra.launcher.cpus_per_task={os.cpu_count()}"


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
    query = ["squeue", "--all", "--noheader", "--format=%i", *(f"--states={state}" for state in states)]
    return subprocess.check_output(query, text=True).split()


def assert_private(study, workdir):
    """Only the user can read the keys, nothing answers without them, and no page is served."""
    (keys,) = workdir.glob(".cache/*/keys")
    assert (keys.stat().st_mode & 0o777, keys.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in workdir.glob("outputs/.submitit/*/*"))
    logs = "".join(log.read_text() for log in workdir.rglob("*.err"))
    address = re.search(r"Registered to: +tls://(\S+)", logs)[1]
    for protocol, security in (("tls", Security.temporary()), ("tcp", None)):
        with pytest.raises(OSError):
            Client(f"{protocol}://{address}", security=security, timeout=1)
    own = {tuple(c.laddr) for c in psutil.Process(study.pid).net_connections() if c.status == psutil.CONN_LISTEN}
    ((host, port),) = [place for place in own if place[1] != int(address.rpartition(":")[2])]
    assert host == "127.0.0.1"
    for page in ("health", "json/identity.json", "info/main/workers.html"):
        assert requests.get(f"http://{host}:{port}/{page}", timeout=30).status_code == 404


def test_a_grid_survives_a_preempted_job_and_a_killed_start_with_the_metrics_of_a_local_one(tmp_path, shapes):
    grid = ["run", "-m", *custom(shapes), *TINY, "aug=all,none", "split.index=range(3)", "study=s"]
    in_process(tmp_path, *grid, "workdir=local", f"trainer.workers={os.cpu_count()}")

    def records():
        return list(tmp_path.glob("outputs/s/runs/*/record.json"))

    with started(seed_store(tmp_path), *grid, *ON_SLURM, WHOLE_NODE) as study:
        wait_for(lambda: jobs("PD") and len(list(tmp_path.glob(".cache/*/*.job"))) == 2, pause=0.2)
        wait_for(lambda: "Registered to" in "".join(log.read_text() for log in tmp_path.rglob("*.err")), pause=0.2)
        assert_private(study, tmp_path)
        kill(study)
    (orphan,) = jobs("PD")
    subprocess.run(["scontrol", "hold", orphan], check=True)
    wait_for(lambda: not jobs("R"), pause=0.2)
    with started(tmp_path, *grid, *ON_SLURM) as study:
        wait_for(lambda: len(records()) > 1)
        assert orphan not in jobs()
        subprocess.run(["scancel", *jobs("R")], check=True)
        assert study.wait() == 0, study.said()
    assert "Its run is taken up again" in study.said() and study.said().count("Submitted Slurm job") <= 4

    ours, local = (runs_of(tmp_path / place / "outputs/s").drop(columns="seconds") for place in (".", "local"))
    pd.testing.assert_frame_equal(ours, local, check_exact=True)
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 9
    wait_for(lambda: not jobs())
    assert not list(tmp_path.glob(".cache/cluster-*"))


def test_a_search_started_as_a_job_runs_on_a_hidden_partition_with_room_for_one_job(tmp_path, shapes, monkeypatch):
    # Root sees every partition, so squeue is run as an ordinary user.
    squeue = tmp_path / "bin/squeue"
    squeue.parent.mkdir()
    squeue.write_text(
        f'#!/bin/sh\nexec setpriv --reuid=65534 --regid=65534 --clear-groups {shutil.which("squeue")} "$@"'
    )
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", f"{squeue.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "999")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "999999")  # with which srun would refuse to start a worker
    search = ["search=classifier", "search.n_trials=4", "search.folds=2", "search.pruner.reduction_factor=2", "study=s"]
    hidden = [*ON_SLURM, WHOLE_NODE, "hydra.launcher.partition=hidden"]
    assert in_process(tmp_path, "run", "-m", *custom(shapes), *TINY, *search, *hidden).count("Submitted Slurm") == 2
    trials = pd.read_csv(tmp_path / "outputs/s/trials.csv")
    assert list(trials["status"].isin(["finished", "pruned"])) == [True] * 4
    assert (tmp_path / "outputs/s/model/bundle.json").exists()
    wait_for(lambda: not jobs())


def test_a_job_that_can_never_start_is_explained(tmp_path, shapes, monkeypatch):
    def stop_at_the_reason(text, *_):
        if "waiting for this reason: PartitionConfig" in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(dask_cluster, "POLL_SECONDS", 0.2)
    monkeypatch.setattr("urine_lab.execution.slurm.say", stop_at_the_reason)
    too_many = f"hydra.launcher.cpus_per_task={os.cpu_count() + 1}"
    with pytest.raises(SystemExit, match="130"):
        in_process(tmp_path, "run", *custom(shapes), *TINY, *ON_SLURM, too_many)
    wait_for(lambda: not jobs())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("partition=nowhere", "(?s)Slurm refused a job.*partition"),
        ("setup=[exit]", "jobs end without reaching this study at tls://127.0.0.1.*outputs/.submitit"),
    ],
)
def test_jobs_that_are_refused_or_never_connect_are_explained(tmp_path, shapes, monkeypatch, setting, message):
    monkeypatch.setattr(dask_cluster, "POLL_SECONDS", 0.2)
    settings = [*ON_SLURM, "hydra.launcher.host=127.0.0.1", f"hydra.launcher.{setting}"]
    with pytest.raises(SystemExit, match=message):
        in_process(tmp_path, "run", *custom(shapes), *TINY, *settings)
    wait_for(lambda: not jobs())
