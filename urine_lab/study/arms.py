"""From the variants that share a test bed to their arms, and each arm's runs."""

from typing import Any

import numpy as np

from urine_lab.augment.draws import seed_for
from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError
from urine_lab.data.splits import Split
from urine_lab.runs.records import Arm
from urine_lab.runs.runner import Run
from urine_lab.study.config import Config
from urine_lab.study.datasets import Data
from urine_lab.study.grid import Variant, varying
from urine_lab.study.overrides import assignment
from urine_lab.tasks.base import Job

Member = tuple[Variant, Data]


def factors_of(members: list[Member]) -> list[str]:
    """The swept options that tell arms apart, besides the augmentation."""
    swept = varying([variant.naming for variant, _ in members])
    return [key for key in swept if key not in ("aug", "aug.use", "seed")]


def spell(values: dict[str, Any], keys: list[str]) -> list[str]:
    return [assignment(key, values[key]) for key in keys if key in values]


def arms_of(members: list[Member], runs: dict[str, Run]) -> list[Arm]:
    """The baseline first. Their runs are added to `runs`."""
    factors = factors_of(members)
    policies = [variant.config.aug.policies(variant.label or variant.choices["aug"]) for variant, _ in members]
    name_the_aug = not factors or len({name for arms in policies for name in arms}) > 1

    arms: dict[str, Arm] = {}
    first_with: dict[tuple[str, ...], str] = {}
    for (variant, data), variant_policies in zip(members, policies, strict=True):
        settings = spell(variant.naming, factors)
        names = [variant.name or ", ".join([aug] * name_the_aug + settings) for aug in variant_policies]
        # An augmentation is judged against the baseline of its own pool size, model and so on.
        baselines = [names[0], first_with.setdefault(tuple(settings), names[0]), next(iter(arms), names[0])]
        for name, (aug, policy) in zip(names, variant_policies.items(), strict=True):
            planned = _runs(variant, data, policy)
            runs |= {run.id: run for run in planned.values()}
            ids, groups = {split: run.id for split, run in planned.items()}, data.group_numbers
            arm = Arm(
                name=name,
                values={key: value for key, value in variant.swept.items() if key != "seed"} | {"aug": aug},
                reference=next((baseline for baseline in baselines if baseline != name), name),
                config=_stored(variant.config, policy),
                runs=ids,
                training_groups=float(np.mean([len(np.unique(groups[run.job.train])) for run in planned.values()])),
                screen=baselines[1] if variant.label else None,
                crossed=variant.crossed or {},
                levels=variant.levels,
                role=variant.role,
                split_configs={split: _stored(own, own.aug) for split, own in variant.by_split.items()},
            )
            first = arms.setdefault(name, arm)
            if variant.config.seed != first.config["seed"] and "seed" in variant.swept:
                first.replicates[variant.config.seed] = ids
            elif first.runs != ids:
                raise UserError(f"Two different arms would both be called '{name}'. Give each aug.use its own study.")
    if len({len(arm.replicates) for arm in arms.values()}) > 1:
        raise UserError("Some of these arms sweep more seeds than others. Give seed= on the command line, for all.")
    return list(arms.values())


def _stored(config: Config, policy: Policy) -> dict[str, Any]:
    # A server's address may hold a password.
    values = config.model_dump(mode="json", exclude={"sweep", "search", "tuned_on", "tracking", "reuse"})
    return values | {"aug": policy.model_dump(mode="json") | {"arms": None}}


def _runs(variant: Variant, data: Data, policy: Policy) -> dict[int, Run]:
    runs = {}
    for index in variant.splits or range(len(data.assignments)):
        own = variant.by_split.get(index)
        settings = (own, data, own.aug.policies("")[""]) if own else (variant.config, data, policy)
        runs[index] = run_of(*settings, data.split(index), f"split {index}")
    return runs


def run_of(config: Config, data: Data, policy: Policy, split: Split, split_name: str) -> Run:
    task = data.task(config.model)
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
    return Run(task, job, split.test, config.dataset.synthetic, origin=data.origin)
