"""Turning cached crops into augmented batches, with torch or with Augmentor.

Both back ends take uint8 sources (crops, 3, side, side), the rows to use and a sample id for each, and yield
float batches (images, 3, size, size) from 0 to 255 on the given device.
"""

import random
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from urine_lab.augment.kinds import GLOBAL_GENERATORS, Filter, Geometric, Photometric
from urine_lab.augment.operations import RandomDistortion
from urine_lab.augment.policy import Policy
from urine_lab.core.devices import on_device

# Drawing for many images at once spreads NumPy's cost per call.
DRAWN_TOGETHER = 1024
# A GPU renders this many at once, since launching a kernel costs it more than a small batch does.
PIXELS_TOGETHER = 2**22


def source_side(size: int) -> int:
    """Sources have detail to spare for zoom and crop, but not so much that bilinear sampling aliases."""
    return size * 3 // 2


def shrink(sources: torch.Tensor, size: int) -> torch.Tensor:
    """The images that evaluation sees: the same resampling as in training, with no operation."""
    return functional.interpolate(sources.float(), size=(size, size), mode="bilinear")


class Augmenter:
    def __init__(self, policy: Policy, size: int, seed: int, device: str = "cpu") -> None:
        self.policy, self.size, self.seed, self.device = policy, size, seed, device

    def batches(
        self, sources: torch.Tensor, rows: np.ndarray, samples: np.ndarray, batch_size: int
    ) -> Iterator[torch.Tensor]:
        render = self._with_torch if self.policy.backend == "torch" else self._with_augmentor
        stride = batch_size * max(1, DRAWN_TOGETHER // batch_size)
        for start in range(0, len(rows), stride):
            part = slice(start, start + stride)
            yield from render(sources, rows[part], samples[part], batch_size)

    def rendered_together(self, batch_size: int) -> int:
        """A whole number of batches. On a CPU it is one, which stays in the cache."""
        return batch_size * (1 if self.device == "cpu" else max(1, PIXELS_TOGETHER // (batch_size * self.size**2)))

    def _with_torch(
        self, sources: torch.Tensor, rows: np.ndarray, samples: np.ndarray, batch_size: int
    ) -> Iterator[torch.Tensor]:
        def as_floats(values: np.ndarray) -> torch.Tensor:
            return on_device(values, self.device, torch.float32)

        mesh, together = as_floats(self.source_mesh(samples)), min(len(rows), self.rendered_together(batch_size))
        spread = as_floats(_mesh_to_pixels(mesh.shape[-1], self.size))
        blends, filters = [], []
        for name, operation in self.policy.active().items():
            if isinstance(operation, Filter):
                filters.append((operation, *self.policy.draw(name, self.seed, samples)))
            elif isinstance(operation, Photometric):
                fires, draws = self.policy.draw(name, self.seed, samples)
                factors = np.where(fires, operation.factors(draws), 1).reshape(-1, 1, 1, 1)
                blends.append((operation, as_floats(factors), as_floats(1 - factors), factors.max() > 1))
        indices = on_device(rows, sources.device)
        # Fresh memory for each batch would cost more than filling it does.
        floats = torch.empty((together, *sources.shape[1:]), device=self.device)

        for start in range(0, len(rows), together):
            part = slice(start, start + together)
            points = spread @ (mesh[part] @ spread.T)
            grid = points[:, :2].div_(points[:, 2:]).permute(0, 2, 3, 1)
            images = floats[: len(grid)].copy_(sources.index_select(0, indices[part]))
            images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
            for operation, own_share, other_share, overshoots in blends:
                other = operation.degenerate(images) * other_share[part]
                images.mul_(own_share[part]).add_(other)
                if overshoots:
                    images.clamp_(0, 255)
            for own, fires, draws in filters:
                if fires[part].any():
                    fired = on_device(np.flatnonzero(fires[part]), self.device)
                    images[fired] = own.apply(images[fired], draws[part][fires[part]]).clamp_(0, 255)
            yield from images.split(batch_size)

    def source_mesh(self, samples: np.ndarray) -> np.ndarray:
        """All geometry, as the source positions of a coarse mesh over the result.

        Homogeneous coordinates are linear in the result's, so interpolating the mesh loses nothing.
        """
        operations = self.policy.active()
        cells = max((op.grid for op in operations.values() if isinstance(op, RandomDistortion)), default=1)
        x, y = np.meshgrid(*[np.linspace(-1, 1, cells + 1)] * 2)
        points = np.tile(np.stack([x, y, np.ones_like(x)]).reshape(3, -1), (len(samples), 1, 1))
        for name, operation in reversed(operations.items()):
            if isinstance(operation, Geometric):
                fires, draws = self.policy.draw(name, self.seed, samples)
                if fires.any():
                    points[fires] = operation.source_points(points[fires], draws[fires])
        return points.reshape(-1, 3, cells + 1, cells + 1)

    def _with_augmentor(
        self, sources: torch.Tensor, rows: np.ndarray, samples: np.ndarray, batch_size: int
    ) -> Iterator[torch.Tensor]:
        for start in range(0, len(rows), batch_size):
            part = slice(start, start + batch_size)
            crops = sources[torch.as_tensor(rows[part])].permute(0, 2, 3, 1).cpu().numpy()
            results = self.through_augmentor([Image.fromarray(crop) for crop in crops], samples[part])
            yield torch.as_tensor(np.stack(results), device=self.device).permute(0, 3, 1, 2).float()

    def through_augmentor(self, images: list[Image.Image], samples: np.ndarray) -> list[np.ndarray]:
        """Augment square RGB images of any size with Augmentor's operations, where it has them, then shrink them.

        Its `Pipeline` is left out, because it rounds probabilities and cannot be seeded per operation.
        """
        images = list(images)
        for name, operation in self.policy.active().items():
            fires, draws = self.policy.draw(name, self.seed, samples)
            if isinstance(operation, Filter):
                images = [image.resize((self.size, self.size)) for image in images]  # filters work at that size
            for index in np.flatnonzero(fires):
                seed = int(draws[index, 0] * 2**32)
                twin = operation.in_augmentor(min(images[index].size))
                with GLOBAL_GENERATORS:
                    random.seed(seed)
                    np.random.seed(seed)
                    images[index] = twin.perform_operation([images[index]])[0].convert("RGB")
        return [np.asarray(image.resize((self.size, self.size))) for image in images]


def _mesh_to_pixels(nodes: int, size: int) -> np.ndarray:
    """The (size, nodes) weights that interpolate mesh nodes at pixel centres."""
    positions = (np.arange(size) + 0.5) / size * (nodes - 1)
    return np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(nodes)))
