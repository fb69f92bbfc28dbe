"""Which operations a run uses, and which of them fire for an image."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt, ValidationInfo, field_validator

from urine_lab.augment.draws import uniform
from urine_lab.augment.kinds import Filter, Geometric, Operation, Photometric
from urine_lab.augment.operations import Operations, RandomDistortion
from urine_lab.augment.own_operations import own_operation
from urine_lab.core.settings import Settings


class Policy(Settings):
    operations: Operations
    use: tuple[str, ...]
    backend: Literal["torch", "augmentor"]
    n_images: PositiveInt | None

    @field_validator("use")
    @classmethod
    def _known(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        known = [name for name, _ in info.data["operations"]] if "operations" in info.data else names
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"no operation is called {unknown[0]}; choose from {', '.join(known)}")
        return tuple(name for name in known if name in names)

    def operation(self, name: str) -> Operation:
        own = self.operations.model_extra or {}
        return own_operation(own[name]) if name in own else getattr(self.operations, name)

    def active(self) -> dict[str, Operation]:
        """In the order in which an image passes them. A user's geometry comes before the distortion too."""
        operations = ((name, self.operation(name)) for name in self.use)
        return dict(sorted(operations, key=lambda named: _place_of(named[1])))

    def identity(self) -> dict[str, Any]:
        """The settings that change an image; those of unused operations do not."""
        used = self.operations.model_dump(include=set(self.use))
        own_order = [name for name in self.use if name not in Operations.model_fields]
        return {"operations": used, "own": own_order, "backend": self.backend, "n_images": self.n_images}

    def draw(self, name: str, seed: int, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sample: whether the operation fires, and its uniform numbers."""
        operation = self.operation(name)
        numbers = uniform(seed, name, samples, 1 + operation.n_draws)
        return numbers[:, 0] < operation.probability, numbers[:, 1:]


def _place_of(operation: Operation) -> int:
    kinds = (Filter, Photometric, RandomDistortion, Geometric)
    return -next(place for place, kind in enumerate(kinds) if isinstance(operation, kind))
