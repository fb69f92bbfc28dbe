"""Studies on a real Dask cluster over TLS: two workers, each with a network and folders of its own."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub.constants
import pandas as pd
import pytest
import torch
from distributed import LocalCluster, Security
from helpers import TINY, TINY_AUTO, config, custom, in_process, runs_of, seed_store
from services import family, free_port, mirrored, started, statuses, wait_for
from tornado.iostream import SSLIOStream, StreamClosedError

from urine_lab.core.storage import file_digest
from urine_lab.execution import dask_cluster, packing
from urine_lab.models.weights import weights_file
from urine_lab.tracking.store import store_uri

pytestmark = [pytest.mark.xdist_group("dask"), pytest.mark.usefixtures("without_pictures")]
DASK = [sys.executable, "-m", "dask"]
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PRELOAD = ["--preload", "urine_lab.execution.tls"]
ADDRESS = "tls://10.0.0.1:8786"  # it exists only in the test's own namespaces

OWN_PARTS = """
import os
import time
from pathlib import Path

from pytorch_lightning import Callback

from urine_lab.tasks import study_callbacks


def mean_colour(images):
    assert "HOST" in os.environ or not images.any(), "only a worker may see the crops"
    return images.mean(dim=(2, 3))


class Witness(Callback):
    stalls = os.environ.get("STALL") == os.environ.get("HOST", "local")

    def on_train_start(self, trainer, module):
        study_callbacks.CHECKPOINT_SECONDS = 0 if self.stalls else 30
        Path(trainer.default_root_dir).mkdir(parents=True, exist_ok=True)
        with open(Path(trainer.default_root_dir, "starts.txt"), "a") as file:
            print(os.environ.get("HOST"), trainer.global_step, file=file)

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 3 and self.stalls:
            time.sleep(600)
