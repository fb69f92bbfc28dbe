"""From a sweep's configs to its runs. Everything is checked here, before any training."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from urine_lab.augment.draws import stream_key
from urine_lab.augment.policy import Policy
from urine_lab.data.crops import Crops, crops_of
from urine_lab.data.loading import load_table
from urine_lab.data.prevalence import read_prevalence
from urine_lab.data.source import Source
from urine_lab.data.splits import TEST, Split, leaking_groups, make_splits, scarce_classes
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError
from urine_lab.records import Arm, Comparison, Study
from urine_lab.runner import Run
from urine_lab.storage import array_digest, digest
from urine_lab.sweeps.checks import refuse_equivalent_pools, refuse_idle_options, refuse_sweeping_shared_settings
from urine_lab.sweeps.config import Config, Splitting
from urine_lab.sweeps.grid import Variant, varying
from urine_lab.tasks.base import Job


@dataclass(frozen=True)
class Data:
    crops: Crops
    assignments: np.ndarray  # (splits, crops)
    test_bed: str  # the same for data that scores the same objects in the same splits


@dataclass(frozen=True)
class Plan:
    study: Study
    config: Config  # of the first arm; the settings that it is asked for are the same in all
    data: list[Data]  # for each comparison
    runs: dict[str, Run]  # by id, in the order of running
    sweep: bool

    @property
    def workdir(self) -> Path:
        return _workdir(self.config)

    @property
    def folder(self) -> Path:
        return self.workdir / "outputs" / self.study.name

    def refit(self, arm: Arm, temperature: float) -> Run:
        """An arm of the first comparison, trained on everything but a published test set."""
        run = self.runs[next(iter(arm.runs.values()))]
        held_out = (self.data[0].assignments[0] == TEST) & (self.config.split.kind == "official")
        rows, nothing = np.flatnonzero(~held_out), np.empty(0, dtype=np.int64)
        budget = run.task.budget(run.job.policy, Config.model_validate(arm.config).trainer, len(rows))
        job = replace(run.job, train=rows, val=nothing, budget=budget, split_seed=_seed(run.job.seed, "refit"))
        return replace(run, job=job, test=nothing, temperature=temperature)


def make_plan(variants: list[Variant], command: str, *, sweep: bool) -> Plan:
    first = variants[0].config
    refuse_sweeping_shared_settings(variants)
    workdir = _workdir(first)

    @cache
    def load(source_json: str, split_json: str) -> Data:
        source = Source.model_validate_json(source_json)
        crops = crops_of(load_table(source, workdir, workdir / ".cache"), source)
        assignments = make_splits(crops.rows, Splitting.model_validate_json(split_json))
        objects = [crops.rows[column].tolist() for column in ("digest", *CORNERS, "group", "scored")]
        return Data(crops, assignments, digest(objects, array_digest(assignments)))

    comparable: dict[str, list[tuple[Variant, Data]]] = defaultdict(list)
    for variant in variants:
        source = variant.config.dataset
        data = load(source.model_dump_json(), variant.config.split.model_dump_json())
        comparable[digest(data.test_bed, variant.splits, source.metric, source.prevalence)].append((variant, data))

    refuse_idle_options([(variant, data.crops) for members in comparable.values() for variant, data in members])

    runs: dict[str, Run] = {}
    comparisons = [_comparison(members, variants, runs) for members in comparable.values()]
    # Split by split, so that an unfinished study already has paired results.
    order = sorted(
        ((split, run_id) for part in comparisons for arm in part.arms for split, run_id in arm.runs.items()),
        key=lambda entry: entry[0],
    )
    content = [
        (part.model_dump(exclude={"arms", "root", "notes"}), [(arm.name, arm.runs) for arm in part.arms])
        for part in comparisons
    ]
    name = first.study or _default_name(variants)
    study = Study(id=digest(content, sweep), name=name, command=command, comparisons=comparisons)
    data_sets = [members[0][1] for members in comparable.values()]
    return Plan(study, first, data_sets, {run_id: runs[run_id] for _, run_id in order}, sweep)


def _workdir(config: Config) -> Path:
    return config.workdir.expanduser().absolute()


def _seed(seed: int, purpose: str) -> int:
    return stream_key(seed, purpose) % 2**32


def _spell(values: dict[str, Any], keys: list[str]) -> list[str]:
    return [f"{key}={'null' if values[key] is None else values[key]}" for key in keys if key in values]


def _dataset_name(variant: Variant) -> str:
    source = variant.config.dataset
    return Path(source.root or "").absolute().name if source.name == "custom" else variant.choices["dataset"]


def _default_name(variants: list[Variant]) -> str:
    def words(variant: Variant) -> list[str]:
        choices = variant.choices
        what = [choices["experiment"]] if choices.get("experiment") else [choices["model"], choices["aug"]]
        return [_dataset_name(variant), *what]

    distinct = dict.fromkeys(word for column in zip(*map(words, variants), strict=False) for word in column)
    return "-".join(distinct)[:100].lstrip("._")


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
        names = [", ".join([aug] * name_the_aug + settings) for aug in variant_policies]
        # An augmentation is judged against the baseline of its own pool size, model and so on.
        baselines = [names[0], first_with.setdefault(tuple(settings), names[0]), next(iter(arms), names[0])]
        for name, (aug, policy) in zip(names, variant_policies.items(), strict=True):
            planned = _runs(variant, own_data, policy)
            runs |= {run.id: run for run in planned.values()}
            reference = next((baseline for baseline in baselines if baseline != name), name)
            config = variant.config.model_dump(mode="json") | {"sweep": None}
            config["aug"] = policy.model_dump(mode="json") | {"arms": None}
            ids = {split: run.id for split, run in planned.items()}
            values = variant.swept | {"aug": aug}
            arm = Arm(name=name, values=values, reference=reference, config=config, runs=ids)
            if arms.setdefault(name, arm).runs != ids:
                raise UserError(f"Two different arms would both be called '{name}'. Give each aug.use its own study.")
    refuse_equivalent_pools([runs[next(iter(arm.runs.values()))] for arm in arms.values()])

    source, scheme, crops = first.config.dataset, first.config.split, data.crops
    used = data.assignments[sorted(next(iter(arms.values())).runs)]
    leaking = leaking_groups(crops.rows, used)
    level = "crop" if scheme.kind == "random" else crops.level
    leaky = bool(leaking) or scheme.kind == "random"
    protocol = f"Split by {level} (split={scheme.kind})."
    if leaky:
        protocol = (
            f"LEAKY: split={scheme.kind} puts up to {leaking} groups in more than one partition, which inflates scores."
        )
        level = "crop" if scheme.kind == "random" else "image"
    titled_by = [key for key in varying([variant.swept for variant in everything]) if key not in [*factors, "aug"]]
    return Comparison(
        title=", ".join(_spell(first.swept, titled_by)),
        dataset=_dataset_name(first),
        root=str(crops.root),
        data_digest=crops.digest,
        synthetic=source.synthetic,
        protocol=protocol,
        level=level,
        leaky=leaky,
        folds=scheme.folds and len(used) == scheme.count,
        caveat=source.caveat,
        notes=[*crops.notes, *scarce_classes(crops.rows, used)],
        metric=source.metric,
        classes=crops.scored_classes,
        prevalence=read_prevalence(source.prevalence, crops.scored_classes),
        arms=list(arms.values()),
    )


def _runs(variant: Variant, data: Data, policy: Policy) -> dict[int, Run]:
    config, runs = variant.config, {}
    config.model.check(policy, config.trainer)
    for index in variant.splits or range(len(data.assignments)):
        if index >= len(data.assignments):
            raise UserError(f"split.index={index}: split={config.split.kind} has 0 to {len(data.assignments) - 1}.")
        split = Split.of(data.assignments[index])
        job = Job(
            crops=data.crops,
            train=split.train,
            val=split.val,
            policy=policy,
            budget=config.model.budget(policy, config.trainer, len(split.train)),
            seed=config.seed,
            split_seed=_seed(config.seed, f"split {index}"),
            cache=_workdir(config) / ".cache",
        )
        runs[index] = Run(config.model, job, split.test, config.dataset.synthetic)
    return runs
