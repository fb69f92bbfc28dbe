"""A saved classifier as a function of particles. Its network may be PyTorch's or an ONNX file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from urine_lab.data.crops import Particles


def predictor(
    folder: Path, settings: Mapping[str, Any], n_classes: int, networks: Mapping[str, Any]
) -> Callable[[Particles], np.ndarray]:
    network = networks["network"]
    return lambda particles: network(particles.cut(network.side))
