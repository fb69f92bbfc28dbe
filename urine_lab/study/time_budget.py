"""Turning `trainer.max_time` into fixed work: once for a study, so that its arms stay paired and it can resume."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from urine_lab.core.storage import cached, digest
from urine_lab.core.terminal import say
from urine_lab.execution.local import away_from_the_study
from urine_lab.runs.runner import Run
from urine_lab.study.datasets import DataSets
from urine_lab.study.grid import Variant
from urine_lab.study.plan import Plan
from urine_lab.study.session import Cluster, local_slots
from urine_lab.tasks.training import Slot

# Of the time given; the rest allows for a machine that slows down.
FILLED = 0.92


def seconds_for(variant: Variant) -> float | None:
    return variant.config.model.seconds_allowed(variant.config.trainer)


def _paces(runs: list[Run], threads: int, device: str, *_: object) -> list[Any]:
    return [run.task.measure_pace(run.job, len(run.test), Slot(device, threads)) for run in runs]


def fit_into_time(
    variants: list[Variant], plan: Plan, cluster: Cluster, runs: int, data_sets: DataSets
) -> list[Variant]:
    """The variants with as much work as the slowest of the plan's runs has time for. `runs` is as for a session."""
    slot = (cluster.slots if cluster else local_slots(plan, runs))[0]
    timed = {variant.config.model.pace_kind for variant in variants if seconds_for(variant)}
    heaviest_last = sorted(plan.runs.values(), key=lambda run: (len(run.job.policy.use), len(run.job.val)))
    kinds = {
        digest(run.task.cost_identity(run.job), run.job.data.digest, run.job.policy.backend): run
        for run in heaviest_last
        if run.task.pace_kind and run.task.pace_kind in timed
    }
    sizes = {kind: (len(run.job.val), len(run.test)) for kind, run in kinds.items()}

    def measure(file: Path) -> None:
        say("Measuring the training speed, to work out how much training fits into trainer.max_time.")
        timing = partial(_paces, list(kinds.values()), slot.threads)
        (paces,) = cluster.on_workers([timing]) if cluster else [away_from_the_study(timing, slot.device)]
        file.write_text(json.dumps(paces))

    # Beside the studies, not in the cache, which users may delete.
    saved = plan.folder.parent / ".paces" / f"{digest(plan.study.name, sizes, slot.device, slot.threads)}.json"
    with FileLock(f"{saved}.lock"):
        paces = cached(saved, measure, lambda path: json.loads(path.read_text()))

    def fitted(variant: Variant) -> Variant:
        if not (seconds := seconds_for(variant)):
            return variant
        config = data_sets.suited(variant.config)
        alike = [
            pace
            for pace, run in zip(paces, kinds.values(), strict=True)
            if run.task.pace_kind == config.model.pace_kind
        ]
        model, trainer = config.model.fitted_into(FILLED * seconds, alike, config.trainer)
        return replace(variant, config=config.model_copy(update={"model": model, "trainer": trainer}))

    return list(map(fitted, variants))
