"""A saved hybrid model as a function of particles. Its networks may be PyTorch's or ONNX files."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from urine_lab.core.parts import locate, require_trust
from urine_lab.data.crops import Particles
from urine_lab.features.blocks import AnyBlock, ImageBlock, Size

FITTED_FILE = "fitted.skops"

# tests/test_stored_formats.py opens these as an earlier scikit-learn saved them.
_TESTED_ACROSS_VERSIONS = (
    "StandardScaler|DecisionTreeClassifier|LinearDiscriminantAnalysis|GaussianNB|SVC|KNeighborsClassifier"
    "|BaggingClassifier|LogisticRegression"
)


def predictor(
    folder: Path, settings: Mapping[str, Any], n_classes: int, networks: Mapping[str, Any]
) -> Callable[[Particles], np.ndarray]:
    from urine_lab.models.estimators import class_scores

    parts = load_fitted(folder / FITTED_FILE)
    blocks = {name: TypeAdapter(AnyBlock).validate_python(settings["blocks"][name]) for name in parts["columns"]}
    weights = np.repeat(
        np.array([block.weight for block in blocks.values()], np.float32), list(map(len, parts["columns"].values()))
    )

    def measurer(name: str) -> Callable[[Particles], np.ndarray]:
        if not isinstance(block := blocks[name], ImageBlock):
            return lambda particles: Size.measure(particles.extents)
        if name in networks:
            return lambda particles: networks[name](particles.cut(block.size))
        extract = torch.inference_mode()(block.extractor(load=False))
        return lambda particles: extract(torch.from_numpy(particles.cut(block.size)).float()).numpy()

    measurers = {name: measurer(name) for name in blocks}

    def score(particles: Particles) -> np.ndarray:
        features = np.hstack([measurers[name](particles)[:, kept] for name, kept in parts["columns"].items()])
        return class_scores(parts["estimator"], parts["scaler"].transform(features) * weights, n_classes)

    return score


def load_fitted(path: Path) -> dict[str, Any]:
    import skops.io

    from urine_lab.models.estimators import TRUSTED_TYPES
    from urine_lab.models.stored_trees import with_current_trees

    saved = with_current_trees(path.read_bytes())
    others = [name for name in skops.io.get_untrusted_types(data=saved) if name not in TRUSTED_TYPES]
    if others:
        require_trust(f"{path.name} holds types that Urine Lab never saves: {', '.join(others)}")
        locate(others[0].partition(".")[0])  # which makes the current folder's modules importable
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f"Trying to unpickle estimator ({_TESTED_ACROSS_VERSIONS}) ")
        return skops.io.loads(saved, trusted=[*TRUSTED_TYPES, *others])
