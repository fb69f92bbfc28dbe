"""Running a bundle whose networks are ONNX files. A detector or a fine-tuned classifier then needs no PyTorch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from urine_lab.manifest import Manifest
from urine_lab.models.anchors import GEOMETRY_FILE, Geometry
from urine_lab.tasks.scanning import detect

onnxruntime.disable_telemetry_events()


class Graph:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Its threads would spin while other photos need the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        (self.input,) = self._session.get_inputs()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self.input.name: pixels})[0]


def load_exported(folder: Path, manifest: Manifest) -> Callable[..., np.ndarray]:
    """What `Task.load` gives for the bundle that this was exported from."""
    graphs = {path.stem: Graph(path) for path in folder.glob("*.onnx")}
    if manifest.model["task"] == "detector":
        scale = Geometry.model_validate_json((folder / GEOMETRY_FILE).read_bytes()).scale
        look = partial(detect, find=graphs["network"], level=manifest.model["level_background"])
        return lambda photo, zoom: look(photo, scale * zoom)
    if manifest.model["task"] == "classifier":
        return lambda particles: graphs["network"](particles.cut(graphs["network"].input.shape[-1]))

    from urine_lab.tasks.hybrid import Hybrid
    from urine_lab.tasks.hybrid_module import load_hybrid

    return load_hybrid(Hybrid.model_validate(manifest.model), folder, len(manifest.scored_as), graphs)
