"""Refusing sweeps that cannot do what they seem to ask."""

import math
from collections import defaultdict
from typing import Any

from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import digest
from urine_lab.data.samples import Samples
from urine_lab.runs.runner import Run
from urine_lab.study.config import Config
from urine_lab.study.grid import Variant, varying


def refuse_sweeping_shared_settings(variants: list[Variant]) -> None:
    def shared(config: Config) -> dict[str, Any]:
        hardware = {"trainer.accelerator": config.trainer.accelerator, "trainer.workers": config.trainer.workers}
        return {
            "study": config.study,
            "workdir": config.workdir,
            "tracking.uri": config.tracking.uri,
            "reuse": config.reuse,
            **hardware,
        }

    if swept := varying([shared(variant.config) for variant in variants]):
        raise UserError(
            f"{some(swept)} cannot be swept: it must be the same for the whole study. Run a separate command for each "
            "value."
        )


def refuse_equivalent_pools(runs: list[Run]) -> None:
    unspent: dict[str, set[int | None]] = defaultdict(set)
    for run in runs:
        budget, pool = run.job.budget, run.job.policy.n_images
        if budget and (pool or math.inf) >= (shown := budget.steps * budget.batch_size):
            pools = unspent[digest(run.identity | {"aug": run.identity["aug"] | {"n_images": None}})]
            pools.add(pool)
            if len(pools) > 1:
                raise UserError(
                    f"aug.n_images={','.join(str(size or 'null') for size in pools)} would give the same study: a "
                    f"run sees only {shown:,} images. Set trainer.epochs, or raise trainer.steps."
                )


def refuse_idle_augmentation(variants: list[Variant]) -> None:
    for variant in variants:
        compared = variant.config.aug.arms or variant.label or any(key.split(".")[0] == "aug" for key in variant.swept)
        if compared and (why := variant.config.model.why_not_augmented()):
            raise UserError(f"These arms would all be the same, because {why}.")


def refuse_idle_options(planned: list[tuple[Variant, Samples]]) -> None:
    """Refuse an option on the command line that no arm would use."""

    def reason(option: str, variant: Variant, samples: Samples) -> str | None:
        config = variant.config
        idle = {f"model.{name}": why for name, why in config.model.idle_options(config.aug).items()}
        unused = [name for name, _ in config.aug.operations if name not in config.aug.use]
        idle |= {f"aug.operations.{name}": f"{name} is not in aug.use" for name in unused}
        if not config.aug.use:
            idle["aug.backend"] = "nothing is augmented"
        idle |= {f"dataset.{name}": why for name, why in samples.idle_options.items()}
        return next((why for name, why in idle.items() if f"{option}.".startswith(f"{name}.")), None)

    for option in planned[0][0].given:
        if all(reason(option, *pair) for pair in planned):
            why = str(reason(option, *planned[0]))
            fix = "Add it there, or leave this out" if why.endswith("aug.use") else "Leave it out"
            raise UserError(f"{option} would have no effect, because {why}. {fix}.")
