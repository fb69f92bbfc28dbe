"""The scikit-learn pipeline of a hybrid model: mRMR in each block, standardising, weights, and the classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from urine_lab.core.code import code_of
from urine_lab.core.storage import array_digest, cached, digest
from urine_lab.features.blocks import Block
from urine_lab.features.mrmr import MRMR


class CachedMRMR(SelectorMixin, BaseEstimator):
    def __init__(self, keep: int, criterion: str, cache: Path) -> None:
        self.keep, self.criterion, self.cache = keep, criterion, cache

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        # Named by the very rows that it is fitted on, so that only the same training set can reuse it.
        name = digest(code_of(MRMR.__module__), self.keep, self.criterion, array_digest(X), array_digest(y))
        self.n_features_in_ = X.shape[1]
        self.picks_ = cached(
            self.cache / "selections" / f"{name}.npy",
            lambda scratch: np.save(scratch, MRMR(self.keep, self.criterion).fit(X, y).get_support(True)),
            np.load,
        )
        return self

    def _get_support_mask(self) -> np.ndarray:
        return np.isin(np.arange(self.n_features_in_), self.picks_)


def make_pipeline(
    blocks: Mapping[str, Block], widths: list[int], criterion: str, estimator: Any, cache: Path
) -> Pipeline:
    """For the blocks' features side by side."""
    edges = np.cumsum([0, *widths]).tolist()
    selectors = [
        (
            f"block {at}",
            CachedMRMR(block.keep, criterion, cache) if block.keep else "passthrough",
            slice(*edges[at : at + 2]),
        )
        for at, block in enumerate(blocks.values())
    ]
    kept = [min(block.keep or width, width) for block, width in zip(blocks.values(), widths, strict=True)]
    weights = np.repeat(np.array([block.weight for block in blocks.values()], np.float32), kept)
    return Pipeline(
        [
            ("select", ColumnTransformer(selectors)),
            ("scale", StandardScaler(copy=False)),
            ("weigh", FunctionTransformer(_weighed, kw_args={"weights": weights})),
            ("classify", estimator),
        ]
    )


def _weighed(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    features *= weights
    return features


def fitted_parts(pipeline: Pipeline, names: list[str]) -> dict[str, Any]:
    """What a bundle holds of it: plain arrays and scikit-learn's own objects."""
    selectors = pipeline["select"].transformers_
    columns = {
        name: selector.picks_ if isinstance(selector, CachedMRMR) else np.arange(span.stop - span.start)
        for name, (_, selector, span) in zip(names, selectors, strict=True)
    }
    return {"columns": columns, "scaler": pipeline["scale"], "estimator": pipeline["classify"]}
