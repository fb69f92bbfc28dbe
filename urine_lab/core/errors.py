"""The error that the command line shows without a traceback, and the wording of messages."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote


class UserError(Exception):
    """Bad input. The message names the file or option, the cause and the fix."""


def no_such_option(name: str) -> str:
    return f"There is no option {name}. `--cfg job` lists the options."


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names, so that a message stays short."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ("; " if any(", " in name for name in listed[:limit]) else ", ").join(listed[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"


def printable(name: str | os.PathLike[str]) -> str:
    """A file's name, with the bytes that are not UTF-8 spelt out."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def without_passwords(text: str, *addresses: str | None) -> str:
    """Also without the pieces of these addresses' passwords that a library quotes when it cannot parse them."""
    text = re.sub(r"://\S*@", "://...@", text)
    text = re.sub(r"(?i)([?&;]\w*(?:password|pwd|token|secret)=)[^\s&;'\"]*", r"\1...", text)
    for address in filter(None, addresses):
        for password in re.findall(r"://[^:]*:(.*)@", address):
            for piece in (password, unquote(password), *re.split(r"[/?#@:\s]", password)):
                text = text.replace(piece, "...") if len(piece) > 2 else text
    return text
