"""aug=screen: a balanced design over operations and two-level options, then the combination that it favours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from urine_lab.core.errors import UserError
from urine_lab.reports.effects import Levels, Recommendation
from urine_lab.study.designs import plackett_burman
from urine_lab.study.grid import Variant, varying
from urine_lab.study.overrides import assignment

# Other options change the data or the splits, so arms that differ in them could not be averaged.
_FACTORS = ("model.", "aug.", "trainer.", "callbacks")


@dataclass(frozen=True)
class Screen:
    """The variants that differ only in the two-level options."""

    members: list[Variant]

    @cached_property
    def _options(self) -> dict[str, tuple[str, object]]:
        """Each under the name of its effect, with its key and its second value."""
        swept = [member.swept for member in self.members]
        seconds = {key: next(own[key] for own in swept if own[key] != swept[0][key]) for key in varying(swept)}
        return {assignment(key, value): (key, value) for key, value in seconds.items()}

    @property
    def settings(self) -> dict[str, object]:
        """What else is swept."""
        keys = [key for key, _ in self._options.values()]
        return {key: value for key, value in self.members[0].swept.items() if key not in keys}

    def _with(self, levels: Levels, label: str) -> Variant:
        member = next(
            member
            for member in self.members
            if all((member.swept[key] == second) == levels[name] for name, (key, second) in self._options.items())
        )
        aug = member.config.aug
        aug = aug.model_copy(update={"arms": None, "use": tuple(name for name in aug.use if levels[name])})
        config = member.config.model_copy(update={"aug": aug})
        return replace(member, config=config, choices=member.choices | {"aug": "screen"}, label=label, levels=levels)

    def arms(self) -> list[Variant]:
        """The first has all operations, and each option's first value."""
        usual = dict.fromkeys(self.members[0].config.aug.use, True) | dict.fromkeys(self._options, False)
        if not usual:
            raise UserError("aug=screen has nothing to vary. List operations in aug.use, or give an option two values.")
        arms = []
        for number, changed in enumerate(plackett_burman(len(usual)).tolist()):
            levels = {name: level != change for (name, level), change in zip(usual.items(), changed, strict=True)}
            arms.append(self._with(levels, f"mix_{number}" if number else "all"))
        return [replace(arm, crossed=self.settings) for arm in arms]

    def recommended(self, recommendation: Recommendation) -> list[Variant]:
        overall = replace(self._with(recommendation.overall, "recommended"), crossed=self.settings, role="recommended")
        configs = {split: self._with(levels, "").config for split, levels in recommendation.by_split.items()}
        return [overall, replace(overall, label="recommended_by_split", role="by_split", levels={}, by_split=configs)]


def screens_of(variants: list[Variant]) -> list[Screen]:
    screened = [variant for variant in variants if variant.config.aug.arms == "screen"]
    if screened and len(screened) < len(variants):
        raise UserError("aug=screen is a whole design, and cannot be swept with another aug=. Run it by itself.")
    values: dict[str, set[str]] = {}
    for variant in screened:
        for key, value in variant.swept.items():
            values.setdefault(key, set()).add(repr(value))
    factors = [key for key, own in values.items() if len(own) == 2 and key.startswith(_FACTORS) and key != "aug.use"]
    alike: dict[str, list[Variant]] = {}
    for variant in screened:
        others = {key: value for key, value in variant.swept.items() if key not in factors}
        alike.setdefault(repr(others), []).append(variant)
    return list(map(Screen, alike.values()))


def in_design(variants: list[Variant], recommended: Mapping[str, Recommendation] | None = None) -> list[Variant]:
    """With each screen's arms in its place. `recommended` is keyed by `screen_key`."""
    arms = []
    for screen in screens_of(variants):
        recommendation = (recommended or {}).get(screen_key(screen.settings))
        arms += [*screen.arms(), *(screen.recommended(recommendation) if recommendation else ())]
    return arms or variants


def screen_key(settings: Mapping[str, object]) -> str:
    """The same for the seeds of one screen."""
    return repr(sorted(assignment(key, value) for key, value in settings.items() if key != "seed"))
