"""What `mlflow.pyfunc.load_model` makes of a bundle. Each bundle's MLmodel file names this module."""

from typing import Any

import numpy as np
import pandas as pd

from urine_lab.inference.model import Model


class _Served:
    def __init__(self, folder: str) -> None:
        self.model = Model(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """From paths of images, as a list or a column `image`, to a row for each particle."""
        paths = np.ravel(model_input["image"] if isinstance(model_input, pd.DataFrame | dict) else model_input)
        found = [self.model.look_at(*self.model.bundle.open(str(path), None), str(path)) for path in paths]
        return pd.concat(found, keys=list(map(str, paths)), names=["image"]).reset_index("image").reset_index(drop=True)


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
