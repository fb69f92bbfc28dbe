"""A saved detector as a function of a photo and its zoom. Its network may be PyTorch's or an ONNX file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from urine_lab.models.anchors import GEOMETRY_FILE, Geometry
from urine_lab.tasks.detector.scanning import detect


def predictor(
    folder: Path, settings: Mapping[str, Any], n_classes: int, networks: Mapping[str, Any]
) -> Callable[[Image.Image, float], np.ndarray]:
    scale = Geometry.model_validate_json((folder / GEOMETRY_FILE).read_bytes()).scale
    return lambda photo, zoom: detect(photo, scale * zoom, networks["network"], level=settings["level_background"])
