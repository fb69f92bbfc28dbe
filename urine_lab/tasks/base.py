"""What the runner asks of every kind of model.

A task's settings import neither Lightning nor scikit-learn, so that planning a study starts quickly.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from torch import Tensor, nn

from urine_lab.augment.policy import Policy
from urine_lab.data.samples import Samples, Unit
from urine_lab.settings import Settings
from urine_lab.storage import digest
from urine_lab.tasks.hardware import Precision, Training

# For each name, (step, value) pairs.
Curves = dict[str, list[tuple[int, float]]]
Kind = TypeVar("Kind", bound=Samples)


@dataclass(frozen=True)
class Budget:
    steps: int
    batch_size: int
    passes_per_step: int  # above 1, a batch is accumulated
    precision: Precision


@dataclass(frozen=True)
class Job(Generic[Kind]):
    """All that training may see: there are no test rows in it."""

    data: Kind
    train: np.ndarray
    val: np.ndarray  # empty in a final refit
    policy: Policy
    budget: Budget | None
    seed: int  # of the study
    split_seed: int
    cache: Path


class PrunedError(Exception):
    """A search has seen enough of this run."""


@dataclass(frozen=True)
class Watch:
    """How a fit keeps in touch. Both calls get the fraction that is done; the second may raise PrunedError."""

    on_progress: Callable[[float], None] = lambda fraction: None
    on_validation: Callable[[float, dict[str, float]], None] = lambda fraction, scores: None
    checkpoint: Path | None = None


@dataclass(frozen=True)
class Graph:
    """A network as it is exported: from uint8 pixels like the example, which may differ along the free axes."""

    network: nn.Module
    example: Tensor
    free_axes: tuple[int, ...]


class Fitted(Protocol):
    @property
    def curves(self) -> Curves: ...

    def score_rows(self, rows: np.ndarray) -> Any:
        """For rows of the job's data: uncalibrated scores (crops, trained classes), or a detector's `Detections`."""

    def save(self, folder: Path) -> None: ...


class Task(Settings):
    task: str
    unit: ClassVar[Unit] = "crop"
    fits_on_gpu: ClassVar[bool] = True

    @abstractmethod
    def identity(self, policy: Policy) -> dict[str, Any]:
        """The settings and weights that decide the result, without paths."""

    def check(self, policy: Policy, training: Training) -> None:
        """Refuse settings of the trainer and the augmentation that this model would ignore."""

    def idle_options(self, policy: Policy) -> dict[str, str]:
        """The model's own options that the others leave without effect, each with the reason."""
        return {}

    def budget(self, policy: Policy, training: Training, data: Any, train: np.ndarray) -> Budget | None:
        """The steps of gradient descent, for a model that takes any."""
        return None

    def needs(self, job: Job[Any]) -> str:
        """The same for jobs that `prepare` does the same for."""
        return digest(self.identity(job.policy), job.policy.identity(), job.data.digest, job.seed)

    @abstractmethod
    def prepare(self, job: Job[Any], device: str) -> None:
        """Fill the caches that all splits share, before the workers start."""

    @abstractmethod
    def fit(self, job: Job[Any], device: str, watch: Watch) -> Fitted: ...

    @abstractmethod
    def load(self, folder: Path, n_classes: int) -> Callable[..., np.ndarray]:
        """The model that `Fitted.save` wrote: a function of `Particles`, or for a detector of a photo and its zoom."""

    @abstractmethod
    def graphs(self, folder: Path, n_classes: int) -> dict[str, Graph]:
        """The networks of that model, by name."""
