"""From a command line to the configs that it sweeps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from urine_lab.core.errors import UserError
from urine_lab.study.config import Config, parse_config
from urine_lab.study.overrides import Compose, Composed, Composer, assignment, key_of, parse, value_of

MAX_COMBINATIONS = 10_000


@dataclass(frozen=True)
class Variant:
    """One combination of swept values. Its augmentation arms and splits are not expanded yet."""

    config: Config
    choices: dict[str, str]  # the option taken in each config group
    given: list[str]  # the options that the command line sets
    swept: dict[str, Any]
    splits: tuple[int, ...] | None  # None: all of them
    name: str | None = None  # of its arm; None: after what is swept
    # Of an arm of a screen, as in `Arm`
    label: str | None = None  # in place of the augmentation's name
    crossed: dict[str, Any] | None = None  # the swept options that are not its factors
    levels: dict[str, bool] = field(default_factory=dict)
    role: Literal["recommended", "by_split"] | None = None
    by_split: dict[int, Config] = field(default_factory=dict)

    @property
    def naming(self) -> dict[str, Any]:
        """The swept values that its arm and its section of the report are named after."""
        return self.swept if self.crossed is None else self.crossed


def variant_of(composed: Composed, swept: dict[str, Any], splits: tuple[int, ...] | None = None) -> Variant:
    config, choices = parse_config(composed.values), dict(composed.choices)
    if "aug.use" in composed.given or not choices["aug"]:
        choices["aug"] = "+".join(config.aug.use) or "none"
    if splits is None and config.split.index is not None:
        splits = (config.split.index,)
    return Variant(config, choices, composed.given, swept, splits)


def single_run(composed: Composed) -> Variant:
    variant = variant_of(composed, {})
    if variant.config.sweep or variant.config.aug.arms or variant.config.search:
        raise UserError("These settings describe a study of several runs. Add -m after the command to run it.")
    return replace(variant, splits=variant.splits or (0,))


def expand(arguments: Sequence[str], compose: Compose) -> list[Variant]:
    """Expand the command line's sweeps, and then those that each composed config declares under `sweep`."""
    options = {key_of(text): listed_values(text) for text in arguments}
    splits = None
    # Splits need no config of their own.
    if len(options.get("split.index", ())) > 1:
        indices = [value_of(text) for text in options.pop("split.index")]
        if not all(isinstance(index, int) and index >= 0 for index in indices):
            raise UserError(f"split.index={','.join(map(str, indices))}: give whole numbers from 0.")
        splits = tuple(sorted(set(indices)))
    swept = {key for key, texts in options.items() if len(texts) > 1}
    return list(_combinations(options, swept, splits, Composer(compose)))


def varying(settings: list[dict[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all of these."""
    keys = dict.fromkeys(key for values in settings for key in values)
    return [key for key in keys if any(values.get(key) != settings[0].get(key) for values in settings)]


def _combinations(
    options: dict[str, list[str]], swept: set[str], splits: tuple[int, ...] | None, composer: Composer
) -> Iterator[Variant]:
    if math.prod(map(len, options.values())) > MAX_COMBINATIONS:
        raise UserError(f"The sweep has more than {MAX_COMBINATIONS:,} combinations. Sweep fewer values.")
    for texts in itertools.product(*options.values()):
        chosen = dict(zip(options, texts, strict=True))
        values = {key: value_of(text) for key, text in chosen.items() if key in swept}
        variant = variant_of(composer(texts, swept), values, splits)
        declared = {
            key: [assignment(key, value) for value in listed]
            for key, listed in (variant.config.sweep or {}).items()
            if key not in chosen
        }
        if declared:
            fixed = {key: [text] for key, text in chosen.items()}
            yield from _combinations(fixed | declared, swept | set(declared), splits, composer)
        else:
            yield variant


def listed_values(text: str) -> list[str]:
    """An override for each value that this one sweeps."""
    override = parse(text)
    if not override.is_sweep_override():
        return [text]
    if not override.is_discrete_sweep():
        raise UserError(
            f"{text}: a grid needs listed values, such as 1,2,3 or range(1,4). To search, add search=custom."
        )
    values = itertools.islice(override.sweep_string_iterator(), MAX_COMBINATIONS + 1)
    return list(dict.fromkeys(f"{override.get_key_element()}={value}" for value in values))
