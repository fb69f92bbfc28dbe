"""The settings that a search can try, all tied to the test groups that it sets aside."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import yaml

from urine_lab.core.code import code_of_targets
from urine_lab.core.errors import UserError
from urine_lab.core.parts import targets_in
from urine_lab.core.settings import CONF
from urine_lab.core.storage import digest
from urine_lab.data.splits import UNUSED, Split, always_trained, folds_of
from urine_lab.models.sizing import AUTO
from urine_lab.runs.origin import origin_folder
from urine_lab.runs.runner import Run
from urine_lab.study.arms import run_of
from urine_lab.study.checks import refuse_idle_options
from urine_lab.study.config import Config, Search
from urine_lab.study.datasets import DataSets
from urine_lab.study.grid import Variant, variant_of
from urine_lab.study.overrides import Compose, Composed, Composer, key_of, parse
from urine_lab.study.search.space import as_choice, read_space
from urine_lab.tasks.fine_tuning import FineTuning

_GROUPS = ("dataset", "model", "aug", "trainer")


class Candidates:
    def __init__(self, arguments: Sequence[str], compose: Compose) -> None:
        self._composer = Composer(compose)
        self._fixed = [text for text in arguments if not parse(text).is_sweep_override()]
        self._default = self._composer(self._fixed)
        config = variant_of(self._default, {}).config
        if not config.search:
            raise UserError("search= takes a file of that config group, such as classifier. See --help.")
        if config.aug.arms or config.sweep:
            raise UserError(
                "These settings describe several arms, but a search starts from one. Use a single augmentation "
                "setting, such as aug=all, and no `sweep`."
            )
        if config.split.kind in ("random", "nagai"):
            raise UserError(
                f"split={config.split.kind} can put one group in several partitions, but a search must set whole "
                "groups aside for testing. Leave split= out."
            )
        self.settings: Search = config.search
        if config.model.pace_kind == "auto":
            raise UserError("model=auto makes its own choice. Leave search= out, or search model=classifier or hybrid.")
        self.objective = config.search.objective or f"val_{config.model.search_objective(config.dataset)}"
        self.data_sets = DataSets(config.home)
        self.space = read_space(_declared(self.data_sets.suited(config), arguments), arguments)
        self.steps: int | None = None  # what trainer.max_time comes to

        data = self.data_sets.of(config)
        rows = data.samples.rows
        tuned = rows[~rows["group"].isin(rows["group"].iloc[data.split(config.split.index or 0).test])]
        split = config.split.model_copy(update={"kind": "held_out", "count": 1, "folds": False, "index": None})
        digests = {*tuned["digest"], *(config.tuned_on or "").split()}
        self._held_out = {"split": split, "tuned_on": " ".join(sorted(digests))}
        self.data = self.data_sets.of(self.variant({}).config)
        self.folds = self._divide(config.split.seed)
        self.digest = self._check_space()

    def _composed(self, params: Mapping[str, Any]) -> Composed:
        varied = [dimension.override(params[dimension.key]) for dimension in self.space if dimension.key in params]
        return self._composer([*self._fixed, *varied], params)

    def variant(self, params: Mapping[str, Any], name: str | None = None) -> Variant:
        """An option that `params` lacks keeps its default."""
        variant = variant_of(self._composed(params), {})
        trainer = variant.config.trainer.limited_to(self.steps) if self.steps else variant.config.trainer
        config = variant.config.model_copy(update=self._held_out | {"trainer": trainer})
        return replace(variant, config=config, given=[], splits=(0,), name=name)

    def runs(self, params: Mapping[str, Any]) -> list[Run]:
        """One for each fold. None of them has test rows."""
        config = self.variant(params).config
        (policy,) = config.aug.policies("").values()
        runs = (run_of(config, self.data, policy, fold, f"fold {index}") for index, fold in enumerate(self.folds))
        return [replace(run, timed=self.settings.second_objective == "ms_per_image") for run in runs]

    def shortened(self, run: Run) -> Run | None:
        """With its whole schedule in fewer steps. None where the search or the model has no short runs."""
        budget, share = run.job.budget, self.settings.short_run
        if not (budget and share):
            return None
        task = run.task
        if isinstance(task, FineTuning):  # or validating would take a third of its time
            task = task.model_copy(update={"validations": max(1, round(task.validations * share))})
        job = replace(run.job, budget=replace(budget, steps=math.ceil(budget.steps * share)))
        return replace(run, task=task, job=job)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The default value of each option in the space."""

        def default(key: str) -> Any:
            if key in self._default.choices:
                return self._default.choices[key]
            given, resolved = (_value_at(key, values) for values in (self._default.values, suited))
            return as_choice(resolved if given == AUTO else given)

        suited = self.data_sets.suited(self.variant({}).config).model_dump(mode="json")
        return {dimension.key: default(dimension.key) for dimension in self.space}

    def _divide(self, seed: int) -> list[Split]:
        samples, count = self.data.samples, self.settings.folds
        usable = self.data.tuned & (self.data.assignments[0] != UNUSED)
        judged = usable & ~always_trained(samples.rows)
        particles = samples.particles[samples.particles["group"].isin(samples.rows["group"][judged])]
        if particles["group"].nunique() < count:
            raise UserError(
                f"search.folds={count}: only {particles['group'].nunique()} groups are left once the test groups are "
                "set aside. Use fewer folds."
            )
        folds = samples.rows["group"].map(folds_of(particles, count, seed))
        # Groups of empty photos are dealt round.
        folds = folds.fillna(pd.Series(pd.factorize(samples.rows["group"], sort=True)[0] % count)).to_numpy()
        held_out = (judged & (folds == fold) for fold in range(count))
        return [Split(np.flatnonzero(usable & ~own), np.flatnonzero(own), np.empty(0, int)) for own in held_out]

    def _check_space(self) -> str:
        """Try each option's extremes, so that a slip shows now and not in the fortieth trial. Gives their digest."""
        given = [*map(key_of, self._fixed), *(dimension.key for dimension in self.space)]
        probes = [self.variant({}), *(self.variant({d.key: value}) for d in self.space for value in d.extremes)]
        for probe in probes:
            if probe.config.model.unit != self.data.samples.unit or probe.config.aug.arms:
                raise UserError("A search cannot mix detectors with classifiers, or hold a grid. Run each by itself.")
            probe.config.model.check(probe.config.aug, probe.config.trainer)
        refuse_idle_options([(replace(probe, given=given), self.data.samples) for probe in probes])
        configs = [probe.config for probe in probes]
        models = [(self.data.task(own.model).identity(own.aug), own.aug.identity()) for own in configs]
        settings = [models, [own.callbacks for own in configs]]
        return digest(
            settings,
            code_of_targets(targets_in(settings)),
            [(dimension.key, repr(dimension.distribution)) for dimension in self.space],
        )

    def as_experiment(self, params: Mapping[str, Any]) -> str:
        """These settings as the text of a config for `experiment=`.

        It holds only what differs from the groups' files, so that the command line can still change a group.
        """
        composed, config = self._composed(params), self.variant(params).config
        # A group's file from the user's own folder would not be found later, so its values are written out.
        chosen = {group: composed.choices.get(group) for group in _GROUPS}
        shipped = {group: own if (CONF / group / f"{own}.yaml").exists() else None for group, own in chosen.items()}
        groups = shipped | {"split": "held_out"}
        plain = self._composer(
            [f"{group}={option}" if option else f"~{group}" for group, option in groups.items()]
        ).values
        values = {key: composed.values[key] for key in (*_GROUPS, "callbacks", "seed")}
        values["trainer"] = values["trainer"] | config.trainer.model_dump(include={"steps", "max_time"})
        values["split"] = config.split.model_dump(mode="json", include={"shares", "seed"})
        content = {
            "defaults": [{f"override /{group}": option} for group, option in groups.items()],
            **_changes(values, plain),
            "tuned_on": config.tuned_on,
        }
        return "# @package _global_\n" + yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120)


def _declared(config: Config, arguments: Sequence[str]) -> dict[str, str | None]:
    """The config's space, fitted to the other settings."""
    assert config.search
    space, trainer = dict(config.search.space), config.trainer
    if space.get("model.size") == AUTO:
        size = getattr(config.model, "size", 64)
        step = 16 * max(1, round(size / 48))  # about a third
        space["model.size"] = f"choice({max(16, size - step)},{size},{size + step})"
    if (
        trainer.steps
        or trainer.epochs
        or trainer.max_time
        or {"trainer.steps", "trainer.epochs"} & set(map(key_of, arguments))
    ):
        space.pop("model.default_epochs", None)
    if getattr(config.model, "weights", None):  # they fit one backbone
        space.pop("model.backbone", None)
    if origin_folder(config.model):  # a trained model has learnt one kind of input
        space.pop("model.input", None)
    return space


def _value_at(key: str, level: Any) -> Any:
    for name in key.split("."):
        level = level.get(name) if isinstance(level, dict) else None
    return level


def _changes(values: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := _changes(value, before[key]):
                changes[key] = inner
        elif key not in before or value != before[key]:
            changes[key] = value
    return changes
