"""The Brier score: a proper score that, unlike a count of errors, responds to every change in a probability."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit


def crop_errors(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each crop's squared error, summed over the classes: from 0 to 2."""
    return (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(truth)), truth] + 1


def skill_scores(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """1 for perfect probabilities, and 0 for equal ones. The balanced score weighs all classes alike."""
    skills = pd.Series(1 - crop_errors(truth, probabilities) / (1 - 1 / probabilities.shape[1]))
    return {"brier_skill": float(skills.mean()), "balanced_brier_skill": float(skills.groupby(truth).mean().mean())}


def box_errors(outcomes: pd.DataFrame, validation: pd.DataFrame) -> np.ndarray:
    """The squared error of each row of a detector's outcomes. A missed particle was given a probability of 0.

    Scores become probabilities by Platt's scaling on the validation photos, as a classifier's do by a temperature.
    """
    from sklearn.linear_model import LogisticRegression

    def log_odds(scores: np.ndarray) -> np.ndarray:
        return logit(scores.clip(1e-6, 1 - 1e-6))[:, None]

    boxes = validation[validation["outcome"] != "missed"]
    # One right and one false box more, so that a fit exists however few there are
    scaling = LogisticRegression().fit(
        log_odds(np.append(boxes["score"], [0.1, 0.9])), np.append(boxes["outcome"] == "hit", [False, True])
    )
    chances = expit(log_odds(outcomes["score"].fillna(0).to_numpy(float)) @ scaling.coef_[0] + scaling.intercept_)
    return np.where(outcomes["outcome"] == "missed", 1, (chances - (outcomes["outcome"] == "hit")) ** 2)
