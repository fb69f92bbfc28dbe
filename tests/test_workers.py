"""Who gets which run, how many there is memory for, and workers on a system that cannot fork."""

import os
from functools import partial

import psutil
import pytest
from helpers import TINY, cli, custom, runs_of, seed_store

from urine_lab.core.memory import memory_limit
from urine_lab.execution import workers
from urine_lab.execution.messages import Work, WorkerLostError
from urine_lab.execution.workers import Workers
from urine_lab.runs.records import Record
from urine_lab.tasks.training import Slot


class Scripted:
    """A run here is the number of ticks that it takes. A worker that is lost never ends one."""

    connections, started = (), True

    def __init__(self, lost=False):
        self.lost, self.given, self.ticks = lost, [], None

    def send(self, message):
        self.ticks = message[0].run
        self.given.append(self.ticks)

    def receive(self):
        if self.lost:
            raise WorkerLostError("Gone.")
        if self.ticks:
            self.ticks -= 1
            return None if self.ticks else Record(id="", status="finished", started=0, seconds=0, identity={})

    def stop(self):
        self.ticks = None


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    monkeypatch.setattr(workers, "TICK_SECONDS", 0)
    monkeypatch.setattr(workers, "record_failure", lambda run, folder, started, error: error)


def pool(scripted, slots):
    supply = iter(scripted)
    return Workers([Slot("cpu", 1)] * slots, lambda slot: next(supply), slots)


def ended(team, *runs):
    works = iter([Work(run, None) for run in runs])
    return [(work.run, record) for work, record in filter(None, team.run(partial(next, works, None)))]


def test_a_free_worker_takes_the_next_run_without_waiting_for_the_slowest():
    slow, quick = Scripted(), Scripted()
    assert [run for run, _ in ended(pool([slow, quick], 2), 50, 1, 2, 3)] == [1, 2, 3, 50]
    assert (slow.given, quick.given) == ([50], [1, 2, 3])


def test_as_many_runs_are_under_way_as_there_are_slots_at_the_time():
    team, works, counts = pool([Scripted() for _ in range(3)], 1), (Work(4, None) for _ in range(7)), []
    for number, _ in enumerate(filter(None, team.run(partial(next, works, None)))):
        counts.append(len(team.under_way))
        team.slots = [Slot("cpu", 1)] * (3 if number == 0 else 1)
    assert counts == [0, 2, 1, 0, 0, 0, 0]


def test_a_run_fails_after_three_lost_workers_but_those_lost_while_idle_do_not_count():
    assert ended(pool([Scripted(lost=True) for _ in range(3)], 1), 1) == [(1, "Gone.")]

    first = [Scripted(), Scripted()]
    team = pool([*first, Scripted(lost=True), Scripted(lost=True), Scripted()], 2)
    ended(team, 1, 1)
    for worker in first:
        worker.lost = True
    assert [record.status for _, record in ended(team, 2)] == ["finished"]


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"memory.max": 1000}, 1000),  # a container
        ("0::/", {"memory.max": "max"}, None),
        ("0::/job/step", {"job/memory.max": 2000, "job/step/memory.max": "max", "other/memory.max": 5}, 2000),
        ("1:cpu:/\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": 3000}, 3000),  # version 1
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        (None, {}, None),  # not Linux
    ],
)
def test_the_memory_limit_is_the_lowest_of_the_machine_and_its_control_groups(tmp_path, membership, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory_limit(tmp_path) == (expected or psutil.virtual_memory().total)


# Our code is refused what Windows lacks. Libraries know that they are on Linux, and keep it.
LIKE_WINDOWS = """
import builtins, multiprocessing, multiprocessing.context, os, signal, sys, types

multiprocessing.set_start_method("spawn")
for method in ("fork", "forkserver"):
    del multiprocessing.context._concrete_contexts[method]
multiprocessing.get_all_start_methods = lambda: ["spawn"]
sys.modules["dask"] = sys.modules["distributed"] = None
with open("interpreters.txt", "a") as file:
    print(sys.orig_argv, file=file)

LACKING = {
    "os": "fork killpg setsid getpgid getuid geteuid uname nice getloadavg sched_getaffinity chown mkfifo".split(),
    "signal": "SIGKILL SIGUSR1 SIGUSR2 SIGHUP SIGALRM SIGCHLD SIGPIPE alarm pthread_sigmask".split(),
}
usual_import = builtins.__import__

def guarded_import(name, globals=None, *more, **options):
    module = usual_import(name, globals, *more, **options)
    if not (globals or {}).get("__name__", "").startswith("urine_lab"):
        return module
    if name in ("fcntl", "resource", "pwd", "grp", "termios"):
        raise ModuleNotFoundError(name)
    if name in LACKING:
        return types.SimpleNamespace(**{key: own for key, own in vars(module).items() if key not in LACKING[name]})
    return module

builtins.__import__ = guarded_import
"""


def test_a_study_and_predict_need_neither_fork_nor_posix_calls_nor_dask(tmp_path, shapes):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(LIKE_WINDOWS)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    study = ["run", "-m", *custom(shapes), *TINY, "split.index=0,1", "trainer.workers=1", "study=s"]
    cli(seed_store(tmp_path), *study, env=environment)
    assert list(runs_of(tmp_path / "outputs/s")["status"]) == ["finished"] * 2
    assert (tmp_path / "interpreters.txt").read_text().count("import spawn_main") == 1
    assert "Report:" in cli(tmp_path, "predict", "outputs/s", shapes / "disc", "--out", "new", env=environment)
