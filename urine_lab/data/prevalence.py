"""How common each class is in a population, for weighting accuracy."""

from collections.abc import Sequence
from pathlib import Path

from urine_lab.core.errors import UserError, some
from urine_lab.data.notes import Note, refuse
from urine_lab.data.sheets import numbers, whole_table


def read_prevalence(
    given: dict[str, float] | str | None, classes: Sequence[str], notes: list[str]
) -> dict[str, float] | None:
    """A weight for every class, from a mapping or from a sheet's path."""
    if given is None:
        return None
    if isinstance(given, str):
        where = Path(given).expanduser()
        roles = {"label", "prevalence"}
        pairs: list[tuple[str, float]] = []
        sheets, accounts = whole_table(where, roles.issubset, "class and prevalence", roles)
        notes += accounts
        faults: list[Note] = []
        for sheet in sheets:
            pairs += zip(sheet["label"], numbers(sheet, sheet["prevalence"].str.rstrip("% "), faults), strict=True)
        refuse(faults)
    else:
        pairs = list(given.items())
    weights = {name.casefold(): weight for name, weight in pairs}
    complete = len(pairs) == len(classes) and set(weights) == {name.casefold() for name in classes}
    if not complete or min(weights.values()) < 0 or not any(weights.values()):
        raise UserError(
            f"dataset.prevalence ({given}) must give each of these classes one weight of 0 or more, and name no "
            f"other: {some(classes, 30)}."
        )
    return {name: weights[name.casefold()] for name in classes}
