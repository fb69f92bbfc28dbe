"""Turning `trainer.max_time` into steps: once for a study, so that its arms stay paired and it can resume."""

import json
import math
import time
from dataclasses import replace

import numpy as np
import torch
from filelock import FileLock

from urine_lab.core.errors import UserError
from urine_lab.core.storage import cached, digest
from urine_lab.core.terminal import say
from urine_lab.runs.runner import Run
from urine_lab.study.grid import Variant
from urine_lab.study.plan import Plan
from urine_lab.tasks.fine_tuning import FineTuning
from urine_lab.tasks.training import Slot

# Of the time given; the rest allows for a machine that slows down.
FILLED = 0.92
FIRST_STEPS = 3
TRIAL_SECONDS = 6
SCORED_ROWS = {"crop": 128, "photo": 4}


def fit_into_time(variants: list[Variant], plan: Plan, slot: Slot) -> list[Variant]:
    """The variants with as many steps as the slowest of the plan's runs has time for."""
    heaviest_last = sorted(plan.runs.values(), key=lambda run: (len(run.job.policy.use), len(run.job.val)))
    kinds = {
        digest(run.task.cost_identity(run.job), run.job.data.digest, run.job.policy.backend): run
        for run in heaviest_last
        if isinstance(run.task, FineTuning)
    }
    sizes = {kind: (len(run.job.val), len(run.test)) for kind, run in kinds.items()}
    # Beside the studies, not in the cache, which users may delete.
    saved = plan.folder.parent / ".paces" / f"{digest(plan.study.name, sizes, slot.device, slot.threads)}.json"
    with FileLock(f"{saved}.lock"):
        paces = cached(
            saved,
            lambda scratch: scratch.write_text(json.dumps([_measure(run, slot) for run in kinds.values()])),
            lambda path: json.loads(path.read_text()),
        )

    def with_steps(variant: Variant) -> Variant:
        trainer = variant.config.trainer
        if trainer.max_time and not paces:
            raise UserError("trainer.max_time needs a model that is trained in steps. Leave it out.")
        if not trainer.max_time:
            return variant
        steps = min(math.floor((FILLED * trainer.max_time - besides) / step) for step, besides in paces)
        if steps < 1:
            least = max(step + besides for step, besides in paces) / FILLED
            raise UserError(f"trainer.max_time leaves no time to train: a run needs over {least:.0f} s here. Raise it.")
        return replace(variant, config=variant.config.model_copy(update={"trainer": trainer.limited_to(steps)}))

    return [with_steps(variant) for variant in variants]


def _measure(run: Run, slot: Slot) -> tuple[float, float]:
    """The seconds of one step, and those that a run spends on other things."""
    from urine_lab.tasks.study_callbacks import Progress

    task, job = run.task, run.job
    assert isinstance(task, FineTuning) and job.budget is not None
    say("Timing a few steps, to fit the schedule into trainer.max_time.")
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
        scored = (task.validations + 1) * len(job.val) + len(run.test)
        return step, max(0, trained - start - steps * step) + (time.perf_counter() - trained) / len(shown) * scored

    try:
        pace = attempt(FIRST_STEPS)
        more = min(200, int(TRIAL_SECONDS / pace[0]))
        return attempt(more) if more > FIRST_STEPS else pace
    finally:
        torch.set_num_threads(threads)