"""


@contextmanager
def running(*program, **options):
    with subprocess.Popen(list(map(str, program)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def network(*hosts):
    """A namespace for each host, joined by a bridge in the first. Yields the words that run a program in each."""
    names = {host: f"urine-lab-{host}-{uuid.uuid4().hex[:8]}" for host in hosts}
    hub = names[hosts[0]]

    def ip(name, line):
        subprocess.run(["ip", "-n", name, *line.split()], check=True)

    with ExitStack() as made:
        for number, name in enumerate(names.values(), 1):
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode:
                assert not os.environ.get("CI"), "CI must install iproute2"
                pytest.skip("needs iproute2, and the privilege to make network namespaces")
            made.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
            if name == hub:
                ip(hub, "link add eth0 type bridge")
            else:
                ip(hub, f"link add port{number} master eth0 up type veth peer name eth0 netns {name}")
            for line in (f"address add 10.0.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip(name, line)
        yield {host: ["ip", "netns", "exec", name] for host, name in names.items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home, security = tmp_path_factory.mktemp("cluster"), Security.temporary()
    (home / "cert.pem").write_text(security.tls_ca_file)
    (home / "key.pem").write_text(security.tls_client_key)
    tls = {"CA_FILE": security.tls_ca_file}
    for role in ("SCHEDULER", "WORKER"):
        tls |= {f"{role}__CERT": security.tls_ca_file, f"{role}__KEY": security.tls_client_key}
    environment = os.environ | {f"DASK_DISTRIBUTED__COMM__TLS__{name}": value for name, value in tls.items()}
    # Empty folders hide the data, the studies and the pretrained weights from a worker.
    own, hub = tmp_path_factory.getbasetemp(), Path(huggingface_hub.constants.HF_HUB_CACHE)
    weights_file(config().model.backbone, None)  # the study's namespace has no internet
    apart = ["sh", "-c", f'mount -t tmpfs own "{own}" && mount -t tmpfs own "{hub}" && cd "{own}" && exec "$@"', "sh"]
    with network("study", "a", "b") as on, ExitStack() as held:
        scheduler = [*DASK, "scheduler", "--protocol", "tls", "--host", "10.0.0.1", *PRELOAD, *NO_DASHBOARD]
        held.enter_context(running(*on["study"], *scheduler, env=environment, cwd=home))
        workers = {}
        for host in "ab":
            worker = [*DASK, "worker", ADDRESS, "--nthreads", 1, "--local-directory", own, *PRELOAD, *NO_DASHBOARD]
            variables = environment | {"HOST": host, "TMPDIR": str(own), "HF_HUB_OFFLINE": "1"}
            workers[host] = held.enter_context(running(*on[host], *apart, *worker, env=variables))
        launcher = ["hydra/launcher=dask", f"hydra.launcher.address={ADDRESS}"]
        files = {"ca_file": "cert.pem", "client_cert": "cert.pem", "client_key": "key.pem"}
        keys = [f"hydra.launcher.tls.{name}={home / file}" for name, file in files.items()]

        def study(workdir, *arguments, keys=keys):
            (workdir / "my_parts.py").write_text(OWN_PARTS)
            return started(seed_store(workdir), "run", *arguments, *launcher, *keys, "study=s", prefix=on["study"])

        def stored(host, pattern):
            return list(Path(f"/proc/{workers[host].pid}/root{own}").glob(f"*/worker-*/urine-lab/{pattern}"))

        yield SimpleNamespace(study=study, stored=stored, workers=workers, certificate=home / "cert.pem")


WITNESS = "callbacks.witness._target_=my_parts.Witness"


def starts(workdir):
    """For each run, the host and the first step of each attempt."""
    files = workdir.glob("outputs/s/runs/*/starts.txt")
    return [[tuple(line.split()) for line in path.read_text().splitlines()] for path in files]


def test_a_search_prunes_on_both_workers_and_a_client_without_the_keys_is_refused(tmp_path, shapes, cluster):
    search = ["search=classifier", "search.n_trials=8", "search.folds=2", "search.pruner.reduction_factor=2", WITNESS]
    search.append(f"model.backbone={config().model.backbone}")
    (elsewhere := tmp_path / "stranger").mkdir()
    others = Security.temporary()
    (elsewhere / "own.pem").write_text(others.tls_client_cert + others.tls_client_key)
    # This client trusts the scheduler, so it is the scheduler that refuses.
    keys = [f"hydra.launcher.tls.ca_file={cluster.certificate}", "hydra.launcher.tls.client_cert=own.pem"]
    with (
        cluster.study(tmp_path, "-m", *custom(shapes), *TINY, *search) as study,
        cluster.study(elsewhere, *custom(shapes), *TINY, keys=keys) as stranger,
    ):
        assert (study.wait(), stranger.wait()) == (0, 1), study.said()
    assert stranger.said().startswith(f"Error: Cannot connect to the Dask scheduler at {ADDRESS}")
    trials = pd.read_csv(tmp_path / "outputs/s/trials.csv")
    assert len(trials) == 8 and set(trials["status"]) == {"finished", "pruned"}
    assert {host for run in starts(tmp_path) for host, _ in run} == {"a", "b"}
    assert "24 particles" in in_process(tmp_path, "predict", "outputs/s", shapes / "disc")


def test_features_are_extracted_and_max_time_is_measured_on_the_workers(tmp_path, shapes, cluster):
    small = [*TINY_AUTO, "model.candidates.fine_tuned=null", "aug=none", "trainer.max_time=60"]
    blocks = "model.candidates.frozen.blocks"
    small += [f"{blocks}.network=null", f"+{blocks}.mine._target_=my_parts.mean_colour"]
    with cluster.study(tmp_path, *custom(shapes), *small) as study:
        assert study.wait() == 0, study.said()
    assert "Measuring the training speed" in study.said() and "72 crops, on the workers" in study.said()
    features = {file_digest(path) for path in tmp_path.glob(".cache/features/*/*")}
    assert features and features <= {path.name for host in "ab" for path in cluster.stored(host, "*")}
    assert list(runs_of(tmp_path / "outputs/s")["status"]) == ["finished"]


def test_a_grid_has_the_metrics_of_a_local_one_although_a_worker_is_killed(tmp_path, shapes, cluster):
    grid = ["-m", *custom(shapes), *TINY, "aug=all,none", "split.index=0,1", WITNESS, "trainer.workers=2"]
    images = {file_digest(path) for path in shapes.rglob("*.png")}

    def copies():
        return {path: path.stat().st_mtime_ns for path in cluster.stored("a", "*") if path.name in images}

    def has_live_curve():
        runs = mirrored(store_uri(tmp_path))[1] if "MLflow, while" in study.said() else []
        return any(run.info.status == "RUNNING" and "curves/train_loss" in run.data.metrics for run in runs)

    def checkpoints():
        assert study.poll() is None, study.said()
        return [torch.load(path)["global_step"] for path in tmp_path.glob("outputs/s/runs/*/resume.ckpt")]

    before = copies()
    with cluster.study(tmp_path, *grid, "hydra.job.env_set.STALL=b") as study:
        wait_for(lambda: checkpoints() == [6] and study.said().count(", split") == 3, pause=0.2)
        wait_for(has_live_curve, pause=0.5)
        for process in family(cluster.workers["b"]):
            process.kill()
        assert study.wait() == 0, study.said()
    assert study.said().count("Its run is taken up again") == 1
    assert sorted(starts(tmp_path)) == [[("a", "0")]] * 3 + [[("b", "0"), ("a", "6")]]
    assert len(copies()) == len(images) and before.items() <= copies().items()
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 7 and not list(tmp_path.rglob("*.ckpt"))

    in_process(tmp_path, "run", *grid, "study=s", "workdir=local")
    ours, local = (runs_of(tmp_path / place / "outputs/s").drop(columns="seconds") for place in (".", "local"))
    pd.testing.assert_frame_equal(ours, local, check_exact=True)


def refusal(workdir, shapes, *settings):
    launcher = ["hydra/launcher=dask", *(f"hydra.launcher.{setting}" for setting in settings)]
    with pytest.raises(SystemExit) as ended:
        in_process(workdir, "run", *custom(shapes), *TINY, *launcher)
    return str(ended.value)


def test_an_address_that_is_missing_or_silent_or_needs_keys_is_explained(tmp_path, shapes, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 0.2)
    place = f"127.0.0.1:{free_port()}"
    assert "needs either hydra.launcher.address" in refusal(tmp_path, shapes)
    assert "Start the scheduler first" in refusal(tmp_path, shapes, "scheduler_file=missing.json")
    assert "Check that it runs" in refusal(tmp_path, shapes, f"address=tcp://{place}")
    assert "needs keys. Set hydra.launcher.tls.ca_file" in refusal(tmp_path, shapes, f"address=tls://{place}")
    assert "tls.client_key: there is no file" in refusal(tmp_path, shapes, f"address=tls://{place}", "tls.client_key=x")


def test_a_worker_without_the_package_is_explained(tmp_path, shapes):
    # Without the site module, Python finds the libraries but not our editable installation.
    libraries = os.environ | {"PYTHONPATH": str(Path(pd.__file__).parents[1])}
    bare, file = [sys.executable, "-S", "-m", "dask"], tmp_path / "scheduler.json"
    options = ["--scheduler-file", file, "--host", "127.0.0.1", *NO_DASHBOARD]
    with (
        running(*bare, "scheduler", "--port", 0, *options, env=libraries, cwd=tmp_path),
        running(*bare, "worker", "--no-nanny", "--local-directory", tmp_path, *options, env=libraries, cwd=tmp_path),
    ):
        wait_for(file.exists)
        assert "has no Urine Lab. Install" in refusal(tmp_path, shapes, f"scheduler_file={file}")


@pytest.fixture
def in_this_process(tmp_path):
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path, "memory_limit": 0}
    size = {"n_workers": 1, "threads_per_worker": 4, "resources": {"GPU": 1}}
    with LocalCluster(processes=False, protocol="tcp://", **size, **private) as local:
        yield local


def test_a_worker_with_another_version_or_other_code_is_explained(tmp_path, shapes, in_this_process, monkeypatch):
    address = f"address={in_this_process.scheduler_address}"
    monkeypatch.setattr(packing, "training_code", lambda: "edited")
    assert "its Urine Lab code differs" in refusal(tmp_path, shapes, address)
    monkeypatch.setattr(dask_cluster, "__version__", "99.0")
    assert "Install 99.0 there" in refusal(tmp_path, shapes, address)


def test_runs_share_a_declared_gpu_as_far_as_they_are_told(tmp_path, shapes, in_this_process):
    """The worker only says that it has one, so the runs themselves fall back to the CPU."""
    launcher = ["hydra/launcher=dask", f"hydra.launcher.address={in_this_process.scheduler_address}"]
    study = ["-m", *custom(shapes), *TINY, "split.index=0,1,2,3", "trainer.workers=4", "study=s"]
    in_process(tmp_path, "run", *study, *launcher, "hydra.launcher.runs_per_gpu=2")
    records = [json.loads(path.read_text()) for path in tmp_path.glob("outputs/s/runs/*/record.json")]
    spans = [(own["started"], own["started"] + own["seconds"]) for own in records]
    assert len(spans) == 4 and max(sum(start <= at < end for start, end in spans) for at, _ in spans) == 2


def test_a_broken_tls_connection_leaves_the_others_open():
    security = Security.temporary()
    ends = [security.get_listen_args("scheduler"), security.get_connection_args("worker")]

    async def connected():
        streams = [
            SSLIOStream(end["ssl_context"].wrap_socket(own, server_side=end is ends[0], do_handshake_on_connect=False))
            for end, own in zip(ends, socket.socketpair(), strict=True)
        ]
        await asyncio.gather(*(stream.wait_for_handshake() for stream in streams))
        return streams

    async def talk():
        (broken, gone), (healthy, peer) = await connected(), await connected()
        gone.close()
        with pytest.raises(StreamClosedError):
            await broken.write(b"anybody there?")
        answer = healthy.read_bytes(3)
        await peer.write(b"yes")
        return await answer

    assert asyncio.run(talk()) == b"yes"
