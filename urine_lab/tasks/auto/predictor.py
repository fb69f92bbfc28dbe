"""A saved average of models as a function of particles. Its networks may be PyTorch's or ONNX files."""

import json
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from urine_lab.core.errors import UserError
from urine_lab.data.crops import Particles

# The temperature of each member, whose files are in a folder of its name
MEMBERS_FILE = "members.json"


def averaged(members: Iterable[tuple[np.ndarray, float]]) -> np.ndarray:
    """From each member's scores and temperature, the logarithms of their mean probabilities."""
    return np.log(np.mean([softmax(scores / temperature, axis=1) for scores, temperature in members], axis=0) + 1e-12)


def members_in(folder: Path, candidates: Mapping[str, Any]) -> dict[str, float]:
    members = json.loads((folder / MEMBERS_FILE).read_bytes())
    if not members or not all(name.isidentifier() and candidates.get(name) for name in members):
        raise UserError(f"{folder / MEMBERS_FILE} does not fit its model. Copy the model again, or train it again.")
    return members


def predictor(
    folder: Path, settings: Mapping[str, Any], n_classes: int, networks: Mapping[str, Any]
) -> Callable[[Particles], np.ndarray]:
    def member(name: str) -> Callable[[Particles], np.ndarray]:
        own = settings["candidates"][name]
        kind = "hybrid" if own["task"] == "hybrid" else "classifier"
        its = {key.partition("-")[2]: network for key, network in networks.items() if key.startswith(f"{name}-")}
        return import_module(f"urine_lab.tasks.{kind}.predictor").predictor(folder / name, own, n_classes, its)

    members = [(member(name), temperature) for name, temperature in members_in(folder, settings["candidates"]).items()]
    return lambda particles: averaged((score(particles), temperature) for score, temperature in members)
