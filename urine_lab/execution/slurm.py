"""A Dask cluster for one study, whose workers are Slurm jobs with the settings of Hydra's submitit launcher."""

import getpass
import math
import os
import pickle
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import dask
import submitit
from distributed import Client, Scheduler, Security, SpecCluster
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from urine_lab.core.errors import UserError
from urine_lab.core.terminal import say
from urine_lab.execution.dask_cluster import DaskCluster
from urine_lab.execution.slurm_job import NO_PAGES, PRIVATE_HTTP, work_as_job
from urine_lab.execution.workers import IDLE_KEPT, LOSSES
from urine_lab.runs.runner import MEMORY_ADVICE
from urine_lab.tasks.training import Slot, Training

USUAL_JOBS = 8
_NOT_FOR_SBATCH = ("_target_", "submitit_folder", "max_num_timeout", "env_set", "host", "port", "runs_per_gpu")
# Unlike a job's own variables, these say how to reach Slurm and what the user wants of every job.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")


class SlurmCluster(DaskCluster):
    name = "Slurm"

    def __init__(self, launcher: dict[str, Any], training: Training, cache: Path, study: str) -> None:
        if not shutil.which("sbatch"):
            raise UserError("hydra/launcher=submitit_slurm needs Slurm's sbatch. Start the study on a login node.")
        if (launcher["nodes"], launcher["tasks_per_node"]) != (1, 1):
            raise UserError(
                "hydra.launcher.nodes and hydra.launcher.tasks_per_node must both be 1. For more runs at a time, "
                "raise trainer.workers."
            )
        super().__init__(launcher, training, cache, study)
        self.slots = [Slot(self.name, self.threads)] * (training.workers or USUAL_JOBS * self.runs_per_gpu)
        logs = Path(launcher["submitit_folder"]).expanduser().absolute()
        self._logs = f"The logs are in {logs.parent}."
        self.lost = (
            "A Slurm job ended early (preempted, or out of time; if out of memory, raise hydra.launcher.mem_gb "
            f"or {MEMORY_ADVICE}). {self._logs}"
        )
        self._executor = submitit.AutoExecutor(logs, cluster="slurm")
        common = {field.name for field in fields(BaseQueueConf)}
        given = {key: value for key, value in launcher.items() if key not in _NOT_FOR_SBATCH}
        # A preempted job's run goes to the next free worker, not back into the queue with it.
        given["additional_parameters"] = {"no-requeue": True} | given["additional_parameters"]
        self._executor.update_parameters(**{key if key in common else f"slurm_{key}": given[key] for key in given})
        self._jobs: dict[str, bool] = {}  # whether each has connected
        self._never_connected = 0
        self._explained = {"None", "Priority", "Resources", "Prolog"}  # the reasons of any queue need no message

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        security, host = Security.temporary(), self.launcher.get("host") or socket.gethostname()
        # Not among a job's arguments, which submitit saves for anyone to read.
        with open(self.scratch / "keys", "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as keys:
            pickle.dump(security, keys)
        options = {"protocol": "tls", "host": host, "port": self.launcher.get("port", 0), **PRIVATE_HTTP}
        try:
            with dask.config.set(NO_PAGES):
                scheduler = {"cls": Scheduler, "options": options | {"security": security}}
                cluster = SpecCluster(scheduler=scheduler, security=security)
        except RuntimeError as error:
            raise UserError(f"Cannot listen on {host}: {error}. Set hydra.launcher.host or port.") from error
        self._scheduler: Any = cluster.scheduler
        try:
            with cluster, Client(cluster, set_as_default=False) as client:
                yield client
        finally:
            self._cancel(list(self._jobs))

    def _clear(self, scratch: Path) -> None:
        self._cancel([note.stem for note in scratch.glob("*.job")])
        super()._clear(scratch)

    def _cancel(self, jobs: list[str]) -> None:
        if jobs:  # by name too, since Slurm may have given these numbers to other jobs by now
            subprocess.run(["scancel", f"--name={self.launcher['name']}", *jobs], capture_output=True)
        for job in jobs:
            self._jobs.pop(job, None)
            (self.scratch / f"{job}.job").unlink(missing_ok=True)

    def _tend(self) -> None:
        """Keep as many jobs as there is work for."""
        busy = {str(own.name): bool(own.processing) for own in list(self._scheduler.workers.values())}
        self._jobs |= dict.fromkeys(busy.keys() & self._jobs, True)
        for job in self._ended(self._jobs.keys() - busy):
            self._never_connected = 0 if self._jobs[job] else self._never_connected + 1
            self._cancel([job])
        if self._never_connected >= LOSSES and not busy:
            raise UserError(
                f"Slurm jobs end without reaching this study at {self._scheduler.address}. The nodes need this Python "
                "environment and the workdir, and must be able to connect to that address; hydra.launcher.host and "
                f"hydra.launcher.port set another. {self._logs}"
            )
        wanted = math.ceil(min(len(self.tasks), len(self.slots)) / self.runs_per_gpu)
        for _ in range(wanted - len(self._jobs)):
            self._submit()
        spare = sorted((job for job in self._jobs if not busy.get(job)), key=busy.__contains__)  # queued ones first
        self._cancel(spare[: max(0, len(self._jobs) - max(wanted, IDLE_KEPT))])

    def _ended(self, jobs: set[str]) -> set[str]:
        # Without --all, it leaves out the jobs of a hidden partition.
        query = ["squeue", "--all", "--noheader", "--format=%i %r", "--states=PD,CF,R,S", f"--user={getpass.getuser()}"]
        answer = subprocess.run(query, capture_output=True, text=True) if jobs else None
        # A controller that does not answer has not lost the jobs.
        if not answer or answer.returncode:
            return set()
        reasons = dict(line.partition(" ")[::2] for line in answer.stdout.splitlines())
        for reason in {reasons[job] for job in jobs & reasons.keys()} - self._explained:
            say(f"Slurm keeps a job waiting for this reason: {reason}. If it lasts, check hydra.launcher.", "yellow")
            self._explained.add(reason)
        return jobs - reasons.keys()

    def _submit(self) -> None:
        kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT_VARIABLES)}
        arguments = self._scheduler.address, (self.scratch / "keys").absolute(), self.runs_per_gpu
        try:
            with submitit.helpers.clean_env():  # of a study that is itself a job
                os.environ.update(kept)
                job = self._executor.submit(work_as_job, *arguments).job_id
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused a job: {str(error).strip()}\nCheck the hydra.launcher settings.") from error
        self._jobs[job] = False
        (self.scratch / f"{job}.job").touch()  # so that the next start can cancel it, if this one is killed
        say(f"Submitted Slurm job {job}.")
