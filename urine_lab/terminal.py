"""The terminal. Users' text is never taken for markup."""

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False)
if not console.is_terminal:
    console.width = 200  # a log file has no width to fit into


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)
