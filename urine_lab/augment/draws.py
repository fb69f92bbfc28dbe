"""Random numbers that are a pure function of (seed, stream, sample).

No generator has a state, so removing an operation leaves the others' draws unchanged, and any image of a
fixed pool can be made again on its own.
"""

import numpy as np

from urine_lab.core.storage import digest

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def stream_key(seed: int, stream: str) -> int:
    return int(digest(seed, stream), 16)


def seed_for(seed: int, purpose: str) -> int:
    """For libraries that take 32 bits."""
    return stream_key(seed, purpose) % 2**32


def _splitmix64(state: np.ndarray) -> np.ndarray:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def uniform(seed: int, stream: str, samples: np.ndarray, count: int) -> np.ndarray:
    """`count` numbers in [0, 1) for each sample id."""
    starts = _splitmix64(samples.astype(np.uint64) * _GOLDEN_GAMMA + np.uint64(stream_key(seed, stream)))
    bits = _splitmix64(starts[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN_GAMMA)
    return (bits >> np.uint64(11)) / 2.0**53
