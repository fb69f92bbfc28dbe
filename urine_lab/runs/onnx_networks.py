"""The networks of an exported bundle. With them, a detector or a fine-tuned classifier needs no PyTorch."""

from pathlib import Path

import numpy as np
import onnxruntime

onnxruntime.disable_telemetry_events()


class OnnxNetwork:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Its threads would spin while other photos need the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        (self._input,) = self._session.get_inputs()
        self.side = self._input.shape[-1]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input.name: pixels})[0]


def networks_in(folder: Path) -> dict[str, OnnxNetwork]:
    return {path.stem: OnnxNetwork(path) for path in folder.glob("*.onnx")}
