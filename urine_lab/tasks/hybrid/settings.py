"""The hybrid model's settings: fixed features, mRMR, and a scikit-learn classifier."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator

from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.core.parts import Part, blamed_on, is_part
from urine_lab.data.crops import Crops, Particles, extents_of
from urine_lab.features.blocks import AnyBlock, Block, ImageBlock, Network, OwnBlock, extractors_of
from urine_lab.features.extraction import Extraction, View
from urine_lab.models.weights import load_weights
from urine_lab.tasks.base import Fitted, Graph, Job, Task, on_gpu
from urine_lab.tasks.hybrid.predictor import predictor
from urine_lab.tasks.training import Training

if TYPE_CHECKING:
    from pytorch_lightning import Callback

    from urine_lab.tasks.hybrid.data import ViewDataModule
    from urine_lab.tasks.hybrid.module import HybridModule

PATCH, LEAST_SIZE = 14, 56  # in pixels, for DINOv2


class Hybrid(Task):
    task: Literal["hybrid"]
    fits_on_gpu: ClassVar[bool] = False  # only its features are extracted there
    blocks: dict[str, AnyBlock | None]
    criterion: Literal["MID", "MIQ", "FCD", "FCQ"]
    classifier: str | Part
    classifiers: dict[str, dict[str, Any]]
    views: PositiveInt

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.active:
            raise ValueError("at least one of model.blocks is needed")
        if isinstance(self.classifier, str) and self.classifier not in self.classifiers:
            raise ValueError(f"no classifier is called {self.classifier}; choose from {', '.join(self.classifiers)}")
        return self

    @property
    def active(self) -> dict[str, Block]:
        return {name: block for name, block in sorted(self.blocks.items()) if block}

    @property
    def _classifier(self) -> tuple[str, dict[str, Any]]:
        """Its name and its options."""
        if isinstance(self.classifier, str):
            return self.classifier, self.classifiers[self.classifier]
        return self.classifier["_target_"], self.classifier

    @property
    def _networks(self) -> dict[str, Network]:
        return {name: block for name, block in self.active.items() if isinstance(block, Network)}

    def suited_to(self, data: Crops) -> Self:
        sized = {name: block.sized_for(data.usual_side, len(data.rows)) for name, block in self._networks.items()}
        return self.model_copy(update={"blocks": self.blocks | sized})

    def adaptations(self) -> list[str]:
        return [
            f"To suit these crops, model.blocks.{name}.size={block.size}"
            + (f" and layers={list(block.layers or ())}." if "layers" in block.from_data else ".")
            for name, block in self._networks.items()
            if "size" in block.from_data
        ]

    def extraction_seconds(self, job: Job[Crops], device: str) -> float:
        blocks = (block for block in self.active.values() if isinstance(block, ImageBlock))
        return sum(Extraction(block, None, job.data, job.cache).seconds(device) for block in blocks)

    def cheaper(self, share: float) -> tuple[Self, float]:
        """With `auto` sizes shrunk to take about this share of the time. Also gives the share reached."""
        smaller = {
            name: block.model_copy(update={"size": max(LEAST_SIZE, int(block.size * share**0.5) // PATCH * PATCH)})
            for name, block in self._networks.items()
            if "size" in block.from_data
        }
        reached = max((block.size / self._networks[name].size for name, block in smaller.items()), default=1) ** 2
        return self.model_copy(update={"blocks": self.blocks | smaller}), reached

    def identity(self, policy: Policy) -> dict[str, Any]:
        idle = self.idle_options(policy)
        return {
            **self.model_dump(mode="json", exclude={"classifiers"}),
            "blocks": {name: block.portable() for name, block in self.active.items()},
            "criterion": None if "criterion" in idle else self.criterion,
            "classifier": dict([self._classifier]),
            "views": 0 if "views" in idle else self.views,
        }

    def idle_options(self, policy: Policy) -> dict[str, str]:
        unused = (name for name in self.classifiers if name != self.classifier)
        idle = {f"classifiers.{name}": f"model.classifier is {self._classifier[0]}" for name in unused}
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
        if clipping := [name for name in training.lightning_options if name.startswith("gradient_clip")]:
            raise UserError(f"trainer.{clipping[0]} does not apply to a hybrid model, which has no gradients.")
        if policy.n_images:
            raise UserError("aug.n_images does not apply to a hybrid model. Set model.views, the copies of each crop.")

    def training_views(self, job: Job[Crops]) -> list[View | None]:
        """The plain crops, then the augmented copies."""
        return [None, *(View(job.policy, job.seed, number) for number in range(self.views) if job.policy.use)]

    def _estimator(self, seed: int) -> Any:
        from urine_lab.models.estimators import make_estimator

        return make_estimator(*self._classifier, seed)

    def prepare(self, job: Job[Crops], device: str) -> None:
        self._estimator(job.split_seed)
        if is_part(options := self._classifier[1]):
            self._try_saving(options)
        for name, block in self.active.items():
            if isinstance(block, ImageBlock):
                for view in self.training_views(job):
                    title = f"Features: {name}" + (f", view {view.number + 1}" if view else "")
                    Extraction(block, view, job.data, job.cache).complete(device, title)
            else:
                extents_of(job.data)

    def _try_saving(self, part: dict[str, Any]) -> None:
        """Or a study would learn only at its end that its model cannot be kept."""
        import skops.io

        from urine_lab.models.estimators import class_scores

        features, targets = np.random.default_rng(0).normal(size=(120, 50)).astype(np.float32), np.arange(120) % 2
        estimator = self._estimator(0)
        with warnings.catch_warnings(action="ignore"):
            try:
                estimator.fit(features, targets)
            except ValueError:
                return  # its settings may need the real features
            with blamed_on(part, "A bundle cannot hold"):
                saved = skops.io.dumps(estimator)
                class_scores(skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)), features, 2)

    def module(self, job: Job[Crops]) -> "HybridModule":
        from urine_lab.tasks.hybrid.module import HybridModule

        return HybridModule(self.active, self.criterion, self._estimator(job.split_seed), job.data.scored_as)

    def data_module(self, job: Job[Crops], *, test: np.ndarray | None = None) -> "ViewDataModule":
        from urine_lab.tasks.hybrid.data import ViewDataModule

        return ViewDataModule(job, test, self.training_views(job))

    def fit(
        self, job: Job[Crops], device: str, callbacks: Sequence["Callback"] = (), folder: Path | None = None
    ) -> Fitted:
        from urine_lab.tasks.hybrid.module import FittedHybrid
        from urine_lab.tasks.trainer import quietly, trainer_for

        module, data = self.module(job), self.data_module(job)
        # The run scores its validation rows afterwards, so a validation is only for a user's callback or logger.
        watched = len(job.val) and (job.callbacks or job.trainer_options)
        with tempfile.TemporaryDirectory() as scratch, quietly():
            options = {"max_epochs": 1, "limit_val_batches": None if watched else 0}
            trainer_for(job, "cpu", callbacks, folder or Path(scratch), **options).fit(module, datamodule=data)
        return FittedHybrid(module, data)

    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, self.graphs(folder, n_classes))

    def load_on_gpu(self, folder: Path, n_classes: int, device: str) -> Callable[[Particles], np.ndarray]:
        return predictor(folder, self.model_dump(), n_classes, on_gpu(self.graphs(folder, n_classes), device))

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        """Only its networks: LBP's exact arithmetic and scikit-learn's classifiers stay in Python."""
        extractors = extractors_of(self.active, load=False)
        load_weights(extractors, folder)
        return {
            name: Graph(
                _FromBytes(extractors[name]), torch.zeros(2, 3, block.size, block.size, dtype=torch.uint8), (0,)
            )
            for name, block in self.active.items()
            if isinstance(block, Network | OwnBlock)
        }


class _FromBytes(torch.nn.Sequential):
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return super().forward(pixels.float())
