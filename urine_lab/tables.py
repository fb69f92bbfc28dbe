"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from urine_lab.storage import atomic

_FORMULA_START = r"^([=+\-@\t\r])"


def write_csv(table: pd.DataFrame, target: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.replace(_FORMULA_START, r"'\1", regex=True)
    safe.columns = table.columns.astype(str).str.replace(_FORMULA_START, r"'\1", regex=True)
    with atomic(target) as scratch:
        safe.to_csv(scratch, index=False, float_format="%.8g")
