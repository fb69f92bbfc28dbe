"""Carrying out a plan: train what is missing, keep one model, report."""

import shutil
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.terminal import say
from urine_lab.execution.messages import Work
from urine_lab.metrics.calibration import TRUSTED
from urine_lab.reports.build import Report
from urine_lab.reports.effects import Recommendation, recommendations
from urine_lab.reports.summary import Summary
from urine_lab.runs.bundle import holds_run
from urine_lab.runs.records import STUDY_FILE, Record, read_records, run_folder
from urine_lab.runs.validated import pooled
from urine_lab.study.datasets import DataSets
from urine_lab.study.folder import reuse_finished_runs, was_copied
from urine_lab.study.grid import Variant
from urine_lab.study.plan import Plan, make_plan
from urine_lab.study.progress import Streak, Tally
from urine_lab.study.screen import in_design, screen_key
from urine_lab.study.session import Launcher, Session, open_cluster, open_session
from urine_lab.study.time_budget import fit_into_time, seconds_for
from urine_lab.tracking.items import RunItems, arm_item
from urine_lab.tracking.mirror import Conclusion


def run_study(variants: list[Variant], command: str, launcher: Launcher, *, sweep: bool) -> Path:
    """Returns the study's folder."""
    data_sets = DataSets(variants[0].config.home)

    def planned(recommended: dict[str, Recommendation] | None = None) -> Plan:
        return make_plan(in_design(variants, recommended), command, sweep=sweep, data_sets=data_sets)

    plan = planned()
    with ExitStack() as held:
        cluster = held.enter_context(open_cluster(plan, launcher))
        if any(map(seconds_for, variants)):
            variants = fit_into_time(variants, plan, cluster, len(plan.runs), data_sets)
            plan = planned()
        print_plan(plan)
        session = held.enter_context(open_session(plan, cluster, len(plan.runs)))
        report = train_missing(plan, session)
        if len(report.records) == len(plan.runs) and (recommended := _recommended(report)):
            say(
                "Training the combination that validation recommends. To score it fairly, each split also trains the "
                "combination that its own validation data recommend."
            )
            plan = planned(recommended)
            plan.study.write(plan.folder / STUDY_FILE)
            report = train_missing(plan, session, report.records)
        conclude(plan, session, report)
    return plan.folder


def _recommended(report: Report) -> dict[str, Recommendation]:
    """What each finished screen recommends."""
    found = {}
    for results in (summary.results for summary in report.summaries if summary):
        arms = {arm.name: arm for arm in results.arms}
        for baseline, own in recommendations(results).items() if results.splits == results.comparison.splits else ():
            found[screen_key(arms[baseline].crossed)] = own
    return found


def train_missing(plan: Plan, session: Session, known: dict[str, Record] | None = None) -> Report:
    """`known` has the runs that this session has dealt with already."""
    pending, records = _pending(plan)
    pending, records = [work for work in pending if work.run.id not in (known or ())], records | (known or {})
    say(f"{counted(len(plan.runs), 'run')}, {len(pending)} to do; {session.capacity}.")
    session.prepare(work.run for work in pending)
    items = RunItems(plan.study, plan.folder)
    session.mirror.add(item for record in records.values() for item in items.ended(record))

    for record in _train(plan, pending, session, items, len(records)):
        records[record.id] = record
        session.mirror.add(items.ended(record))
    return Report(plan.study, plan.folder, records)


def conclude(plan: Plan, session: Session, report: Report) -> None:
    """Save the model and publish the report. Raises UserError at the end if any run failed."""
    failures = [record for record in report.records.values() if record.status == "failed"]
    if plan.sweep and report.summaries[0] and len(report.records) == len(plan.runs):
        failures += _refit(plan, report.summaries[0], session)
    session.workers.stop()
    publish(report, session, failed=bool(failures))
    if failures:
        errors = some(Counter(record.error for record in failures), 3)
        raise UserError(f"{counted(len(failures), 'run')} failed: {errors}\nThe same command tries them again.")


def publish(report: Report, session: Session, *, failed: bool) -> None:
    if not report.is_written():
        report.write()
    report.print()
    arms = [
        arm_item(comparison, arm, "FINISHED" if row else "FAILED", row)
        for comparison, arm, row in report.arms()
        if row or failed
    ]
    session.mirror.add(arms)
    session.mirror.finish(Conclusion(report.folder, report.curves(), report.conclusion(), report.version, failed))


