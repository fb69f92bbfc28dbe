"""The scikit-learn classifiers of the hybrid model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, build, is_part

ESTIMATORS: dict[str, Callable[[], Any]] = {
    "tree": DecisionTreeClassifier,
    "lda": LinearDiscriminantAnalysis,
    "naive_bayes": GaussianNB,
    "svm": SVC,
    "knn": partial(KNeighborsClassifier, algorithm="brute"),
    "subspace": lambda: BaggingClassifier(KNeighborsClassifier(1, algorithm="brute"), bootstrap=False),
    "logistic": LogisticRegression,
}
# What a bundle may hold beyond the types that skops trusts by itself.
TRUSTED_TYPES = [
    "sklearn.tree._tree.Tree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    *(
        f"sklearn.metrics._dist_metrics.{name}Distance64"
        for name in ("Euclidean", "Manhattan", "Chebyshev", "Minkowski")
    ),
]


def make_estimator(name: str, options: dict[str, Any], seed: int) -> Any:
    if is_part(options):
        estimator = build(options, random_state=seed)
        if not (
            hasattr(estimator, "fit")
            and (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"))
        ):
            raise UserError(f"{options[TARGET]} must have `fit`, and `predict_proba` or `decision_function`.")
        return estimator
    if name not in ESTIMATORS:
        raise UserError(f"model.classifier={name}: choose from {', '.join(ESTIMATORS)}, or give it a _target_.")
    estimator = ESTIMATORS[name]()
    seeded = {"random_state": seed} if "random_state" in estimator.get_params() else {}
    if name == "logistic" and isinstance(options.get("C"), int | float):
        if options["C"] <= 0:
            raise UserError("model.classifiers.logistic.C must be positive.")
        # Configs keep the C that papers give. scikit-learn takes its inverse.
        options = {key: value for key, value in options.items() if key != "C"} | {"alpha": 1 / options["C"]}
    try:
        return estimator.set_params(**seeded | options)
    except ValueError as error:
        raise UserError(f"model.classifiers.{name}: {error}") from error


def class_scores(estimator: Any, features: np.ndarray, n_classes: int) -> np.ndarray:
    """Scores like logits, whose scale a temperature fitted on held-out rows then sets."""
    if isinstance(estimator, SVC | LogisticRegression | LinearDiscriminantAnalysis) or not hasattr(
        estimator, "predict_proba"
    ):
        known = estimator.decision_function(features)
        if known.ndim == 1:
            known = np.column_stack([-known, known]) / 2
    else:
        # A tree or a nearest neighbour says 0 for what is only unlikely.
        known = np.log(estimator.predict_proba(features) + 1e-3)
    scores = np.repeat(known.min(axis=1, keepdims=True) - 1, n_classes, axis=1)
    scores[:, getattr(estimator, "classes_", slice(None))] = known
    return scores
