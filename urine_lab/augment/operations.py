"""Each operation's parameters, maths and twin in Augmentor. conf/aug/all.yaml has their values."""

from typing import ClassVar

import numpy as np
import torch
from Augmentor import Operations as augmentor
from pydantic import ConfigDict, Field
from scipy import ndimage

from urine_lab.augment.kinds import FactorRange, Filter, ForAugmentor, Geometric, Photometric
from urine_lab.core.devices import on_device
from urine_lab.core.parts import Part
from urine_lab.core.settings import Settings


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


class Rotate(Geometric):
    """By any angle, at the same scale. The rim's colours fill the corners."""

    max_degrees: float = Field(gt=0, le=180)

    def source_points(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        angles = np.radians((2 * draws[:, 0] - 1) * self.max_degrees)
        matrices = _scalings(np.cos(angles))
        matrices[:, 0, 1], matrices[:, 1, 0] = -np.sin(angles), np.sin(angles)
        return matrices @ points

    def in_augmentor(self, side: int) -> augmentor.Operation:
        """Its own rotations zoom in, or leave black corners."""

        def turn(pixels: np.ndarray) -> np.ndarray:
            angle = np.random.uniform(-self.max_degrees, self.max_degrees)
            return ndimage.rotate(pixels, angle, reshape=False, order=1, mode="nearest")

        return ForAugmentor(turn)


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


class ColorCast(Filter):
    """A gain for each channel, as from another lamp or white balance."""

    magnitude: float = Field(gt=0, le=1)

    @property
    def n_draws(self) -> int:
        return 3

    def apply(self, images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        return images * on_device(1 + (2 * draws - 1) * self.magnitude, images.device, images.dtype)[:, :, None, None]


class Defocus(Filter):
    """A Gaussian blur."""

    max_sigma: float = Field(gt=0, le=16)  # in pixels of the network's input

    def apply(self, images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        sigmas = on_device((1 - draws) * self.max_sigma, images.device, images.dtype)[:, :, None, None]
        places = torch.arange(images.shape[-1], device=images.device)
        exponents = -0.5 * ((places[:, None] - places) / sigmas).square()
        # Far tails would be denormal numbers, which a CPU multiplies very slowly.
        weights = exponents.clamp(min=-30).softmax(dim=-1)
        return weights @ images @ weights.mT


class Noise(Filter):
    """Gaussian, as from a camera's sensor."""

    max_deviation: float = Field(gt=0, le=64)  # in grey levels

    @property
    def n_draws(self) -> int:
        return 2

    def apply(self, images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        for image, (strength, seed) in zip(images, draws, strict=True):
            generator = torch.Generator(image.device).manual_seed(int(seed * 2**32))
            noise = torch.randn(image.shape, generator=generator, device=image.device)
            image.add_(noise, alpha=strength * self.max_deviation)
        return images


class Operations(Settings):
    """Every operation under its name, in the order in which an image passes them. Any further one is a user's own."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Part]

    skew: Skew
    shear: Shear
    zoom: Zoom
    rotate_random_90: RotateRandom90
    rotate: Rotate
    flip_random: FlipRandom
    random_crop: RandomCrop
    random_distortion: RandomDistortion
    random_contrast: RandomContrast
    random_color: RandomColor
    random_brightness: RandomBrightness
    greyscale: Greyscale
    color_cast: ColorCast
    defocus: Defocus
    noise: Noise
