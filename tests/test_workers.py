"""Who gets which run, with workers that do as they are told."""

from functools import partial

import pytest

from urine_lab.execution import workers
from urine_lab.execution.messages import Work
from urine_lab.execution.workers import WorkerLostError, Workers
from urine_lab.runs.records import Record
from urine_lab.tasks.training import Slot


class Scripted:
    """A run here is the number of ticks that it takes. A worker that is lost, or not started, never ends one."""

    connections = ()

    def __init__(self, started=True, lost=False):
        self.started, self.lost, self.given, self.ticks, self.stopped = started, lost, [], None, False

    def send(self, message):
        self.ticks = message[0].run
        self.given.append(self.ticks)

    def receive(self):
        if self.lost:
            raise WorkerLostError("Gone.")
        if self.started and self.ticks:
            self.ticks -= 1
            return None if self.ticks else Record(id="", status="finished", started=0, seconds=0, identity={})

    def stop(self):
        self.stopped = True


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


def test_a_job_that_never_leaves_the_queue_holds_up_nothing():
    queued, running = Scripted(started=False), Scripted()
    assert [run for run, _ in ended(pool([queued, running], 2), 5, 1)] == [1, 5]
    assert queued.stopped


def test_a_run_fails_after_three_lost_workers_but_those_lost_while_idle_do_not_count():
    assert ended(pool([Scripted(lost=True) for _ in range(3)], 1), 1) == [(1, "Gone.")]

    first = [Scripted(), Scripted()]
    team = pool([*first, Scripted(lost=True), Scripted(lost=True), Scripted()], 2)
    ended(team, 1, 1)
    for worker in first:
        worker.lost = True
    assert [record.status for _, record in ended(team, 2)] == ["finished"]
