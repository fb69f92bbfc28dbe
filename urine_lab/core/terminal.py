"""The terminal. Users' text is never taken for markup."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

console = Console(markup=False, highlight=False, emoji=False)
if not console.is_terminal:
    console.width = 200  # a log file has no width to fit into


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def run_command() -> str:
    """As this user starts a study. An installed package has no run.py."""
    return "python run.py" if Path(sys.argv[0]).name == "run.py" else "urine-lab run"


def print_table(cells: "pd.DataFrame", textual: Collection[str], most_rows: int | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for name in cells.columns:
        table.add_column(
            name, justify="left" if name in textual else "right", overflow="fold", no_wrap=name not in textual
        )
    for row in cells.to_numpy()[:most_rows]:
        table.add_row(*row)
    console.print(table)
    if most_rows and len(cells) > most_rows:
        say(f"... and {len(cells) - most_rows} more rows.")
