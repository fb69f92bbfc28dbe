"""From a model's scores to probabilities that mean what they say."""

from collections.abc import Mapping

import numpy as np
from scipy.special import log_softmax, softmax

# A particle whose label is less likely than this to be right is flagged.
TRUSTED = 0.8


def fit_temperature(scores: np.ndarray, targets: np.ndarray) -> float:
    """The divisor of the scores that best fits held-out targets. It never changes the top class."""
    from scipy.optimize import minimize_scalar  # slow to import, and a prediction does without

    # Laplace's rule keeps a small, faultless validation set from claiming certainty.
    doubt = 1 / (len(targets) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(scores / np.exp(log_temperature), axis=1)
        return -(1 - doubt) * logs[np.arange(len(targets)), targets].mean() - doubt * logs.mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 9), method="bounded").x))


def probabilities(scores: np.ndarray, temperature: float, scored_as: Mapping[str, str]) -> np.ndarray:
    """A column for each scored class in sorted order: the sum over the trained classes under it."""
    scored = np.array([scored_as[name] for name in sorted(scored_as)])
    return softmax(scores.astype(np.float64) / temperature, axis=1) @ (scored[:, None] == np.unique(scored))
