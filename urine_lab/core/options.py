"""Naming an option in a message as the user would type it: for a study, or as a command's flag."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_AS_FLAGS = ContextVar("as_flags", default=False)


@contextmanager
def named_as_flags() -> Iterator[None]:
    token = _AS_FLAGS.set(True)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def option(name: str, value: str | int | bool | Mapping[str, str | None] | None = None) -> str:
    """An option of the data set, with a value if one is given."""
    if not _AS_FLAGS.get():
        if isinstance(value, Mapping):
            value = "{" + ",".join(f"{key}:{target or 'null'}" for key, target in value.items()) + "}"
        spelt = (
            f"dataset.{name}"
            if value is None
            else f"dataset.{name}={str(value).lower() if isinstance(value, bool) else value}"
        )
        return shlex.quote(spelt)
    if name == "root":
        return "PATH"
    if value is False:
        return f"--no-{name.replace('_', '-')}"
    if isinstance(value, Mapping):
        words = [f"{key}={target or ''}" for key, target in value.items()]
    else:
        words = [] if value is None or value is True else [str(value)]
    return shlex.join([f"--{name.replace('_', '-')}", *words])
