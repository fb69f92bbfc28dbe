"""Setting up a study's folder, without mixing it with an older study or losing one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from urine_lab.augment.sheet import contact_sheet
from urine_lab.data.splits import UNUSED, Split
from urine_lab.data.table import CORNERS, PARTITIONS
from urine_lab.errors import UserError
from urine_lab.metrics import background
from urine_lab.records import STUDY_FILE, Comparison, Study, crops_file, read_record, run_folder, sheet_file
from urine_lab.storage import atomic
from urine_lab.sweeps.plan import Data, Plan
from urine_lab.tables import write_csv
from urine_lab.terminal import say

EARLIER = "_earlier"


@contextmanager
def claim_folder(plan: Plan) -> Iterator[None]:
    """Hold the study's folder for this process, with the plan saved in it."""
    lock = FileLock(plan.workdir / ".cache" / "locks" / f"{plan.study.name}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"The study {plan.study.name} is already running. Wait for it, or set another study=."
        ) from error
    try:
        _open_folder(plan)
        yield
    finally:
        lock.release()


def _open_folder(plan: Plan) -> None:
    folder = plan.folder

    def shelf(study: Study) -> Path:
        return folder.parent / EARLIER / f"{folder.name}-{study.id}"

    if (folder / STUDY_FILE).exists():
        before = Study.read(folder / STUDY_FILE)
        if before.id != plan.study.id:
            shelf(before).parent.mkdir(exist_ok=True)
            folder.rename(shelf(before))
            say(f"The settings or the data have changed. The earlier results are now in {shelf(before)}.")
    elif folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} holds files that are not a study. Move them, or set another study=.")

    if shelf(plan.study).exists() and not folder.exists():
        shelf(plan.study).rename(folder)
    if not (folder / STUDY_FILE).exists():
        with atomic(folder) as scratch:
            for number, (comparison, data) in enumerate(zip(plan.study.comparisons, plan.data, strict=True), 1):
                _save_comparison(plan, comparison, data, scratch, number)
            plan.study.write(scratch / STUDY_FILE)
    # The data may have moved since.
    plan.study.write(folder / STUDY_FILE)


def _save_comparison(plan: Plan, comparison: Comparison, data: Data, folder: Path, number: int) -> None:
    crops = data.crops
    labels = pd.Index(comparison.classes).get_indexer(pd.Index(crops.rows["scored"]))
    colours = background.rim_colours(crops.pixels(background.SIDE, plan.workdir / ".cache"))
    columns: dict[str, np.ndarray] = {}
    for index in comparison.splits:
        split = Split.of(data.assignments[index])
        guesses = np.full(len(labels), UNUSED)
        guesses[split.test] = background.guess_from_background(colours, labels, split.train, split.test)
        columns |= {f"split_{index}": data.assignments[index], f"guess_{index}": guesses}
    crops_file(folder, number).parent.mkdir(parents=True, exist_ok=True)
    crops.rows.assign(**columns).to_parquet(crops_file(folder, number))

    names = np.array([*PARTITIONS, "unused"])
    partitions = {f"split_{index}": names[data.assignments[index]] for index in comparison.splits}
    listing = crops.rows[["image", *CORNERS, "group", "label"]].assign(**partitions)
    write_csv(listing, folder / plan.study.file_name(number, "splits.csv"))

    policies = [plan.runs[next(iter(arm.runs.values()))].job.policy for arm in comparison.arms]
    if used := {name for policy in policies for name in policy.use}:
        sheet_file(folder, number).parent.mkdir(exist_ok=True)
        shown = Split.of(data.assignments[comparison.splits[0]]).train
        contact_sheet(crops, shown, policies[0], used).save(sheet_file(folder, number))


def reuse_finished_runs(plan: Plan, wanted: list[str]) -> None:
    """Copy runs that another study in this workdir has finished. Equal ids mean equal runs."""
    outputs = plan.folder.parent
    others = [path for pattern in ("*/runs/*", f"{EARLIER}/*/runs/*") for path in outputs.glob(pattern)]
    missing = set(wanted)
    for source in others:
        # A damaged record is no reason to stop: the run is simply trained.
        with suppress(UserError):
            if source.name in missing and (record := read_record(source)) and record.status == "finished":
                target = run_folder(plan.folder, source.name)
                with atomic(target) as scratch:
                    shutil.copytree(source, scratch)
                    shutil.rmtree(target, ignore_errors=True)
                missing.remove(source.name)
