"""Which operations a run uses, and which of them fire for an image."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt, field_validator

from urine_lab.augment.draws import uniform
from urine_lab.augment.kinds import Operation
from urine_lab.augment.operations import Operations
from urine_lab.settings import Settings


class Policy(Settings):
    use: tuple[str, ...]
    operations: Operations
    backend: Literal["torch", "augmentor"]
    n_images: PositiveInt | None

    @field_validator("use")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = Operations.model_fields
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"no operation is called {unknown[0]}; choose from {', '.join(known)}")
        return tuple(name for name in known if name in names)

    def active(self) -> dict[str, Operation]:
        return {name: getattr(self.operations, name) for name in self.use}

    def identity(self) -> dict[str, Any]:
        """The settings that change an image; those of unused operations do not."""
        used = {name: operation.model_dump() for name, operation in self.active().items()}
        return {"operations": used, "backend": self.backend, "n_images": self.n_images}

    def draw(self, name: str, seed: int, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sample: whether the operation fires, and its uniform numbers."""
        operation = getattr(self.operations, name)
        numbers = uniform(seed, name, samples, 1 + operation.n_draws)
        return numbers[:, 0] < operation.probability, numbers[:, 1:]
