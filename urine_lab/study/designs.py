"""Balanced two-level designs."""

import math

import numpy as np


def plackett_burman(factors: int) -> np.ndarray:
    """(arms, factors): where a factor leaves its level in the first arm. The arms are as few as can be built.

    Each factor is changed in half of the arms, and any two take each pair of levels equally often.
    """
    arms = factors + 1
    while (signs := _hadamard(arms)) is None:
        arms += 1
    changed = (signs * signs[0] * signs[:, :1] * signs[0, 0])[:, 1:] < 0
    # Of the columns that may be left out, not those that would make two arms the same
    order: list[int] = []
    for _ in range(factors):
        left = [column for column in range(arms - 1) if column not in order]
        distinct = len(np.unique(changed[:, order], axis=0)) == arms
        order.append(left[0] if distinct else max(left, key=lambda c: len(np.unique(changed[:, [*order, c]], axis=0))))
    return changed[:, order]


def _hadamard(order: int) -> np.ndarray | None:
    """By Paley's construction, or by Sylvester's doubling."""
    prime = order - 1
    if order == 1:
        return np.ones((1, 1), int)
    if prime % 4 == 3 and all(prime % divisor for divisor in range(2, math.isqrt(prime) + 1)):
        is_square = np.isin(np.arange(prime), np.arange(1, prime) ** 2 % prime)
        core = np.where(is_square, 1, -1)[(np.arange(prime) - np.arange(prime)[:, None]) % prime]
        return np.pad(core, (1, 0), constant_values=1)
    if order % 2 == 0 and (half := _hadamard(order // 2)) is not None:
        return np.kron([[1, 1], [1, -1]], half)
    return None
