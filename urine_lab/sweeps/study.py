"""Carrying out a plan: train what is missing, keep one model, report."""

import shutil
import statistics
from collections import Counter
from collections.abc import Callable

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from urine_lab.bundle import Manifest
from urine_lab.errors import UserError, counted, some
from urine_lab.records import MANIFEST_FILE, Record, read_records, run_folder
from urine_lab.reports.build import Report
from urine_lab.reports.summary import Summary
from urine_lab.runner import Run
from urine_lab.storage import digest
from urine_lab.sweeps.folder import claim_folder, reuse_finished_runs
from urine_lab.sweeps.plan import Plan
from urine_lab.sweeps.workers import Work, Workers
from urine_lab.terminal import console, say
from urine_lab.tracking import Mirror

SAME_ERROR_LIMIT = 5


def run_study(plan: Plan) -> None:
    """Raises UserError at the end if any run failed."""
    _print_plan(plan)
    use_gpus = any(run.task.fits_on_gpu for run in plan.runs.values())
    slots = plan.config.trainer.slots(len(plan.runs), use_gpus=use_gpus)
    with claim_folder(plan), Workers(slots) as workers:
        pending, records = _pending(plan)
        devices = ", ".join(dict.fromkeys(slot.device for slot in slots))
        say(f"{counted(len(plan.runs), 'run')}, {len(pending)} to do; {len(slots)} at a time on {devices}.")
        _prepare(plan, [work.run for work in pending])

        with Mirror(plan.config.tracking.uri, plan.workdir, plan.study, plan.folder) as mirror:
            _train(plan, pending, workers, records, mirror.log_runs)
            report = Report(plan.study, plan.folder, records)
            failures = [record for record in records.values() if record.status == "failed"]
            if plan.sweep and report.summaries[0] and len(records) == len(plan.runs):
                failures += _refit(plan, report.summaries[0], records, workers)
            if not report.is_written():
                report.write()
            report.print()
            mirror.finish(records, report.metrics(), report.conclusion(), report.version, failed=bool(failures))
    if failures:
        errors = some(Counter(record.error for record in failures), 3)
        raise UserError(f"{counted(len(failures), 'run')} failed: {errors}\nThe same command tries them again.")


def _print_plan(plan: Plan) -> None:
    say(f"Study {plan.study.name}, in {plan.folder}", "bold")
    for comparison, data in zip(plan.study.comparisons, plan.data, strict=True):
        rows = data.crops.rows
        say(
            f"{comparison.title or comparison.dataset}: {len(rows):,} crops of {len(comparison.classes)} classes in "
            f"{rows['group'].nunique():,} groups. {comparison.protocol}"
        )
        for note in filter(None, [comparison.caveat, *comparison.notes]):
            say(f"  {note}", "yellow")
        budgets = [plan.runs[run_id].job.budget for arm in comparison.arms for run_id in arm.runs.values()]
        steps = sorted({budget.steps for budget in budgets if budget})
        each = f", {' to '.join(map(str, dict.fromkeys([steps[0], steps[-1]])))} steps each" if steps else ""
        arms = some((arm.name for arm in comparison.arms), 24)
        say(f"  {counted(len(comparison.arms), 'arm')} x {counted(len(comparison.splits), 'split')}{each}: {arms}")


def _needs_bundle(plan: Plan, run: Run) -> bool:
    manifest = plan.folder / "model" / MANIFEST_FILE
    return not manifest.exists() or Manifest.read(manifest).run_id != run.id


def _pending(plan: Plan) -> tuple[list[Work], dict[str, Record]]:
    """The work that is left, and the records of the runs that need none."""
    records = read_records(plan.study, plan.folder)
    finished = {run_id: record for run_id, record in records.items() if record.status == "finished"}
    if not plan.sweep:
        (run,) = plan.runs.values()
        if finished and not _needs_bundle(plan, run):
            return [], finished
        shutil.rmtree(plan.folder / "model", ignore_errors=True)
        return [Work(run, run_folder(plan.folder, run.id), plan.folder / "model")], {}

    if len(finished) < len(plan.runs):
        reuse_finished_runs(plan, [run_id for run_id in plan.runs if run_id not in finished])
        records = read_records(plan.study, plan.folder)
        finished = {run_id: record for run_id, record in records.items() if record.status == "finished"}
    # Runs that failed before come last, so that they cannot hold up the others again.
    left = sorted((run_id for run_id in plan.runs if run_id not in finished), key=records.__contains__)
    return [Work(plan.runs[run_id], run_folder(plan.folder, run_id)) for run_id in left], finished


def _prepare(plan: Plan, runs: list[Run]) -> None:
    distinct = {digest([run.identity[part] for part in ("model", "aug", "data", "seed")]): run for run in runs}
    for run in distinct.values():
        run.task.prepare(run.job, plan.config.trainer.devices()[0])


def _train(
    plan: Plan,
    pending: list[Work],
    workers: Workers,
    records: dict[str, Record],
    on_change: Callable[[dict[str, Record]], None],
) -> None:
    """Run the pending work, adding to `records`."""
    if not pending:
        return
    names = {entry.run_id: entry.name for entry in plan.study.entries()}
    latest_errors: list[str] = []
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600, refresh_per_second=2) as bar:
        task = bar.add_task("", total=len(pending))
        done_before = len(records)
        for record in workers.run(pending):
            if record:
                records[record.id] = record
                latest_errors = [*latest_errors[1 - SAME_ERROR_LIMIT :], record.error]
                if record.error:
                    say(f"{names[record.id]} failed: {record.error} ({run_folder(plan.folder, record.id)})", "red")
                elif not console.is_terminal:
                    left = bar.tasks[0].time_remaining
                    estimate = "" if left is None else f", about {left / 60:.0f} min left"
                    say(f"{len(records)}/{len(plan.runs)} {names[record.id]}: {record.seconds:.0f} s{estimate}")
                if record.error and latest_errors.count(record.error) == SAME_ERROR_LIMIT:
                    say(f"Stopping: the last {SAME_ERROR_LIMIT} runs failed in the same way.", "red")
                    workers.stop()
                    break
            on_change(records)
            completed = len(records) - done_before + workers.progress
            bar.update(task, completed=completed, description=f"{len(records)}/{len(plan.runs)} runs")


def _refit(plan: Plan, summary: Summary, records: dict[str, Record], workers: Workers) -> list[Record]:
    """Save the study's model, unless it is there. Returns the record if that fails."""
    arm = summary.chosen
    run = plan.refit(arm, statistics.median(records[arm.runs[split]].temperature for split in summary.results.splits))
    if not _needs_bundle(plan, run):
        return []
    say(f"Refitting {arm.name} on {len(run.job.train):,} crops.")
    _prepare(plan, [run])
    shutil.rmtree(plan.folder / "model", ignore_errors=True)
    ended = workers.run([Work(run, plan.folder / "refit", plan.folder / "model")], all_cores=True)
    return [record for record in ended if record and record.status == "failed"]
