"""Workers that are Slurm jobs, submitted with the settings of Hydra's submitit launcher.

The launcher's own `launch` gives a job one run and waits for all of them, even for one that was cancelled. So the
jobs are submitted here, and `squeue` tells which are left.
"""

import getpass
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import fields
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from urine_lab.core.devices import devices_for
from urine_lab.core.errors import UserError
from urine_lab.core.storage import write_text
from urine_lab.core.terminal import say
from urine_lab.execution.mailbox import Mailbox
from urine_lab.execution.workers import WorkerLostError
from urine_lab.runs.runner import MEMORY_ADVICE
from urine_lab.tasks.training import Slot, Training

USUAL_JOBS = 8
POLL_SECONDS = 5
# A job ends itself when its study has given no sign of life for this long.
ORPHAN_SECONDS = 120


class Cluster:
    def __init__(self, launcher: dict[str, Any], training: Training, post: Path) -> None:
        """`post` is a folder for this study's mailboxes, which every node can reach."""
        if not shutil.which("sbatch"):
            raise UserError("hydra/launcher=submitit_slurm needs Slurm's sbatch. Start the study on a login node.")
        if (launcher["nodes"], launcher["tasks_per_node"]) != (1, 1):
            raise UserError("A job is one task on one node. For more runs at a time, raise trainer.workers.")
        self.training, self.post, self.threads = training, post, launcher["cpus_per_task"] or 1
        self.name = launcher["name"]
        self.logs = Path(launcher["submitit_folder"]).expanduser().absolute()
        self.executor = submitit.AutoExecutor(self.logs, cluster="slurm")
        common = {field.name for field in fields(BaseQueueConf)}
        given = {key: value for key, value in launcher.items() if key not in ("submitit_folder", "max_num_timeout")}
        # A preempted job's run goes to the next free worker, not back into the queue with it.
        given["additional_parameters"] = {"no-requeue": True} | given["additional_parameters"]
        self.executor.update_parameters(
            **{key if key in common else f"slurm_{key}": value for key, value in given.items() if key != "_target_"}
        )
        self._alive: set[str] = set()
        self._asked = 0.0
        self._closed = threading.Event()

    def slots(self, runs: int) -> list[Slot]:
        return [Slot("Slurm", self.threads)] * min(self.training.workers or USUAL_JOBS, runs)

    def __enter__(self) -> Self:
        if left := [path.read_text() for path in self.post.glob("*/job")]:
            # By name too, since Slurm may have given these numbers to other jobs by now.
            subprocess.run(["scancel", f"--name={self.name}", *left], capture_output=True)
        shutil.rmtree(self.post, ignore_errors=True)
        self.post.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._heart.join()
        shutil.rmtree(self.post, ignore_errors=True)

    def _beat(self) -> None:
        while True:
            with suppress(OSError):  # the study itself reports a full disk
                write_text(self.post / "beat", str(time.time()))
            if self._closed.wait(POLL_SECONDS):
                return

    def start(self, slot: Slot) -> "SlurmWorker":
        folder = self.post / uuid.uuid4().hex
        for name in ("to_job", "to_study"):
            (folder / name).mkdir(parents=True)
        try:
            job = self.executor.submit(work_as_job, folder, self.training.accelerator, [*sys.path, os.getcwd()])
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused a job: {str(error).strip()}\nCheck the hydra.launcher settings.") from error
        (folder / "job").write_text(job.job_id)
        say(f"Submitted Slurm job {job.job_id}.")
        self._alive.add(job.job_id)
        return SlurmWorker(self, job.job_id, folder)

    def is_alive(self, job_id: str) -> bool:
        if time.monotonic() - self._asked > POLL_SECONDS:
            query = ["squeue", "--noheader", "--format=%i", "--states=PD,CF,R,S", f"--user={getpass.getuser()}"]
            answer = subprocess.run(query, capture_output=True, text=True)
            self._asked = time.monotonic()
            # A controller that does not answer has not lost the jobs.
            if answer.returncode == 0:
                self._alive = set(answer.stdout.split())
        return job_id in self._alive


class SlurmWorker:
    def __init__(self, cluster: Cluster, job_id: str, folder: Path) -> None:
        self._cluster, self._job_id, self._folder = cluster, job_id, folder
        self._mailbox = Mailbox(folder / "to_study", folder / "to_job")
        self.connections: list[Connection] = []
        self.started = False

    def send(self, message: object) -> None:
        self._mailbox.send(message)

    def receive(self) -> Any:
        alive = self._cluster.is_alive(self._job_id)
        message = self._mailbox.poll()
        self.started |= message is not None
        if message is None and not alive:
            raise WorkerLostError(
                f"A Slurm job ended early (preempted, or out of time; if out of memory, raise hydra.launcher.mem_gb "
                f"or {MEMORY_ADVICE}). The logs are in {self._cluster.logs.parent}."
            )
        return message

    def stop(self) -> None:
        subprocess.run(["scancel", self._job_id], capture_output=True)
        shutil.rmtree(self._folder, ignore_errors=True)


def work_as_job(folder: Path, accelerator: str, import_paths: list[str]) -> None:
    from urine_lab.execution.worker_loop import serve

    sys.path += [path for path in import_paths if path not in sys.path]  # where a user's own parts were found
    # submitit would ignore the first, and turn the second, its warning of the time limit, into a failed run.
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_exit_when_orphaned, args=(folder,), daemon=True).start()
    mailbox = Mailbox(folder / "to_job", folder / "to_study")
    serve(mailbox, devices_for("cpu" if accelerator == "cpu" else "auto")[0], POLL_SECONDS)


def _exit_when_orphaned(folder: Path) -> None:
    # Changes are watched, not times compared, since clocks differ between nodes.
    beat, changed = "", time.monotonic()
    while folder.exists() and time.monotonic() - changed < ORPHAN_SECONDS:
        with suppress(OSError):
            if (latest := (folder.parent / "beat").read_text()) != beat:
                beat, changed = latest, time.monotonic()
        time.sleep(1)
    os._exit(0)
