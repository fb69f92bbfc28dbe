"""How common each class is in a population, for weighting accuracy."""

from collections.abc import Sequence
from pathlib import Path

from urine_lab.data.sheets import find_sheet, numbers
from urine_lab.errors import UserError, some


def read_prevalence(given: dict[str, float] | str | None, classes: Sequence[str]) -> dict[str, float] | None:
    """A weight for every class, from a mapping or from a sheet's path."""
    if given is None:
        return None
    if isinstance(given, str):
        where = Path(given).expanduser()
        sheet = find_sheet(where, {"label", "prevalence"}.issubset)
        if sheet is None:
            raise UserError(f"{where} has no header with the columns class and prevalence. Add one.")
        values = numbers(sheet["prevalence"].str.rstrip("% "), where)
        pairs = list(zip(sheet["label"], values, strict=True))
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
