"""Timing a few steps of gradient descent, to fit a schedule into trainer.max_time."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from urine_lab.tasks.base import Job, Task
from urine_lab.tasks.study_callbacks import Progress
from urine_lab.tasks.training import Slot

FIRST_STEPS = 3
TRIAL_SECONDS = 6
SCORED_ROWS = {"crop": 128, "photo": 4}


def time_steps(task: Task, job: Job[Any], scored: int, slot: Slot) -> tuple[float, float]:
    """The seconds of one step, and those that a run spends on other things, such as scoring this many rows."""
    task.prepare(job, slot.device)
    threads = torch.get_num_threads()
    torch.set_num_threads(slot.threads)

    def attempt(steps: int) -> tuple[float, float]:
        ends: dict[float, float] = {}
        budget = job.budget and replace(job.budget, steps=steps)
        # A user's callbacks and loggers would take this for a run.
        short = replace(job, val=job.val[:0], budget=budget, callbacks={}, trainer_options={})
        start = time.perf_counter()
        fitted = task.fit(short, slot.device, [Progress(lambda done: ends.update({done: time.perf_counter()}))])
        trained = time.perf_counter()
        step = float(np.diff(list(ends.values())[len(ends) // 3 :]).mean())

        shown = job.train[: SCORED_ROWS[task.unit]]
        fitted.score_rows(shown)
        return step, max(0, trained - start - steps * step) + (time.perf_counter() - trained) / len(shown) * scored

    try:
        pace = attempt(FIRST_STEPS)
        more = min(200, int(TRIAL_SECONDS / pace[0]))
        return attempt(more) if more > FIRST_STEPS else pace
    finally:
        torch.set_num_threads(threads)
