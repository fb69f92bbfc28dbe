"""Hydra's overrides, and the settings that they compose to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from omegaconf import DictConfig, OmegaConf

from urine_lab.core.errors import UserError, no_such_option

Compose = Callable[[list[str]], DictConfig]
_RESOLVED: dict[str, Any] = defaultdict(dict)


def forget_resolved() -> None:
    _RESOLVED.clear()


@cache
def parse(text: str) -> Override:
    return OverridesParser.create().parse_overrides([text])[0]


def key_of(text: str) -> str:
    override = parse(text)
    return override.key_or_group + (f"@{override.package}" if override.package else "")


def value_of(text: str) -> Any:
    value = parse(text).value()
    return value.text if isinstance(value, QuotedString) else value


def assignment(key: str, value: object) -> str:
    return f"{key}={'null' if value is None else value}"


@dataclass(frozen=True)
class Composed:
    values: dict[str, Any]
    choices: dict[str, str]  # the option taken in each config group
    given: list[str]  # the options that the command line sets
    interpolates: bool  # whether one value may follow another

    @classmethod
    def of(cls, config: DictConfig, hydra: DictConfig) -> "Composed":
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        # Resolvers such as ${now:} must give every config of a sweep the same value.
        OmegaConf.set_cache(own, _RESOLVED)
        values: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
        _RESOLVED.update(OmegaConf.get_cache(own))
        given = list(map(key_of, hydra.overrides.task))
        return cls(values, dict(hydra.runtime.choices), given, values != OmegaConf.to_container(own))


class Composer:
    """Hydra takes a tenth of a second for a config, so it is asked only where a group changes."""

    def __init__(self, compose: Compose) -> None:
        self._compose = compose
        self._composed: dict[tuple[str, ...], Composed] = {}

    def __call__(self, texts: Sequence[str], varied: Collection[str] = ()) -> Composed:
        """`varied` names the options that other calls give other values."""
        plain = [text for text in texts if key_of(text) in varied and _is_plain(text)]
        composed = self._by_hydra(tuple(text for text in texts if text not in plain))
        if composed.interpolates:
            return self._by_hydra(tuple(texts))
        values = composed.values
        for text in plain:
            try:
                values = _with(values, key_of(text).split("."), value_of(text))
            except (LookupError, TypeError, ValueError):
                raise UserError(no_such_option(key_of(text))) from None
        return replace(composed, values=values, given=list(map(key_of, texts)))

    def _by_hydra(self, texts: tuple[str, ...]) -> Composed:
        if texts not in self._composed:
            config = self._compose(list(texts))
            self._composed[texts] = Composed.of(config, config.hydra)
        return self._composed[texts]


def _is_plain(text: str) -> bool:
    """Whether it only replaces one value. The names of groups have no dots."""
    key = key_of(text)
    is_value = ("." in key or key == "seed") and "@" not in key and not key.startswith("hydra")
    return is_value and text.startswith(key) and "{" not in text


def _with(values: Any, path: list[str], value: object) -> Any:
    key: Any = int(path[0]) if isinstance(values, list) else path[0]
    before, changed = values[key], values.copy()
    changed[key] = _with(before, path[1:], value) if path[1:] else value
    return changed
