"""Operations that a config names by `_target_`."""

import json
import random
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from urine_lab.augment.kinds import GLOBAL_GENERATORS, Filter, Geometric, Operation, Photometric
from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, blamed_on, build, build_callable, locate


class Transform(Filter):
    """Any function of one image (3, side, side) of 0 to 1, such as a torchvision transform."""

    change: Callable[[torch.Tensor], torch.Tensor]

    def apply(self, images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        # It draws from the global generators. Seeding them for each image, and putting them back, keeps arms paired.
        python_state, numpy_state = random.getstate(), np.random.get_state()
        with GLOBAL_GENERATORS, torch.random.fork_rng(devices=[images.device] if images.is_cuda else []):
            for image, (draw,) in zip(images, draws, strict=True):
                seed = int(draw * 2**32)
                random.seed(seed)
                np.random.seed(seed)
                (torch.manual_seed if images.is_cuda else torch.default_generator.manual_seed)(seed)
                image.copy_(255 * torch.as_tensor(self.change(image / 255)))
            random.setstate(python_state)
            np.random.set_state(numpy_state)
        return images

    def moves_pixels(self) -> bool:
        """Whether a coarse pattern is often found elsewhere afterwards. Small shifts go unnoticed."""
        tries, side, cell = 24, 64, 8
        pattern = np.random.default_rng(0).uniform(30, 110, (side // cell,) * 2)
        image = torch.tensor(pattern.repeat(cell, 0).repeat(cell, 1), dtype=torch.float32)
        changed = self.apply(image.repeat(tries, 3, 1, 1), np.arange(tries)[:, None] / tries)
        cells = torch.nn.functional.avg_pool2d(changed.mean(dim=1), cell).flatten(1).numpy()
        with np.errstate(invalid="ignore"):
            agreement = np.abs(np.corrcoef(pattern.ravel(), cells)[0, 1:])
        return bool((agreement < 0.25).mean() >= 0.25)


def own_operation(part: dict[str, Any]) -> Operation:
    return _built(json.dumps(part, sort_keys=True))


@cache
def _built(settings: str) -> Operation:
    part = json.loads(settings)
    if isinstance(kind := locate(part[TARGET]), type) and issubclass(kind, Operation):
        operation = build(part)
        if not isinstance(operation, Filter | Geometric | Photometric):
            raise UserError(f"{part[TARGET]} must be a subclass of Filter, Geometric or Photometric.")
    else:
        probability = part.pop("probability", None)
        change = build_callable(part)
        with blamed_on(part):
            operation = Transform(probability=probability, change=change)
    if isinstance(operation, Filter):
        with blamed_on(part, "Images cannot pass through"):
            images = torch.full((2, 3, 32, 32), 128.0)
            images[:] = operation.apply(images, np.full((2, operation.n_draws), 0.5))
    return operation
