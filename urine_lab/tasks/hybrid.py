"""The hybrid model's settings: fixed features, mRMR, and a scikit-learn classifier."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from urine_lab.augment.policy import Policy
from urine_lab.data.crops import Crops, Particles, extents_of
from urine_lab.errors import UserError
from urine_lab.features.blocks import Block, ImageBlock, Network, Size, Texture
from urine_lab.features.extraction import Extraction, View
from urine_lab.tasks.base import Fitted, Graph, Job, Task, Watch
from urine_lab.tasks.hardware import Training


class Hybrid(Task):
    task: Literal["hybrid"]
    fits_on_gpu: ClassVar[bool] = False  # only its features are extracted there
    blocks: dict[str, Annotated[Network | Texture | Size, Field(discriminator="kind")] | None]
    criterion: Literal["MID", "MIQ", "FCD", "FCQ"]
    classifier: str
    classifiers: dict[str, dict[str, Any]]
    views: PositiveInt

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.active:
            raise ValueError("at least one of model.blocks is needed")
        if self.classifier not in self.classifiers:
            raise ValueError(f"no classifier is called {self.classifier}; choose from {', '.join(self.classifiers)}")
        return self

    @property
    def active(self) -> dict[str, Block]:
        return {name: block for name, block in sorted(self.blocks.items()) if block}

    def identity(self, policy: Policy) -> dict[str, Any]:
        idle = self.idle_options(policy)
        return {
            "task": self.task,
            "blocks": {name: block.portable() for name, block in self.active.items()},
            "criterion": None if "criterion" in idle else self.criterion,
            "classifier": {self.classifier: self.classifiers[self.classifier]},
            "views": 0 if "views" in idle else self.views,
        }

    def idle_options(self, policy: Policy) -> dict[str, str]:
        unused = (name for name in self.classifiers if name != self.classifier)
        idle = {f"classifiers.{name}": f"model.classifier is {self.classifier}" for name in unused}
        if not any(block.keep for block in self.active.values()):
            idle["criterion"] = "no block sets `keep`"
        if not policy.use:
            idle["views"] = "nothing is augmented; set aug=all or another"
        return idle

    def check(self, policy: Policy, training: Training) -> None:
        for option in ("steps", "epochs", "max_time", "micro_batch", "precision"):
            if getattr(training, option):
                raise UserError(
                    f"trainer.{option} does not apply to a hybrid model, which is fitted once. Leave it out."
                )
        if policy.n_images:
            raise UserError("aug.n_images does not apply to a hybrid model. Set model.views, the copies of each crop.")

    def training_views(self, job: Job[Crops]) -> list[View | None]:
        """The plain crops, then the augmented copies."""
        return [None, *(View(job.policy, job.seed, number) for number in range(self.views) if job.policy.use)]

    def prepare(self, job: Job[Crops], device: str) -> None:
        from urine_lab.models.estimators import make_estimator

        make_estimator(self.classifier, self.classifiers[self.classifier], job.split_seed)
        for name, block in self.active.items():
            if isinstance(block, ImageBlock):
                for view in self.training_views(job):
                    title = f"Features: {name}" + (f", view {view.number + 1}" if view else "")
                    Extraction(block, view, job.data, job.cache).complete(device, title)
            else:
                extents_of(job.data)

    def fit(self, job: Job[Crops], device: str, watch: Watch) -> Fitted:
        from urine_lab.tasks.hybrid_module import fit_hybrid

        return fit_hybrid(self, job)

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        from urine_lab.tasks.hybrid_module import load_hybrid

        return load_hybrid(self, folder, n_classes)

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        from urine_lab.tasks.hybrid_module import hybrid_graphs

        return hybrid_graphs(self, folder)