def print_plan(plan: Plan) -> None:
    say(f"Study {plan.study.name}, in {plan.folder}", "bold")
    for comparison, data in zip(plan.study.comparisons, plan.data, strict=True):
        samples = data.samples
        say(
            f"{comparison.title or comparison.dataset}: {samples.size_in_words} "
            f"of {len(comparison.classes)} classes in "
            f"{samples.rows['group'].nunique():,} groups. {comparison.protocol}"
        )
        accounts = [note for note in samples.notes if not note.kind]
        for note in filter(None, [comparison.caveat, *comparison.notes]):
            say(f"  {note}", None if note in accounts else "yellow")
        budgets = [plan.runs[run_id].job.budget for arm in comparison.arms for run_id in arm.runs.values()]
        steps = sorted({budget.steps for budget in budgets if budget})
        each = f", {' to '.join(map(str, dict.fromkeys([steps[0], steps[-1]])))} steps each" if steps else ""
        arms = some((arm.name for arm in comparison.arms), 24)
        seeds = f" x {len(replicates) + 1} seeds" if (replicates := comparison.arms[0].replicates) else ""
        size = f"{counted(len(comparison.arms), 'arm')} x {counted(len(comparison.splits), 'split')}{seeds}"
        say(f"  {size}{each}: {arms}")
        tasks = (plan.runs[arm.all_ids[0]].task for arm in comparison.arms)
        for sentence in dict.fromkeys(sentence for task in tasks for sentence in task.adaptations()):
            say(f"  {sentence}")


def _pending(plan: Plan) -> tuple[list[Work], dict[str, Record]]:
    """The work that is left, and the records of the runs that need none."""
    ended = read_records(plan.study, plan.folder)
    finished = {run_id: record for run_id, record in ended.items() if record.status == "finished"}
    if not plan.sweep:
        (run,) = plan.runs.values()
        if finished and holds_run(plan.folder / "model", run.id):
            return [], finished
        return [Work(run, run_folder(plan.folder, run.id), plan.folder / "model")], {}

    if plan.config.reuse:
        finished |= (copied := reuse_finished_runs(plan.folder, plan.runs.keys() - finished.keys()))
        if copied:
            say(f"Copied {counted(len(copied), 'finished run')} from other studies with the same settings.")
    else:
        for run_id in [run_id for run_id in finished if was_copied(plan.folder, run_id)]:
            shutil.rmtree(run_folder(plan.folder, finished.pop(run_id).id))
    # Runs that failed before come last, so that they cannot hold up the others again.
    left = sorted((run_id for run_id in plan.runs if run_id not in finished), key=ended.__contains__)
    return [Work(plan.runs[run_id], run_folder(plan.folder, run_id)) for run_id in left], finished


def _train(plan: Plan, pending: list[Work], session: Session, items: RunItems, done_before: int) -> Iterator[Record]:
    if not pending:
        session.mirror.show_progress({"runs_done": done_before, "runs_total": len(plan.runs), "minutes_left": 0})
        return
    names, streak = {entry.run_id: entry.name for entry in plan.study.entries()}, Streak()
    with Tally("runs", len(plan.runs), done_before) as tally:
        for ended in session.workers.run(partial(next, iter(pending), None)):
            for attempt in session.workers.under_way:
                run = attempt.work.run
                session.mirror.add(items.under_way(run.id, run.identity, attempt.started, attempt.curves))
            session.mirror.follow()
            if ended:
                work, record = ended
                outcome = f" failed: {record.error} ({work.folder})" if record.error else f": {record.seconds:.0f} s"
                tally.count(names[record.id] + outcome, failed=bool(record.error))
                yield record
                if streak.is_hopeless_after(record.error):
                    session.workers.stop()
                    return
            tally.show(session.workers.progress)
            session.mirror.show_progress(tally.figures())
    session.mirror.show_progress(tally.figures())


def _refit(plan: Plan, summary: Summary, session: Session) -> list[Record]:
    """Save the study's model, unless it is there. Returns the record if that fails."""
    records = summary.results.records_of(summary.chosen)
    calibration: dict[str, Any] = {"temperature": statistics.median(record.temperature for record in records)}
    if records[0].thresholds:
        calibration = {
            "thresholds": pd.DataFrame([record.thresholds for record in records]).median().to_dict(),
            "trusted_score": statistics.median(record.trusted_score or TRUSTED for record in records),
        }
    kept_share = statistics.median(record.kept_share for record in records)
    validated = pooled(record.per_class for record in records)
    run = replace(plan.refit(summary.chosen, calibration, kept_share), arm=summary.chosen, validated=validated)
    if holds_run(plan.folder / "model", run.id):
        return []
    say(f"Retraining the arm '{summary.chosen.name}' on {len(run.job.train):,} {run.job.data.unit}s, to save it.")
    session.prepare([run])
    work = Work(run, plan.folder / "refit", plan.folder / "model")
    ended = filter(None, session.workers.run(partial(next, iter([work]), None), all_cores=True))
    failed = [record for _, record in ended if record.status == "failed"]
    if failed:
        hint = " It has no validation data: a callback that needs any must have a `monitor` such as val_score."
        say(f"The retraining for the saved model failed.{hint if run.job.callbacks else ''}", "red")
    return failed
