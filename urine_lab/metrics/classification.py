"""Scores of class probabilities. A class without examples is NaN and stays out of the macro averages."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Counts, with a row for each true class."""
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def per_class(truth: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Each class against the rest, by the standard definitions. Recall is also called sensitivity."""
    n_classes = probabilities.shape[1]
    counts = confusion(truth, probabilities.argmax(axis=1), n_classes)
    hits, support, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    false_alarms, others = called - hits, len(truth) - support
    rank_sums = (pd.DataFrame(probabilities).rank().to_numpy() * (truth[:, None] == np.arange(n_classes))).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        precision = hits / called.clip(1)
        table = pd.DataFrame(
            {
                "accuracy": (hits + others - false_alarms) / len(truth),
                "recall": hits / support,
                "specificity": 1 - false_alarms / others,
                "precision": precision,
                "fpr": false_alarms / others,
                "fdr": false_alarms / called,
                "fnr": 1 - hits / support,
                "f1": 2 * hits / (support + called),
                "auc": (rank_sums - support * (support + 1) / 2) / (support * others),
            }
        )
    table.loc[support == 0] = np.nan
    return table.assign(support=support)


def overall(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    macro = per_class(truth, probabilities).mean()
    likelihoods = probabilities[np.arange(len(truth)), truth]
    return {
        "loss": float(-np.log(likelihoods.clip(1e-12)).mean()),
        "accuracy": float((probabilities.argmax(axis=1) == truth).mean()),
        "balanced_accuracy": float(macro["recall"]),
        **{f"macro_{name}": float(macro[name]) for name in ("precision", "recall", "f1", "auc")},
    }


def weighted_accuracy(recalls: Mapping[str, float | None], prevalence: Mapping[str, float]) -> float | None:
    """The accuracy to expect where the classes are this common; None if a class that counts has no recall."""
    total = 0.0
    for name, weight in prevalence.items():
        recall = recalls[name]
        if recall is None and weight > 0:
            return None
        total += weight * (recall or 0)
    return total / sum(prevalence.values())
