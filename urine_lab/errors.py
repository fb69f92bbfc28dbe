"""The error that the command line shows without a traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the file or option, the cause and the fix."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names, so that a message stays short."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
