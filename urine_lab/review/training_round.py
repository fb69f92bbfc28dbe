"""One retraining, as its background process does it: fix the labels, run a study, and score the models."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

from urine_lab.core.errors import UserError, counted
from urine_lab.data.loading import load_table
from urine_lab.data.readers.review_format import REVIEW_FILE, PhotoRecord, ReviewFile
from urine_lab.data.source import Source
from urine_lab.inference.provenance import BY_ID, BY_PHOTO
from urine_lab.inference.specimens import about_specimens
from urine_lab.review.background import opened
from urine_lab.review.held_out import FEWEST_SCORED, SCORED_FROM, divide
from urine_lab.review.model_calls import describe
from urine_lab.review.options import Options
from urine_lab.review.photos import table_of
from urine_lab.review.state import KnownModel, Round
from urine_lab.review.suggestions import spec_of

STEPS_PER_PHOTO, FEWEST_STEPS, MOST_STEPS = 20, 400, 2400
NICE = 5
_PROGRESS_VARIABLE = "URINE_LAB_REVIEW_PROGRESS"


@dataclass(frozen=True)
class Job:
    name: str  # of the study
    options: Options
    records: list[PhotoRecord]  # those that are done
    held_before: list[str]
    last: KnownModel | None

    @property
    def folder(self) -> Path:
        """Its labels stay as they were here, while people go on editing."""
        return self.options.out.absolute() / ".rounds" / self.name

    @property
    def progress_file(self) -> Path:
        return self.folder / "progress"


def train_round(job: Job) -> KnownModel:
    began, options = time.monotonic(), job.options
    # The study inherits this, so that edits come first.
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(psutil.Process().nice(), NICE))
    _write_data(job, "data", job.records)
    source = Source.custom(root=str(job.folder / "data"), bit_depth=options.bit_depth)
    table = load_table(source, options.out, options.out / ".cache")
    groups, particles = table.images["group"], table.objects[table.objects["role"] == "object"]
    partitions = divide(groups, particles, job.held_before, _seen_by_the_last_model(job))
    records = [own.model_copy(update={"partition": partitions[own.copy_name]}) for own in job.records]
    _write_data(job, "data", records)
    _run_study(job)

    study, tested = Path("outputs", job.name), partitions == "test"
    model = describe(options.spec(options.out / study), None, table_of(records)["pixel_size"])
    leaky = bool(partitions.groupby(groups).nunique().max() > 1)
    held_out = [] if leaky else list(partitions.index[tested])
    result = Round(
        photos=len(records),
        specimens=groups.nunique(),
        held_out=held_out,
        held_out_specimens=groups[held_out].nunique(),
    )
    if result.held_out_specimens >= FEWEST_SCORED:
        _write_data(job, "held-out", [own for own in records if own.partition == "test"])
        score_round(job, options.out / study, result)
    else:
        result.remark = (
            f"Too few specimens for a score: scoring needs {SCORED_FROM} specimens that have particles in photos "
            f"marked done, and there {'is' if (have := groups[particles['image']].nunique()) == 1 else 'are'} {have}."
        )
    result.seconds = round(time.monotonic() - began, 1)
    # Figures from photos of the training specimens must not vouch for a grade.
    changes = {"folder": study, "name": job.name, "round": result} | ({"validated": {}} if leaky else {})
    return model.model_copy(update=changes)


def _write_data(job: Job, name: str, records: list[PhotoRecord]) -> None:
    folder = job.folder / name
    ReviewFile().write(folder / REVIEW_FILE, flush=False)
    for record in records:
        record.write(folder / record.label_name, flush=False)
        if not (target := folder / record.copy_name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(job.options.out / record.copy_name)
            except OSError:  # not every file system has links
                shutil.copyfile(job.options.out / record.copy_name, target)


def _seen_by_the_last_model(job: Job) -> list[str]:
    if not job.last:
        return []
    states = about_specimens(table_of(job.records), job.last.trained_images, job.last.provenance, [])["in_training"]
    return [own.copy_name for own in job.records if states[own.specimen] in (BY_PHOTO, BY_ID)]


def _run_study(job: Job) -> None:
    def quoted(path: Path) -> str:
        return "'" + path.absolute().as_posix().replace("'", "\\'").replace("${", "\\${") + "'"

    options, log = job.options, job.folder / "log.txt"
    steps = min(max(STEPS_PER_PHOTO * len(job.records), FEWEST_STEPS), MOST_STEPS)
    own_budget = any(word.startswith(("trainer.epochs=", "trainer.max_time=")) for word in options.train_with)
    usual = ["model=retinanet", f"trainer.accelerator={options.accelerator}"]
    usual += [] if own_budget else [f"trainer.steps={steps}"]
    usual += [f"dataset.bit_depth={options.bit_depth}"] if options.bit_depth else []
    fixed = ["dataset=custom", f"dataset.root={quoted(job.folder / 'data')}", "split=official"]
    fixed += [f"workdir={quoted(options.out)}", f"study={job.name}"]
    fixed += [f"+callbacks.progress={{_target_:urine_lab.review.progress.ProgressFile,variable:{_PROGRESS_VARIABLE}}}"]
    overrides = {word.partition("=")[0]: word for word in [*usual, *options.train_with, *fixed]}
    variables = {_PROGRESS_VARIABLE: str(job.progress_file), "PYTHONIOENCODING": "utf-8"}
    with log.open("wb") as file:
        # A sweep trains its model again with the validation photos, which are too dear to leave out.
        command = [sys.executable, "-m", "urine_lab", "run", "-m", *overrides.values()]
        ended = subprocess.run(command, env=os.environ | variables, stdout=file, stderr=file)
    if ended.returncode:
        _, said, cause = log.read_text("utf-8", "replace").rpartition("Error: ")
        raise UserError(f"{cause.strip()[:1000] if said else 'The study has ended early.'} Its output is in {log}.")


def score_round(job: Job, study: Path, result: Round) -> None:
    from urine_lab.inference.evaluate import evaluate

    data, options = job.folder / "held-out", job.options
    new = evaluate(opened(options.spec(study)), data, resize=1, bit_depth=options.bit_depth)
    figures = new.metrics.iloc[0]
    result.score, result.low, result.high = (_number(figures[name]) for name in ("map50", "low", "high"))
    if not job.last:
        return
    result.last_model = job.last.name
    try:
        last = evaluate(opened(spec_of(job.last, options)), data, resize=job.last.resize, bit_depth=options.bit_depth)
    except UserError as error:
        result.remark = f"The last model cannot be scored on these specimens. {error}"
        return
    if known := int(result.held_out_specimens - last.metrics["groups"].iloc[0]):
        result.remark = f"The last model has no score, since it was trained on {counted(known, 'held-out specimen')}."
        return
    # Over the same classes: one that the last model lacks is one that it never finds.
    classes = new.per_class["class"][new.per_class["support"] > 0].str.casefold()
    theirs = last.per_class["ap50"].set_axis(last.per_class["class"].str.casefold())
    result.last_score = _number(theirs.reindex(classes).fillna(0).mean())


def _number(value: float) -> float | None:
    return None if pd.isna(value) else float(value)
