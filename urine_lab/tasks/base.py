"""What the runner asks of every kind of model.

A task's settings import neither Lightning nor scikit-learn, so that planning a study starts quickly.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
import torch
from pydantic import ConfigDict, Field
from torch import Tensor, nn

from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.core.settings import Settings
from urine_lab.core.storage import digest
from urine_lab.data.crops import crops_of
from urine_lab.data.samples import Samples, Unit
from urine_lab.data.source import Source
from urine_lab.data.table import Table
from urine_lab.models.gpu_inference import ServedByGpu
from urine_lab.tasks.crop_scoring import Scored, score_crops, time_crops
from urine_lab.tasks.training import Precision, Slot, Training

if TYPE_CHECKING:
    from pytorch_lightning import Callback, LightningDataModule, LightningModule

CHECKPOINT_FILE = "resume.ckpt"
# For each name, (step, value) pairs.
Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Budget:
    steps: int
    batch_size: int
    passes_per_step: int  # above 1, a batch is accumulated
    precision: Precision
    cuda_graphs: bool = False  # where the run allows them
    kept_share: float = 1  # a refit stops where its arm's runs got the weights that they kept


@dataclass(frozen=True)
class Job[Kind: Samples]:
    """All that training may see: there are no test rows in it."""

    data: Kind
    train: np.ndarray
    val: np.ndarray  # empty in a final refit
    policy: Policy
    budget: Budget | None
    seed: int  # of the study
    split_seed: int
    cache: Path
    callbacks: Mapping[str, Any] = field(default_factory=dict)  # the config's, still to be built
    trainer_options: Mapping[str, Any] = field(default_factory=dict)  # for Lightning's Trainer


@dataclass(frozen=True)
class Graph:
    """A network as it is exported: from uint8 pixels like the example, which may differ along the free axes."""

    network: nn.Module
    example: Tensor
    free_axes: tuple[int, ...]

    @property
    def side(self) -> int:
        return self.example.shape[-1]

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.network(torch.from_numpy(pixels)).numpy()


def on_gpu(graphs: dict[str, Graph], device: str) -> dict[str, Graph]:
    return {name: replace(graph, network=ServedByGpu(graph.network, device)) for name, graph in graphs.items()}


class Fitted(Protocol):
    """It may also have `curves`, the `candidates` that it tried, and the `kept_share` of its steps
    after which it had the weights that it kept.
    """

    def score_rows(self, rows: np.ndarray) -> Any:
        """For rows of the job's data: uncalibrated scores (crops, trained classes), or a detector's `Detections`."""

    def save(self, folder: Path) -> None: ...


class Task(Settings):
    """A kind of model, with its settings as fields. As it stands, it classifies crops."""

    model_config = ConfigDict(serialize_by_alias=True)

    task: str = "own"
    target: str | None = Field(None, alias="_target_")  # the class, where it is a user's
    unit: ClassVar[Unit] = "crop"
    fits_on_gpu: ClassVar[bool] = True
    pace_kind: ClassVar[str | None] = None  # tasks of one kind share their timings; None: it cannot be timed

    def suited_to(self, data: Any) -> Self:
        """With values for the settings that follow from the data."""
        return self

    def why_not_augmented(self) -> str | None:
        """With the fix, if `aug` has no effect on it."""
        return None

    def adaptations(self) -> list[str]:
        """A sentence for each thing that `suited_to` or the time has decided."""
        return []

    def identity(self, policy: Policy) -> dict[str, Any]:
        """The settings and weights that decide the result, without paths."""
        return self.model_dump(mode="json")

    def source(self, source: Source) -> Source:
        return source

    def samples(self, table: Table, source: Source) -> Samples:
        return crops_of(table, source)

    def metric(self, source: Source) -> str:
        """By which its arms are chosen and compared."""
        return source.metric

    def search_objective(self, source: Source) -> str:
        """What a search raises. Where there is one, it is smoother than the metric, which jumps with each error."""
        smooth = {"accuracy": "brier_skill", "balanced_accuracy": "balanced_brier_skill"}
        return smooth.get(self.metric(source), self.metric(source))

    def check(self, policy: Policy, training: Training) -> None:
        """Refuse settings of the trainer and the augmentation that this model would ignore."""

    def idle_options(self, policy: Policy) -> dict[str, str]:
        """The model's own options that the others leave without effect, each with the reason."""
        return {}

    def budget(self, policy: Policy, training: Training, data: Any, train: np.ndarray) -> Budget | None:
        """The steps of gradient descent, for a model that takes any."""
        return None

    def bytes_as_a_graph(self, job: Job[Any]) -> int | None:
        """Roughly the GPU memory that a run needs, if its steps can be CUDA graphs. Such runs share a card."""
        return None

    def seconds_allowed(self, training: Training) -> float | None:
        """The seconds into which a run must be fitted."""
        return training.max_time

    def cost_identity(self, job: Job[Any]) -> dict[str, Any]:
        """What may change its pace."""
        return self.identity(job.policy)

    def measure_pace(self, job: Job[Any], tested: int, slot: Slot) -> Any:
        """Timings of a run with this many test rows, as plain values for `fitted_into`."""

    def fitted_into(self, seconds: float, paces: list[Any], training: Training) -> tuple[Self, Training]:
        """The settings that take no longer at any of these paces, and no longer name a time."""
        raise UserError("trainer.max_time needs a model that is trained in steps. Leave it out.")

    def cache_key(self, job: Job[Any]) -> str:
        """The same for jobs that `prepare` does the same for."""
        return digest(self.identity(job.policy), job.policy.identity(), job.data.digest, job.seed)

    def prepare(self, job: Job[Any], device: str) -> None:
        """Fill the caches that all splits share, and refuse what cannot work, before the workers start."""

    def module(self, job: Job[Any]) -> "LightningModule":
        raise UserError(f"{self.target} has no Lightning module.")

    def data_module(self, job: Job[Any], *, test: np.ndarray | None = None) -> "LightningDataModule":
        raise UserError(f"{self.target} has no Lightning data module.")

    @abstractmethod
    def fit(
        self, job: Job[Any], device: str, callbacks: Sequence["Callback"] = (), folder: Path | None = None
    ) -> Fitted:
        """`callbacks` keep the study informed, and `folder` is the run's own."""

    def score(self, fitted: Any, job: Job[Any], partitions: dict[str, np.ndarray], *, timed: bool = False) -> Scored:
        """Of the rows under `val`, and under `test` if there are any."""
        scored = score_crops(fitted.score_rows, job.data, partitions)
        if timed:
            scored.fields["metrics"]["ms_per_image"] = time_crops(
                fitted.save, self.load, job.data, job.val[0], job.cache
            )
        return scored

    @abstractmethod
    def load(self, folder: Path, n_classes: int) -> Callable[..., np.ndarray]:
        """The model that `Fitted.save` wrote: a function of `Particles`, or for a detector of a photo and its zoom."""

    def load_on_gpu(self, folder: Path, n_classes: int, device: str) -> Callable[..., np.ndarray]:
        """The same with its networks on a GPU, where it can."""
        return self.load(folder, n_classes)

    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        """The networks of that model, by name."""
        raise UserError(f"{self.target} has no `graphs`, so it cannot be exported. `predict` takes it as it is.")
