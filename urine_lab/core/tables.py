"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from urine_lab.core.storage import write_text

# Signs alone, as in the grades ++ and +/-, make no formula.
_FORMULA_START = r"^(?![-+/ ]+\Z)([=+\-@\t\r])"


def as_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.replace(_FORMULA_START, r"'\1", regex=True)
    safe.columns = table.columns.astype(str).str.replace(_FORMULA_START, r"'\1", regex=True)
    return safe.to_csv(index=False, header=header, float_format="%.8g", lineterminator="\n")


def write_csv(table: pd.DataFrame, target: Path) -> None:
    write_text(target, as_csv(table))


def read_csv(path: Path) -> pd.DataFrame:
    """One of our own, with every cell as the text that it was before."""
    return pd.read_csv(path, dtype=str, na_filter=False).replace(r"^'([=+\-@\t\r])", r"\1", regex=True)
