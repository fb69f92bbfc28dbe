"""What the runner asks of every kind of model.

A task's settings import neither Lightning nor scikit-learn, so that planning a study starts quickly.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from urine_lab.augment.policy import Policy
from urine_lab.data.crops import Crops
from urine_lab.settings import Settings
from urine_lab.tasks.hardware import Precision, Training

# For each name, (step, value) pairs.
Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Budget:
    steps: int
    batch_size: int
    passes_per_step: int  # above 1, a batch is accumulated
    precision: Precision


@dataclass(frozen=True)
class Job:
    """All that training may see: there are no test rows in it."""

    crops: Crops
    train: np.ndarray
    val: np.ndarray  # empty in a final refit
    policy: Policy
    budget: Budget | None
    seed: int  # of the study
    split_seed: int
    cache: Path


@dataclass(frozen=True)
class Particles:
    """New particles to classify."""

    cut: Callable[[int], np.ndarray]  # from a side to their uint8 pixels (particles, 3, side, side)
    extents: np.ndarray  # width and height, in the unit of the training data


class Fitted(Protocol):
    @property
    def curves(self) -> Curves: ...

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """Uncalibrated scores (rows, trained classes) for rows of the job's crops."""

    def save(self, folder: Path) -> None: ...


class Task(Settings):
    task: str
    fits_on_gpu: ClassVar[bool] = True

    @abstractmethod
    def identity(self, policy: Policy) -> dict[str, Any]:
        """The settings and weights that decide the result, without paths."""

    def check(self, policy: Policy, training: Training) -> None:
        """Refuse settings of the trainer and the augmentation that this model would ignore."""

    def idle_options(self, policy: Policy) -> dict[str, str]:
        """The model's own options that the others leave without effect, each with the reason."""
        return {}

    def budget(self, policy: Policy, training: Training, n_train: int) -> Budget | None:
        """The steps of gradient descent, for a model that takes any."""
        return None

    @abstractmethod
    def prepare(self, job: Job, device: str) -> None:
        """Fill the caches that all splits share, before the workers start."""

    @abstractmethod
    def fit(self, job: Job, device: str, on_progress: Callable[[float], None]) -> Fitted: ...

    @abstractmethod
    def load(self, folder: Path, n_classes: int) -> Callable[[Particles], np.ndarray]:
        """The scoring function of a model that `Fitted.save` wrote."""
