"""The settings of model=auto: its candidates, and which of them its time allows."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.core.settings import Seconds
from urine_lab.data.crops import Crops, Particles
from urine_lab.tasks.auto.fitting import choose_and_fit
from urine_lab.tasks.auto.predictor import members_in, predictor
from urine_lab.tasks.auto.selection import spread_over_groups
from urine_lab.tasks.base import Budget, Fitted, Graph, Job, Task, on_gpu
from urine_lab.tasks.classifier.settings import Classifier
from urine_lab.tasks.hybrid.settings import Hybrid
from urine_lab.tasks.training import Slot, Training

if TYPE_CHECKING:
    from pytorch_lightning import Callback

Candidate = Annotated[Hybrid | Classifier, Field(discriminator="task")]
# Every average of the candidates is scored.
MOST_CANDIDATES = 8
# Fine-tuning for fewer steps is not worth its time.
LEAST_STEPS = 60
# Of a hybrid's extraction, for fitting its classifier on each fold
FITTING_SHARE = 0.15


class Auto(Task):
    task: Literal["auto"]
    pace_kind: ClassVar[str] = "auto"
    candidates: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], Candidate | None]
    folds: int = Field(ge=2)
    most_per_group: PositiveInt | None
    default_time: Seconds
    order: tuple[str, ...]
    remarks: tuple[str, ...] = Field(default=(), exclude=True)  # on what the time has left out

    @model_validator(mode="after")
    def _can_be_tried(self) -> Self:
        if not 1 <= len(self.active) <= MOST_CANDIDATES:
            raise ValueError(f"model.candidates needs 1 to {MOST_CANDIDATES} candidates")
        if sum(isinstance(candidate, Classifier) for candidate in self.active.values()) > 1:
            raise ValueError("only one of model.candidates can be fine-tuned; to compare networks, sweep or search")
        return self

    @property
    def active(self) -> dict[str, Hybrid | Classifier]:
        """Those that `order` does not list come last."""
        return {name: own for name in (*self.order, *self.candidates) if (own := self.candidates.get(name))}

    @property
    def _fine_tuned(self) -> Classifier | None:
        return next((own for own in self.active.values() if isinstance(own, Classifier)), None)

    def suited_to(self, data: Crops) -> Self:
        return self.model_copy(update={"candidates": {name: own.suited_to(data) for name, own in self.active.items()}})

    def adaptations(self) -> list[str]:
        averages = ", and their averages" if len(self.active) > 1 else ""
        return [f"model=auto tries {', '.join(self.active)}{averages}.", *self.remarks]

    def why_not_augmented(self) -> str | None:
        reason = "model=auto augments only its fine-tuned candidate, which is left out or does not fit the time"
        return None if self._fine_tuned else f"{reason}. Raise trainer.max_time, or use model=classifier"

    def identity(self, policy: Policy) -> dict[str, Any]:
        candidates = [(name, own.identity(_policy_for(own, policy))) for name, own in self.active.items()]
        return self.model_dump(mode="json", exclude={"default_time", "order"}) | {"candidates": candidates}

    def _learnt_from(self, data: Crops, rows: np.ndarray, seed: int) -> np.ndarray:
        return spread_over_groups(data.rows.iloc[rows], self.most_per_group, seed)

    def budget(self, policy: Policy, training: Training, data: Crops, train: np.ndarray) -> Budget | None:
        """That of each fit of the fine-tuned candidate."""
        tuned = self._fine_tuned
        return tuned.budget(policy, training, data, self._learnt_from(data, train, 0)) if tuned else None

    def _job_for(self, candidate: Task, job: Job[Crops], train: np.ndarray) -> Job[Crops]:
        own = replace(job, train=train, val=train[:0], policy=_policy_for(candidate, job.policy))
        return own if isinstance(candidate, Classifier) else replace(own, budget=None, callbacks={}, trainer_options={})

    def seconds_allowed(self, training: Training) -> float | None:
        return training.max_time or (None if training.steps or training.epochs else self.default_time)

    def cost_identity(self, job: Job[Any]) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def measure_pace(self, job: Job[Crops], tested: int, slot: Slot) -> dict[str, Any]:
        """For each candidate, the seconds of all its fits: those for each step, and those besides."""
        from urine_lab.tasks.pace import time_steps

        costs, fits = {}, self.folds + 1
        for name, candidate in self.active.items():
            own = self._job_for(candidate, job, job.train)
            if isinstance(candidate, Hybrid):
                costs[name] = 0.0, candidate.extraction_seconds(own, slot.device) * (1 + FITTING_SHARE) + fits
            else:
                scored = len(self._learnt_from(job.data, job.train, 0)) + len(job.val) + tested
                step, besides = time_steps(candidate, own, scored, slot)
                costs[name] = step * fits, besides + fits
        return {"settings": self.model_dump_json(), "costs": costs, "steps": job.budget and job.budget.steps}

    def fitted_into(self, seconds: float, paces: list[Any], training: Training) -> tuple[Self, Training]:
        """The candidates that fit, in their order. The first is always tried, on smaller crops if need be."""
        paces = [pace for pace in paces if pace["settings"] == self.model_dump_json()]
        kept: dict[str, Hybrid | Classifier] = {}
        lacking = 0.0
        remarks, training = [], training.model_copy(update={"max_time": None})
        for name, candidate in self.active.items():
            step, besides = np.max([pace["costs"][name] for pace in paces], axis=0)
            if step:
                usual = training.steps or min(pace["steps"] for pace in paces)
                steps = min(usual, max(math.floor((seconds - besides) / step), LEAST_STEPS))
                besides += step * steps
            if besides > seconds and kept:
                lacking += besides
                continue
            if step:
                training = training.limited_to(steps)
            elif besides > seconds and isinstance(candidate, Hybrid):
                candidate, share = candidate.cheaper(seconds / besides)
                besides *= share
                remarks += [f"To save time, {name} sees the crops at a smaller size."] if share < 1 else []
            if besides > 1.1 * seconds:
                remarks.append(f"Even {name} alone needs about {besides:.0f} s, which is over trainer.max_time.")
            kept[name], seconds = candidate, seconds - besides
        if left_out := [name for name in self.active if name not in kept]:
            more = 1.1 * (lacking - seconds)
            remarks.append(
                f"There is no time for these candidates: {', '.join(left_out)}. To include them, raise "
                f"trainer.max_time by about {more:.0f} s."
            )
        return self.model_copy(update={"candidates": kept, "remarks": tuple(remarks)}), training

    def prepare(self, job: Job[Crops], device: str) -> None:
        for candidate in self.active.values():
            candidate.prepare(self._job_for(candidate, job, job.train), device)

    def fit(
        self, job: Job[Crops], device: str, callbacks: Sequence["Callback"] = (), folder: Path | None = None
    ) -> Fitted:
        from urine_lab.tasks.study_callbacks import Progress

        numbers, most = itertools.count(), len(self.active) * (self.folds + 1)

        def fit(name: str, rows: np.ndarray) -> Fitted:
            candidate, number = self.active[name], next(numbers)
            progress = [own.of_part(number, most) for own in callbacks if isinstance(own, Progress)]
            return candidate.fit(self._job_for(candidate, job, rows), device, progress)

        rows = self._learnt_from(job.data, np.union1d(job.train, job.val), job.split_seed)
        return choose_and_fit(job, rows, list(self.active), self.folds, fit)

    def module(self, job: Job[Any]) -> Any:
        raise UserError("model=auto is several models, not one Lightning module. Use model=classifier or model=hybrid.")

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, self.graphs(folder, n_classes))

    def load_on_gpu(self, folder: Path, n_classes: int, device: str) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, on_gpu(self.graphs(folder, n_classes), device))

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        return {
            f"{member}-{name}": graph
            for member in members_in(folder, self.active)
            for name, graph in self.active[member].graphs(folder / member, n_classes).items()
        }


def _policy_for(candidate: Task, policy: Policy) -> Policy:
    """Only fine-tuning is augmented."""
    return policy if isinstance(candidate, Classifier) else policy.model_copy(update={"use": (), "n_images": None})
