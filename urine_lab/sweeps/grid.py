"""From a command line to the configs that it sweeps."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from omegaconf import DictConfig, OmegaConf

from urine_lab.errors import UserError
from urine_lab.sweeps.config import Config, parse_config

MAX_COMBINATIONS = 10_000
Compose = Callable[[list[str]], DictConfig]


@dataclass(frozen=True)
class Variant:
    """One combination of swept values. Its augmentation arms and splits are not expanded yet."""

    config: Config
    choices: dict[str, str]  # the option taken in each config group
    given: list[str]  # the options that the command line sets
    swept: dict[str, Any]
    splits: tuple[int, ...] | None  # None: all of them


def single_run(composed: DictConfig, hydra: DictConfig) -> Variant:
    variant = _variant(composed, hydra, {}, None)
    if variant.config.sweep or variant.config.aug.arms:
        raise UserError("These settings describe a study of several runs. Add -m after the command to run it.")
    return replace(variant, splits=variant.splits or (0,))


def expand(arguments: Sequence[str], compose: Compose) -> list[Variant]:
    """Expand the command line's sweeps, and then those that each composed config declares under `sweep`."""
    options = {_key(override): _options(override) for override in _parse(arguments)}
    splits = None
    # Splits need no config of their own, and composing one is slow.
    if len(options.get("split.index", ())) > 1:
        indices = [_value(text) for text in options.pop("split.index")]
        if not all(isinstance(index, int) and index >= 0 for index in indices):
            raise UserError(f"split.index={','.join(map(str, indices))}: give whole numbers from 0.")
        splits = tuple(sorted(set(indices)))
    swept = {key for key, texts in options.items() if len(texts) > 1}
    return list(_combinations(options, swept, splits, compose))


def varying(settings: list[dict[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all of these."""
    keys = dict.fromkeys(key for values in settings for key in values)
    return [key for key in keys if any(values.get(key) != settings[0].get(key) for values in settings)]


def _combinations(
    options: dict[str, list[str]], swept: set[str], splits: tuple[int, ...] | None, compose: Compose
) -> Iterator[Variant]:
    if math.prod(map(len, options.values())) > MAX_COMBINATIONS:
        raise UserError(f"The sweep has more than {MAX_COMBINATIONS:,} combinations. Sweep fewer values.")
    for texts in itertools.product(*options.values()):
        chosen = dict(zip(options, texts, strict=True))
        composed = compose(list(texts))
        values = {key: _value(text) for key, text in chosen.items() if key in swept}
        variant = _variant(composed, composed.hydra, values, splits)
        declared = {
            key: [f"{key}={'null' if value is None else value}" for value in listed]
            for key, listed in (variant.config.sweep or {}).items()
            if key not in chosen
        }
        if declared:
            fixed = {key: [text] for key, text in chosen.items()}
            yield from _combinations(fixed | declared, swept | set(declared), splits, compose)
        else:
            yield variant


def _variant(composed: DictConfig, hydra: DictConfig, swept: dict[str, Any], splits: tuple[int, ...] | None) -> Variant:
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    values: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    config = parse_config(values)
    choices = dict(hydra.runtime.choices)
    given = [_key(override) for override in _parse(hydra.overrides.task)]
    if "aug.use" in given:
        choices["aug"] = "+".join(config.aug.use) or "none"
    if splits is None and config.split.index is not None:
        splits = (config.split.index,)
    return Variant(config, choices, given, swept, splits)


def _parse(arguments: Sequence[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(arguments))


def _key(override: Override) -> str:
    return override.key_or_group + (f"@{override.package}" if override.package else "")


def _options(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line}: a grid needs listed values, such as 1,2,3 or range(1,4).")
    values = itertools.islice(override.sweep_string_iterator(), MAX_COMBINATIONS + 1)
    return list(dict.fromkeys(f"{override.get_key_element()}={value}" for value in values))


def _value(text: str) -> Any:
    value = _parse([text])[0].value()
    return value.text if isinstance(value, QuotedString) else value
