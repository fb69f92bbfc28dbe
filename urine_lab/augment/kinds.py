"""The three kinds of operation that the back ends know how to carry out."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from Augmentor import Operations as augmentor
from PIL import Image
from pydantic import Field, model_validator

from urine_lab.core.errors import UserError
from urine_lab.core.settings import Settings

# Augmentor and other libraries draw from the global generators, which all threads share.
GLOBAL_GENERATORS = threading.RLock()


class Operation(Settings):
    probability: float = Field(ge=0, le=1)

    @property
    def n_draws(self) -> int:
        """How many uniform numbers one image needs."""
        return 1

    def in_augmentor(self, side: int) -> augmentor.Operation:
        """The same operation, for an image whose shorter side has this many pixels."""
        raise UserError(f"{type(self).__name__} has no `in_augmentor`. Add it, or leave aug.backend out.")


class Geometric(Operation):
    @abstractmethod
    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Where points of the result lie in the input: homogeneous (images, 3, points), sides at -1 and 1."""


class Photometric(Operation):
    """Blends an image with a degenerate form of itself, as Pillow's enhancers do."""

    @abstractmethod
    def factors(self, draws: np.ndarray) -> np.ndarray:
        """0 gives the degenerate image, 1 the image itself."""

    @abstractmethod
    def degenerate(self, images: torch.Tensor) -> torch.Tensor: ...


class Filter(Operation):
    """Any change to the pixels of the finished image. Both back ends run the same code for it."""

    @abstractmethod
    def apply(self, images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        """For float images (images, 3, side, side) of 0 to 255. The result is clipped to that range."""

    def in_augmentor(self, side: int) -> augmentor.Operation:
        def change(pixels: np.ndarray) -> np.ndarray:
            images = torch.from_numpy(pixels).permute(2, 0, 1)[None]
            return self.apply(images, np.random.random((1, self.n_draws)))[0].permute(1, 2, 0).numpy()

        return ForAugmentor(change)


class ForAugmentor(augmentor.Operation):
    """One that Augmentor lacks, as a function of float pixels (height, width, 3)."""

    def __init__(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(1)
        self.change = change

    def perform_operation(self, images: list[Image.Image]) -> list[Image.Image]:
        return [Image.fromarray(self.change(np.array(images[0], np.float32)).round().clip(0, 255).astype(np.uint8))]


class FactorRange(Operation):
    min_factor: float = Field(ge=0)
    max_factor: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_factor > self.max_factor:
            raise ValueError("min_factor is above max_factor")
        return self

    def factors(self, draws: np.ndarray) -> np.ndarray:
        return self.min_factor + draws[:, 0] * (self.max_factor - self.min_factor)
