"""The crystal paper's 11 operations and the detector paper's noise: parameters, maths and twin in Augmentor."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
import torch
from Augmentor import Operations as augmentor
from PIL import Image
from pydantic import Field, model_validator

from urine_lab.settings import Settings


class Operation(Settings):
    probability: float = Field(ge=0, le=1)

    @property
    def n_draws(self) -> int:
        """How many uniform numbers one image needs."""
        return 1

    @abstractmethod
    def in_augmentor(self, side: int) -> augmentor.Operation:
        """The same operation, for an image whose shorter side has this many pixels."""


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


def luma(images: torch.Tensor) -> torch.Tensor:
    """Grey, with the very weights that Pillow uses."""
    red, green, blue = images.split(1, dim=1)
    return (red * (19595 / 65536)).add_(green, alpha=38470 / 65536).add_(blue, alpha=7471 / 65536)


def _pick(options: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return options[(draws * len(options)).astype(int)]


def _scalings(factors: np.ndarray) -> np.ndarray:
    matrices = np.tile(np.eye(3), (len(factors), 1, 1))
    matrices[:, 0, 0] = matrices[:, 1, 1] = factors
    return matrices


_CORNERS = np.array([(-1.0, -1.0), (1, -1), (1, 1), (-1, 1)])
# Which of the corners' eight coordinates move outwards. Augmentor tilts a side three times in four.
_TILTS = np.eye(8)[[1, 3, 0, 4]] + np.eye(8)[[7, 5, 2, 6]]
_SKEWS = np.concatenate([*[_TILTS] * 6, np.eye(8)]).reshape(-1, 4, 2) * _CORNERS


class Skew(Geometric):
    magnitude: float = Field(gt=0, le=1)

    @property
    def n_draws(self) -> int:
        return 2

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        moved = _CORNERS + _pick(_SKEWS, draws[:, 0]) * 2 * self.magnitude * draws[:, 1, None, None]
        # The homography that takes the moved corners back: two linear equations for each corner.
        system = np.zeros((len(draws), 4, 2, 8))
        system[:, :, 0, 0:2] = system[:, :, 1, 3:5] = moved
        system[:, :, 0, 2] = system[:, :, 1, 5] = 1
        system[..., 6:] = -_CORNERS[:, :, None] * moved[:, :, None, :]
        solution = np.linalg.solve(system.reshape(-1, 8, 8), _CORNERS.reshape(8))
        return np.column_stack([solution, np.ones(len(draws))]).reshape(-1, 3, 3) @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return augmentor.Skew(1, "RANDOM", self.magnitude)


class Shear(Geometric):
    max_degrees: int = Field(ge=1, le=25)

    @property
    def n_draws(self) -> int:
        return 2

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        slope = np.tan(np.radians((2 * draws[:, 0] - 1) * self.max_degrees))
        rows, axis = np.arange(len(draws)), (draws[:, 1] < 0.5).astype(int)
        matrices = _scalings(np.ones(len(draws)))
        matrices[rows, axis, 1 - axis] = slope
        matrices[rows, axis, axis] = 1 - np.abs(slope)  # crops the empty wedges away
        return matrices @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        # Augmentor adds a degree to its draw.
        return augmentor.Shear(1, self.max_degrees + 1, self.max_degrees - 1)


class Zoom(FactorRange, Geometric):
    min_factor: float = Field(ge=1)

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return _scalings(1 / self.factors(draws)) @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return augmentor.Zoom(1, self.min_factor, self.max_factor)


_QUARTER_TURN = np.array([(0.0, -1, 0), (1, 0, 0), (0, 0, 1)])
_TURNS = np.stack([np.linalg.matrix_power(_QUARTER_TURN, turns) for turns in (1, 2, 3)])
_FLIPS = np.stack([np.diag([-1.0, 1, 1]), np.diag([1.0, -1, 1])])


class RotateRandom90(Geometric):
    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return _pick(_TURNS, draws[:, 0]) @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return augmentor.Rotate(1, -1)


class FlipRandom(Geometric):
    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return _pick(_FLIPS, draws[:, 0]) @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return augmentor.Flip(1, "RANDOM")


class RandomCrop(Geometric):
    side_fraction: float = Field(ge=0.1, le=1)

    @property
    def n_draws(self) -> int:
        return 2

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        matrices = _scalings(np.full(len(draws), self.side_fraction))
        matrices[:, :2, 2] = (2 * draws - 1) * (1 - self.side_fraction)
        return matrices @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        # Its `percentage_area` scales each side.
        return augmentor.CropPercentage(1, self.side_fraction, False, False)


class RandomDistortion(Geometric):
    """Moves the inner nodes of a mesh, so it must be given the undisturbed mesh: it is the last geometry."""

    grid: int = Field(ge=2, le=16)
    magnitude: float = Field(ge=0, le=0.25)

    @property
    def n_draws(self) -> int:
        return 2 * (self.grid - 1) ** 2

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        mesh = points.reshape(-1, 3, self.grid + 1, self.grid + 1).copy()
        shifts = (2 * draws - 1) * 2 * self.magnitude
        mesh[:, :2, 1:-1, 1:-1] += shifts.reshape(-1, 2, self.grid - 1, self.grid - 1)
        return mesh.reshape(points.shape)

    def in_augmentor(self, side: int) -> augmentor.Operation:
        # It draws whole pixels, so that a limit of n spreads like a continuous one of n + 0.5.
        return augmentor.Distort(1, self.grid, self.grid, int(self.magnitude * side))


class Enhancement(FactorRange, Photometric):
    twin: ClassVar[type[augmentor.Operation]]

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return self.twin(1, self.min_factor, self.max_factor)


class RandomContrast(Enhancement):
    twin = augmentor.RandomContrast

    def degenerate(self, images: torch.Tensor) -> torch.Tensor:
        return luma(images.mean(dim=(2, 3), keepdim=True))


class RandomColor(Enhancement):
    twin = augmentor.RandomColor

    def degenerate(self, images: torch.Tensor) -> torch.Tensor:
        return luma(images)


class RandomBrightness(Enhancement):
    twin = augmentor.RandomBrightness

    def degenerate(self, images: torch.Tensor) -> torch.Tensor:
        return images.new_zeros(())


class Greyscale(Photometric):
    def factors(self, draws: np.ndarray) -> np.ndarray:
        return np.zeros(len(draws))

    def degenerate(self, images: torch.Tensor) -> torch.Tensor:
        return luma(images)

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return augmentor.Greyscale(1)


class Noise(Operation):
    """Gaussian, as from a camera's sensor."""

    max_deviation: float = Field(gt=0, le=64)  # in grey levels

    @property
    def n_draws(self) -> int:
        return 2

    def add_to(self, image: torch.Tensor, draws: np.ndarray) -> None:
        generator = torch.Generator(image.device).manual_seed(int(draws[1] * 2**32))
        noise = torch.randn(image.shape, generator=generator, device=image.device)
        image.add_(noise, alpha=draws[0] * self.max_deviation).clamp_(0, 255)

    def in_augmentor(self, side: int) -> augmentor.Operation:
        return _NoiseForAugmentor(self)


class _NoiseForAugmentor(augmentor.Operation):
    """It has none of its own."""

    def __init__(self, noise: Noise) -> None:
        super().__init__(1)
        self.noise = noise

    def perform_operation(self, images: list[Image.Image]) -> list[Image.Image]:
        pixels = torch.from_numpy(np.array(images[0], np.float32))
        self.noise.add_to(pixels, np.random.random(2))
        return [Image.fromarray(pixels.round().byte().numpy())]


class Operations(Settings):
    """Every operation under its name, in the order in which an image passes them."""

    skew: Skew
    shear: Shear
    zoom: Zoom
    rotate_random_90: RotateRandom90
    flip_random: FlipRandom
    random_crop: RandomCrop
    random_distortion: RandomDistortion
    random_contrast: RandomContrast
    random_color: RandomColor
    random_brightness: RandomBrightness
    greyscale: Greyscale
    noise: Noise
