"""What a study holds while it runs: its folder, its workers and its MLflow mirror."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import joblib

from urine_lab.core.errors import UserError
from urine_lab.core.storage import digest
from urine_lab.core.threads import limited
from urine_lab.execution.local import LocalWorkers
from urine_lab.execution.workers import Workers
from urine_lab.runs.runner import Run
from urine_lab.study.folder import claim_folder
from urine_lab.study.plan import Plan
from urine_lab.tasks.training import Slot
from urine_lab.tracking.mirror import Mirror
from urine_lab.tracking.store import Destination

# The settings under `hydra.launcher` that send runs to Slurm
Launcher = dict[str, Any] | None


@dataclass
class Session:
    workers: Workers
    mirror: Mirror
    device: str  # of this process
    _prepared: set[str] = field(default_factory=set)

    @property
    def capacity(self) -> str:
        slots = self.workers.slots
        return f"{len(slots)} at a time on {', '.join(dict.fromkeys(slot.device for slot in slots))}"

    def prepare(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if (key := run.task.cache_key(run.job)) not in self._prepared:
                run.task.prepare(run.job, self.device)
                self._prepared.add(key)
            if (run.job.callbacks or run.job.trainer_options) and (
                key := digest(run.job.callbacks, run.job.trainer_options)
            ) not in self._prepared:
                from urine_lab.tasks.trainer import check_trainer

                check_trainer(run.job)
                self._prepared.add(key)


def local_slots(plan: Plan, runs: int) -> list[Slot]:
    trainer, planned = plan.config.trainer, plan.runs.values()
    # A search learns from each trial before the next, and its plan does not say how large they will be.
    needs = [run.task.bytes_as_a_graph(run.job) or 0 for run in planned if trainer.on_gpu() and not plan.config.search]
    use_gpus = any(run.task.fits_on_gpu for run in planned)
    return trainer.slots(runs, use_gpus=use_gpus, bytes_as_a_graph=max(needs) if needs and all(needs) else None)


def refuse_timing_here(launcher: Launcher) -> None:
    if launcher:
        raise UserError("trainer.max_time would be measured here, not on the cluster's nodes. Give trainer.steps.")


@contextmanager
def open_session(plan: Plan, launcher: Launcher, runs: int) -> Iterator[Session]:
    """`runs` is the most that could be under way at once."""
    cluster = None
    if launcher:
        from urine_lab.execution.slurm import Cluster

        cluster = Cluster(launcher, plan.config.trainer, plan.workdir / ".cache" / "jobs" / plan.study.name)
    with ExitStack() as held:
        held.enter_context(claim_folder(plan))
        mirror = held.enter_context(Mirror(Destination.of(plan.config.tracking.uri), plan.workdir, plan.study))
        if cluster:
            workers = Workers(held.enter_context(cluster).slots(runs), cluster.start, cluster.threads)
        else:
            slots = local_slots(plan, runs)
            cores = min(joblib.cpu_count(), sum(slot.threads for slot in slots))
            workers = Workers(slots, LocalWorkers(slots).start, limited(cores))
        yield Session(held.enter_context(workers), mirror, plan.config.trainer.devices()[0])
