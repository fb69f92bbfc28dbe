"""From a sweep's configs to its runs. Everything is checked here, before any training."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from urine_lab.augment.draws import seed_for
from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.core.storage import digest
from urine_lab.data.prevalence import read_prevalence
from urine_lab.data.splits import TEST, Scheme, Split, leaking_groups, scarce_classes
from urine_lab.runs.records import Arm, Comparison, Study
from urine_lab.runs.runner import Run
from urine_lab.study.checks import refuse_equivalent_pools, refuse_idle_options, refuse_sweeping_shared_settings
from urine_lab.study.config import Config
from urine_lab.study.datasets import Data, DataSets
from urine_lab.study.grid import Variant, varying
from urine_lab.study.overrides import assignment
from urine_lab.tasks.base import Job, Task
from urine_lab.tasks.training import Training


@dataclass(frozen=True)
class Plan:
    study: Study
    config: Config  # of the first arm; the settings that it is asked for are the same in all
    data: list[Data]  # for each comparison
    runs: dict[str, Run]  # by id, in the order of running
    sweep: bool

    @property
    def workdir(self) -> Path:
        return self.config.home

    @property
    def folder(self) -> Path:
        return self.workdir / "outputs" / self.study.name

    def refit(self, arm: Arm, calibration: dict[str, Any], kept_share: float = 1) -> Run:
        """An arm of the first comparison, trained on everything but a published test set or that of a search."""
        run = self.runs[next(iter(arm.runs.values()))]
        held_out = (self.data[0].assignments[0] == TEST) & (self.config.split.kind in ("official", "held_out"))
        rows, nothing = np.flatnonzero(~held_out), np.empty(0, dtype=np.int64)
        budget = run.task.budget(run.job.policy, Training.model_validate(arm.config["trainer"]), run.job.data, rows)
        budget = budget and replace(budget, kept_share=kept_share)
        job = replace(run.job, train=rows, val=nothing, budget=budget, split_seed=seed_for(run.job.seed, "refit"))
        return replace(run, job=job, test=nothing, calibration=calibration)


def make_plan(variants: list[Variant], command: str, *, sweep: bool, data_sets: DataSets | None = None) -> Plan:
    first = variants[0].config
    refuse_sweeping_shared_settings(variants)
    data_sets = data_sets or DataSets(first.home)

    comparable: dict[str, list[tuple[Variant, Data]]] = defaultdict(list)
    for variant in variants:
        source = variant.config.dataset
        data = data_sets.of(variant.config)
        comparable[digest(data.test_bed, variant.splits, source.metric, source.prevalence)].append((variant, data))

    refuse_idle_options([(variant, data.samples) for members in comparable.values() for variant, data in members])

    runs: dict[str, Run] = {}
    comparisons = [_comparison(members, variants, runs) for members in comparable.values()]
    # Split by split, so that an unfinished study already has paired results.
    order = sorted(
        ((split, run_id) for part in comparisons for arm in part.arms for split, run_id in arm.runs.items()),
        key=lambda entry: entry[0],
    )
    content = [
        (
            part.model_dump(exclude={"arms", "root", "notes"}, exclude_defaults=True),
            [(arm.name, arm.runs) for arm in part.arms],
        )
        for part in comparisons
    ]
    name = first.study or _default_name(variants)
    study = Study(id=digest(content, sweep), name=name, command=command, comparisons=comparisons)
    each_data = [members[0][1] for members in comparable.values()]
    return Plan(study, first, each_data, {run_id: runs[run_id] for _, run_id in order}, sweep)


def _spell(values: dict[str, Any], keys: list[str]) -> list[str]:
    return [assignment(key, values[key]) for key in keys if key in values]


def _dataset_name(variant: Variant) -> str:
    source = variant.config.dataset
    return (
        Path(source.root or "").absolute().name
        if source.name == "custom"
        else variant.choices["dataset"] or source.name
    )


def _default_name(variants: list[Variant]) -> str:
    def words(variant: Variant) -> list[str]:
        choices = variant.choices
        what = [choices["experiment"]] if choices.get("experiment") else [choices["model"], choices["aug"]]
        if variant.config.search:
            what = [choices["model"], "search", choices["search"]]
        return [_dataset_name(variant), *what]

    distinct = dict.fromkeys(word for column in zip(*map(words, variants), strict=False) for word in column if word)
    return "-".join(distinct)[:100].lstrip("._").replace("/", "-")


def _comparison(members: list[tuple[Variant, Data]], everything: list[Variant], runs: dict[str, Run]) -> Comparison:
    """Describe arms that share a test bed, and add their runs to `runs`."""
    first, data = members[0]
    factors = [key for key in varying([variant.swept for variant, _ in members]) if key not in ("aug", "aug.use")]
    policies = [variant.config.aug.policies(variant.choices["aug"]) for variant, _ in members]
    name_the_aug = not factors or len({name for arms in policies for name in arms}) > 1

    arms: dict[str, Arm] = {}
    first_with: dict[tuple[str, ...], str] = {}
    for (variant, own_data), variant_policies in zip(members, policies, strict=True):
        settings = _spell(variant.swept, factors)
        names = [variant.name or ", ".join([aug] * name_the_aug + settings) for aug in variant_policies]
        # An augmentation is judged against the baseline of its own pool size, model and so on.
        baselines = [names[0], first_with.setdefault(tuple(settings), names[0]), next(iter(arms), names[0])]
        for name, (aug, policy) in zip(names, variant_policies.items(), strict=True):
            planned = _runs(variant, own_data, policy)
            runs |= {run.id: run for run in planned.values()}
            reference = next((baseline for baseline in baselines if baseline != name), name)
            # A server's address may hold a password.
            config = variant.config.model_dump(
                mode="json", exclude={"sweep", "search", "tuned_on", "tracking", "reuse"}
            )
            config["aug"] = policy.model_dump(mode="json") | {"arms": None}
            ids = {split: run.id for split, run in planned.items()}
            values = variant.swept | {"aug": aug}
            arm = Arm(name=name, values=values, reference=reference, config=config, runs=ids)
            if arms.setdefault(name, arm).runs != ids:
                raise UserError(f"Two different arms would both be called '{name}'. Give each aug.use its own study.")
    if not first.config.trainer.max_time:
        refuse_equivalent_pools([runs[next(iter(arm.runs.values()))] for arm in arms.values()])

    source, scheme, samples = first.config.dataset, first.config.split, data.samples
    used = data.assignments[sorted(next(iter(arms.values())).runs)]
    level, leak = _leak(replace(data, tuned=_tuned_by_any(members)), scheme, used)
    of_particles = used[:, samples.particle_rows]
    titled_by = [
        key for key in varying([variant.swept for variant in everything]) if key not in [*factors, "aug", "aug.use"]
    ]
    notes = [*samples.notes, *scarce_classes(samples.particles, of_particles)]
    given = None if "prevalence" in samples.idle_options else source.prevalence
    prevalence = read_prevalence(given, samples.scored_classes, notes)
    return Comparison(
        title=", ".join(_spell(first.swept, titled_by)),
        dataset=_dataset_name(first),
        root=str(samples.root),
        data_digest=samples.digest,
        synthetic=source.synthetic,
        protocol=f"LEAKY: {leak}, which inflates scores." if leak else f"Split by {level} (split={scheme.kind}).",
        level=level,
        leaky=bool(leak),
        folds=scheme.folds and len(used) == scheme.count,
        caveat=source.caveat,
        notes=notes,
        metric=first.config.model.metric(source),
        classes=samples.scored_classes,
        prevalence=prevalence,
        arms=list(arms.values()),
        unit=samples.unit,
    )


def _tuned_by_any(members: list[tuple[Variant, Data]]) -> np.ndarray:
    return np.any([data.tuned for _, data in members], axis=0)


def _leak(data: Data, scheme: Scheme, used: np.ndarray) -> tuple[str, str | None]:
    """The level at which these splits divide the data, and how they leak, if they do."""
    rows = data.samples.rows
    if (leaking := leaking_groups(rows, used)) or scheme.kind == "random":
        level = data.samples.unit if scheme.kind == "random" else "image"
        return level, f"split={scheme.kind} puts up to {leaking} groups in more than one partition"
    if seen := rows["group"][data.tuned & (used == TEST).any(axis=0)].nunique():
        return data.samples.level, f"a search chose these settings on {seen} of the test groups (see split=held_out)"
    return data.samples.level, None


def _runs(variant: Variant, data: Data, policy: Policy) -> dict[int, Run]:
    indices = variant.splits or range(len(data.assignments))
    return {index: run_of(variant.config, data, policy, data.split(index), f"split {index}") for index in indices}


def run_of(config: Config, data: Data, policy: Policy, split: Split, split_name: str) -> Run:
    task: Task = config.model
    task.check(policy, config.trainer)
    job = Job(
        data=data.samples,
        train=split.train,
        val=split.val,
        policy=policy,
        budget=task.budget(policy, config.trainer, data.samples, split.train),
        seed=config.seed,
        split_seed=seed_for(config.seed, split_name),
        cache=config.home / ".cache",
        callbacks={name: part for name, part in config.callbacks.items() if part},
        trainer_options=config.trainer.lightning_options,
    )
    return Run(task, job, split.test, config.dataset.synthetic)
