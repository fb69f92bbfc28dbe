"""What `mlflow.pyfunc.load_model` makes of a bundle. Each bundle's MLmodel file names this module."""

import base64
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from urine_lab.core.errors import UserError
from urine_lab.inference.model import Model
from urine_lab.runs.mlflow_model import CODE_FILE


class _Served:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A row for each particle. The images, a list or a column `image`, are paths or files in base64."""
        if isinstance(model_input, pd.DataFrame | dict) and "image" in model_input:
            model_input = model_input["image"]
        given = [str(image) for cell in np.ravel(model_input) for image in np.ravel(cell)]
        if not given:
            raise MlflowException.invalid_parameter_value("Give at least one image.")
        try:
            names, found = zip(*(self._look_at(image, at) for at, image in enumerate(given)), strict=True)
        except UserError as error:
            # Of any other error, MLflow's server tells the caller only the type.
            raise MlflowException.invalid_parameter_value(str(error)) from error
        return pd.concat(found, keys=names, names=["image"]).reset_index("image").reset_index(drop=True)

    def _look_at(self, image: str, position: int) -> tuple[str, pd.DataFrame]:
        if os.path.isfile(image):
            return image, self.model.look_at(*self.model.bundle.open(image, None), image)
        try:
            content = base64.b64decode("".join(image.split()), validate=True)
        except ValueError:
            raise UserError(f"'{image[:200]}' is neither the path of a file nor a file in base64.") from None
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, f"image {position}")).write_bytes(content)
            return str(position), self.model.look_at(*self.model.bundle.open(path, None), path.name)


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> _Served:
    # MLflow puts the model's copy of the package first. Left there, processes started later would import it.
    sys.path[:] = [place for place in sys.path if not place.endswith(CODE_FILE)]
    # Never from `model_config`, which the model's own MLmodel file can fill.
    return _Served(Model(path, trust_code=os.environ.get("URINE_LAB_TRUST_CODE") == "1"))
