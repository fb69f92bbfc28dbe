"""The workers of a Dask cluster. Each run is a task, and Dask chooses its worker."""

import itertools
import logging
import math
import pickle
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from distributed import Client, KilledWorker, Security

import urine_lab.execution.tls  # noqa: F401
from urine_lab.core.errors import UserError
from urine_lab.core.storage import digest
from urine_lab.core.terminal import say
from urine_lab.core.version import __version__
from urine_lab.execution.files import read_files, write_files
from urine_lab.execution.messages import Learnt, Work, WorkerLostError
from urine_lab.execution.packing import Packer, home_of, unpack
from urine_lab.execution.workers import LOSSES, TICK_SECONDS, Workers
from urine_lab.runs.records import RECORD_FILE
from urine_lab.tasks.base import CHECKPOINT_FILE
from urine_lab.tasks.training import Slot, Training

POLL_SECONDS, CONNECT_SECONDS = 2, 10
for _logger in ("distributed", "distributed.client"):  # their errors reach us as exceptions too
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class DaskCluster(Workers):
    name = "Dask"
    lost = "A Dask worker left or died. Its log says why."

    def __init__(self, launcher: dict[str, Any], training: Training, cache: Path, study: str) -> None:
        self.launcher, self.training, self._cache, self._prefix = launcher, training, cache, f"cluster-{digest(study)}-"
        self.threads, self.runs_per_gpu = launcher["cpus_per_task"] or 1, launcher.get("runs_per_gpu", 1)
        if not all(isinstance(count, int) and count > 0 for count in (self.threads, self.runs_per_gpu)):
            raise UserError("hydra.launcher.cpus_per_task and runs_per_gpu must be whole numbers, from 1 up.")
        super().__init__([], lambda _: _Task(self), self.threads)
        self.features: dict[str, list[Path]] = {}  # the files that runs need, by their `cache_key`
        self.tasks: dict[int, _Task] = {}
        self.tickets, self._polled = itertools.count(), -math.inf
        self.declares_gpus = self._waiting = False

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self._cache.mkdir(parents=True, exist_ok=True)
            self.scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=self._prefix, dir=self._cache)))
            self.packer = Packer(self.scratch, self.launcher["env_set"])
            self.client = held.enter_context(self._connected())
            self.transfers = held.enter_context(ThreadPoolExecutor(4))
            self.client.subscribe_topic(self.scratch.name, self._on_event)
            self._tend()
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.tasks.clear()
        self._held.close()  # Dask cancels the tasks of a client that has gone

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        address, file = self.launcher["address"], self.launcher["scheduler_file"]
        if bool(address) == bool(file):
            raise UserError("hydra/launcher=dask needs either hydra.launcher.address or hydra.launcher.scheduler_file.")
        if file and not Path(file).is_file():  # Dask would wait for it
            raise UserError(f"hydra.launcher.scheduler_file={file} does not exist. Start the scheduler first.")
        keys = {f"tls_{name}": path for name, path in self.launcher["tls"].items() if path}
        for name, path in self.launcher["tls"].items():
            if path and not Path(path).is_file():
                raise UserError(
                    f"hydra.launcher.tls.{name}: there is no file {Path(path).absolute()}. Correct the path."
                )
        try:
            security = Security(require_encryption=bool(keys) or None, **keys)
            client = Client(
                address, scheduler_file=file, security=security, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except Exception as error:  # Dask has no class of its own for these
            raise UserError(f"Cannot connect to the Dask scheduler at {address or file}: {_why(error)}") from error
        if not (address := client.scheduler.address).startswith(("tls://", "wss://", "tcp://127.", "tcp://localhost:")):
            say(f"Your images travel to {address} unencrypted. For TLS, see docs/clusters.md.", "yellow")
        with client:
            yield client

    def clear_earlier_starts(self) -> None:
        for scratch in set(self._cache.glob(f"{self._prefix}*")) - {self.scratch}:
            self._clear(scratch)

    def _clear(self, scratch: Path) -> None:
        shutil.rmtree(scratch, ignore_errors=True)

    def _on_event(self, event: tuple[float, Sequence[Any]]) -> None:
        ticket, *message = event[1]
        if task := self.tasks.get(ticket):
            task.hear(*message)

    def _wait(self) -> None:
        time.sleep(TICK_SECONDS / 2)
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._tend()
            self._polled = time.monotonic()

    def _tend(self) -> None:
        """Follow the workers that join and leave."""
        if not (info := self.client.scheduler_info(n_workers=-1) if self.client.status == "running" else None):
            raise _scheduler_gone()
        workers = [(own["nthreads"], own["resources"].get("GPU", 0)) for own in info["workers"].values()]
        self.declares_gpus = self.training.accelerator != "cpu" and any(gpus for _, gpus in workers)
        room = sum(min(own, int(gpus * self.runs_per_gpu)) if self.declares_gpus else own for own, gpus in workers)
        waiting = bool(self.tasks) and not room
        if waiting and not self._waiting:
            say("The Dask cluster has no workers now. Runs start as soon as one joins.", "yellow")
        self._waiting = waiting
        self.slots = [Slot(self.name, self.threads)] * (self.training.workers or room or 1)

    def on_workers(self, calls: Iterable[Callable[..., Any]]) -> Iterator[Any]:
        """The results of other work than runs, as they come. A call is given its device and a `Tell`."""
        tasks = {_Task(self).submit(call, self.threads): 1 for call in calls}
        while tasks:
            self._wait()
            for task in list(tasks):
                try:
                    if not (task.receive() is None or task.ticket in self.tasks):
                        del tasks[task]
                        yield task.value
                except WorkerLostError as loss:
                    task.stop()
                    if (attempts := tasks.pop(task)) == LOSSES:
                        raise UserError(str(loss)) from loss
                    tasks[_Task(self).submit(task.call, self.threads)] = attempts + 1


class _Task:
    """To `Workers`, it is a worker that takes one run after another. Dask may place each of them anywhere."""

    connections = ()

    def __init__(self, cluster: DaskCluster) -> None:
        self._cluster, self.ticket, self.started = cluster, -1, False

    def send(self, message: Any) -> None:
        self.submit(*message)

    def submit(self, call: Callable[..., Any], threads: int) -> Self:
        cluster, run = self._cluster, call.run if isinstance(call, Work) else None
        accelerator = "cpu" if run and not run.task.fits_on_gpu else cluster.training.accelerator
        features = cluster.features.get(run.task.cache_key(run.job), ()) if run and cluster.features else ()
        parcel = pickle.dumps(cluster.packer.pack(call, accelerator, features))
        self.call, self.ticket, self.started = call, next(cluster.tickets), False
        self._inbox: deque[Any] = deque()
        self._transfers: deque[Future[None]] = deque()
        cluster.tasks[self.ticket] = self
        # A power of two as the unit, so that the shares add up without rounding
        share = {"GPU": 1024 // cluster.runs_per_gpu / 1024} if cluster.declares_gpus and accelerator != "cpu" else None
        executor = cluster.client.get_executor(pure=False, resources=share)
        self._future = executor.submit(_entry(), __version__, parcel, self.ticket, threads, CHECKPOINT_FILE)
        return self

    def hear(self, address: str, kind: str, content: Any) -> None:
        """In the client's event loop, which must not wait."""
        if kind == "started" and self.started:
            # Dask has begun it again elsewhere, but without its last checkpoint.
            self._inbox.append(WorkerLostError(self._cluster.lost))
        elif kind == "started":
            self.started, self._address, self._store = True, address, content
        elif kind in ("Lacking", "checkpoint") and address == self._address:
            transfer = self._supply if kind == "Lacking" else self._bring_back
            self._transfers.append(self._cluster.transfers.submit(transfer, content))
        elif kind in ("Learnt", "float"):
            self._inbox.append(Learnt(content) if kind == "Learnt" else content)

    def _supply(self, digests: list[str]) -> None:
        for contents in self._cluster.packer.messages(digests):
            if self.ticket not in self._cluster.tasks:
                return
            try:
                self._cluster.client.run(write_files, self._store, contents, workers=[self._address])
            except OSError as error:
                raise WorkerLostError(f"Cannot send files to the Dask worker at {self._address}: {error}.") from error

    def _bring_back(self, scratch: str) -> None:
        answers = self._cluster.client.run(read_files, scratch, workers=[self._address], on_error="ignore")
        if isinstance(self.call, Work) and (files := answers.get(self._address)) and not self._future.done():
            folder = self.call.folder.relative_to(home := home_of(self.call))
            # The record comes with the result, after all that it vouches for.
            own = {name: content for name, content in files.items() if folder in Path(name).parents}
            write_files(home, {name: content for name, content in own.items() if Path(name).name != RECORD_FILE})

    def receive(self) -> Any:
        if self.ticket not in self._cluster.tasks:
            return None
        while self._transfers and self._transfers[0].done():
            self._transfers.popleft().result()
        if self._transfers:  # a run's next attempt must find its checkpoint at rest
            return None
        if self._inbox:
            if isinstance(message := self._inbox.popleft(), WorkerLostError):
                raise message
            return message
        if not self._future.done():
            return None
        del self._cluster.tasks[self.ticket]
        if self._future.cancelled():
            raise _scheduler_gone()
        if isinstance(error := self._future.exception(), WorkerLostError | KilledWorker):
            raise error if isinstance(error, WorkerLostError) else WorkerLostError(self._cluster.lost)
        if error:
            where = f"The Dask worker at {self._address}" if self.started else "A Dask worker"
            raise UserError(f"{where} cannot go on: {str(error).rstrip('.')}.\nFinished runs are kept.") from error
        if isinstance(self.call, Work):
            unpack(self.call, self._future.result().files)
        self.value = pickle.loads(self._future.result().value)
        return self.value

    def stop(self) -> None:
        if self._cluster.tasks.pop(self.ticket, None) and self._cluster.client.status == "running":
            self._future.cancel()


def _scheduler_gone() -> UserError:
    return UserError(
        "The Dask scheduler has gone. Finished runs are kept. Restart the scheduler and its workers, then run the "
        "same command again."
    )


def _why(error: Exception) -> str:
    cause = str(error.__cause__ or error)
    keys = "hydra.launcher.tls.ca_file, hydra.launcher.tls.client_cert and hydra.launcher.tls.client_key"
    if "ssl_context" in cause:
        return f"an address at tls:// needs keys. Set {keys}."
    if "ConnectionRefused" in cause:
        return "nothing listens there. Check that it runs at this address and port."
    return f"{cause.rstrip('.')}. Check that it runs at this address, and for tls:// that {keys} name its own keys."


def _entry() -> Callable[..., Any]:
    """An inner function travels whole, so a scheduler needs no Urine Lab, and a worker can say that it has none."""

    def urine_lab_run(version: str, parcel: bytes, *arguments: Any) -> Any:
        import socket
        from importlib import import_module, util

        found = import_module("urine_lab").__version__ if util.find_spec("urine_lab") else None
        if found != version:
            has = f"Urine Lab {found}" if found else "no Urine Lab"
            raise RuntimeError(f"on {socket.gethostname()} it has {has}. Install {version} there, and restart it")
        return import_module("urine_lab.execution.dask_task").carry_out(pickle.loads(parcel), *arguments)

    return urine_lab_run
