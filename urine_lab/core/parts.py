"""Parts that a config names by `_target_`: a researcher's own, or any library's."""

import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator

from urine_lab.core.errors import UserError

TARGET = "_target_"
# The bundle that is being loaded without trust, if one is
_UNTRUSTED: ContextVar[str | None] = ContextVar("untrusted", default=None)


def _names_a_target(settings: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(settings.get(TARGET), str):
        raise ValueError("give the class or function as _target_, such as {_target_: my_parts.Net}")
    return settings


# A `_target_` and its keyword arguments. Checking it imports nothing.
Part = Annotated[dict[str, Any], AfterValidator(_names_a_target)]


def is_part(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value.get(TARGET))


def targets_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from [value[TARGET]] if is_part(value) else []
        value = list(value.values())
    for inner in value if isinstance(value, list | tuple) else ():
        yield from targets_in(inner)


@contextmanager
def untrusted(bundle: str | None) -> Iterator[None]:
    """Refuse every target meanwhile, since a file of this bundle would have named it."""
    token = _UNTRUSTED.set(bundle)
    try:
        yield
    finally:
        _UNTRUSTED.reset(token)


def require_trust(code: str) -> None:
    if bundle := _UNTRUSTED.get():
        raise UserError(
            f"{bundle} needs code that is not Urine Lab's ({code}), and loading it would run that code. If you trust "
            "where it came from, add --trust-code (in Python, trust_code=True)."
        )


def locate(target: str) -> Any:
    """From the current folder, or from an installed module."""
    require_trust(target)
    from hydra._internal.utils import _locate  # its public forms log a traceback of their own

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if target.startswith("__main__."):
        raise UserError(f"Workers cannot import {target}. Put it in a file, such as my_parts.py, and name it there.")
    try:
        return _locate(target)
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        missing = isinstance(cause, ModuleNotFoundError) and f"{target}.".startswith(f"{cause.name}.")
        if missing and "." not in str(getattr(cause, "name", "")):
            why = f"there is no {target.partition('.')[0]}.py in {os.getcwd()}, and no installed module of that name"
        else:
            why = f"its module has no {target.rpartition('.')[2]}" if missing else _described(cause)
        raise UserError(f"Cannot import {target}: {why}.") from error


def factory(part: Mapping[str, Any]) -> partial[Any]:
    """The target with its arguments filled in. Parts among them are built."""
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    for target in targets_in(part):
        locate(target)
    try:
        return instantiate({**part, "_partial_": True, "_convert_": "all"})
    except InstantiationException as error:
        raise UserError(f"Cannot build {part[TARGET]}: {_described(error.__cause__ or error)}.") from error


def build(part: Mapping[str, Any], *arguments: Any, **offered: Any) -> Any:
    """Of the `offered` keywords, the target gets those that it names and that the config does not give."""
    make = factory(part)
    wanted = {key: value for key, value in offered.items() if key in _parameters(make) and key not in make.keywords}
    with blamed_on(part):
        return make(*arguments, **wanted)


def build_callable(part: Mapping[str, Any], **offered: Any) -> Any:
    """A function that still lacks arguments is the part itself. Any other target makes the part."""
    make = factory(part)
    is_the_part = part.get("_partial_") or (open_parameters(part) and not inspect.isclass(make.func))
    return make if is_the_part else build(part, **offered)


def _parameters(make: partial[Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(make).parameters
    except ValueError:  # a wrong argument, which the call itself will name
        return {}


def open_parameters(part: Mapping[str, Any]) -> list[str]:
    """Those that have no default, and that the config does not give."""
    parameters = _parameters(factory(part)).values()
    return [own.name for own in parameters if own.default is own.empty and own.kind < own.VAR_POSITIONAL]


@contextmanager
def blamed_on(part: Mapping[str, Any], doing: str = "Cannot build") -> Iterator[None]:
    """Whatever a part raises is named with its place, instead of with a traceback through our code."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{doing} {part[TARGET]}: {_described(error)}.") from error


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400].rstrip('.')}{place_in_own_code(error)}"


def place_in_own_code(error: BaseException) -> str:
    """The last line of a user's file that the error passed, if it passed any."""
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    libraries = (ours, sys.prefix + os.sep, sys.base_prefix + os.sep, "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    return f" ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
