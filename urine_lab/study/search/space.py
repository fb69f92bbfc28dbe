"""A search space, from Hydra's sweep grammar."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna import Trial
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from urine_lab.core.errors import UserError
from urine_lab.study.grid import listed_values
from urine_lab.study.overrides import assignment, key_of, parse, value_of

# Anything else would tune the data, the split or the luck instead of the model.
_SEARCHABLE = re.compile(r"(model|aug|callbacks)(\..+)?|trainer\.(steps|epochs|gradient_clip_val)")


@dataclass(frozen=True)
class Dimension:
    key: str
    text: str
    distribution: CategoricalDistribution | FloatDistribution | IntDistribution
    spellings: dict[Any, str]  # the override for each choice

    def suggest(self, trial: Trial) -> None:
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            trial.suggest_categorical(self.key, range_.choices)
        elif isinstance(range_, IntDistribution):
            trial.suggest_int(self.key, range_.low, range_.high, step=range_.step, log=range_.log)
        else:
            trial.suggest_float(self.key, range_.low, range_.high, step=range_.step, log=range_.log)

    def override(self, value: Any) -> str:
        return self.spellings.get(value) or assignment(parse(self.text).get_key_element(), value)

    @property
    def extremes(self) -> Sequence[Any]:
        range_ = self.distribution
        return range_.choices if isinstance(range_, CategoricalDistribution) else (range_.low, range_.high)

    @property
    def logarithmic(self) -> bool:
        return getattr(self.distribution, "log", False)

    def holds(self, value: Any) -> bool:
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            return value in range_.choices
        if not isinstance(value, int | float) or not range_.low <= value <= range_.high:
            return False
        return not range_.step or abs(math.remainder(value - range_.low, range_.step)) < 1e-9


def as_choice(value: Any) -> Any:
    """Optuna stores only plain values."""
    return str(value).replace("'", "").replace(" ", "") if isinstance(value, list | dict) else value


def read_space(declared: Mapping[str, str | None], arguments: Sequence[str]) -> list[Dimension]:
    """The declared space, with the command line's sweeps added and its single values taken out."""
    texts = {key: f"{key}={text}" for key, text in declared.items() if text}
    for key, text in texts.items():
        if not parse(text).is_sweep_override():
            raise UserError(f"search.space gives {key} one value. Write interval(a,b), range(a,b) or choice(a,b,c).")
    texts |= {key_of(text): text for text in arguments}
    space = [_dimension(text) for _, text in sorted(texts.items()) if parse(text).is_sweep_override()]
    if not space:
        raise UserError(
            "The search has nothing to vary. Give a range, such as 'model.lr=tag(log,interval(1e-4,1e-2))'."
        )
    return space


def _dimension(text: str) -> Dimension:
    key, sweep = key_of(text), parse(text).value()
    if not _SEARCHABLE.fullmatch(key):
        raise UserError(
            f"{key} cannot be searched: a trial averages its folds, and only settings of the model, the augmentation, "
            "the callbacks and the run's length may vary. Give it one value."
        )
    log = "log" in getattr(sweep, "tags", ())
    try:
        if isinstance(sweep, IntervalSweep):
            kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
            return Dimension(key, text, kind(sweep.start, sweep.end, log=log), {})
        if isinstance(sweep, RangeSweep) and sweep.start is not None and sweep.stop is not None and sweep.step > 0:
            # As in a grid, the end is left out.
            last = sweep.start + sweep.step * (math.ceil(round((sweep.stop - sweep.start) / sweep.step, 9)) - 1)
            kind = IntDistribution if isinstance(last, int) else FloatDistribution
            return Dimension(key, text, kind(sweep.start, round(last, 12), step=sweep.step, log=log), {})
    except ValueError as error:
        raise UserError(f"{text} is not a range that can be searched: {error} Correct it.") from error
    spellings = {as_choice(value_of(override)): override for override in listed_values(text)}
    return Dimension(key, text, CategoricalDistribution(list(spellings)), spellings)
