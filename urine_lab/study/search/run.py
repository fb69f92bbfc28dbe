"""Carrying out a search: its trials, then one test of the winner beside the default."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from optuna.exceptions import OptunaError

from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import digest, write_text
from urine_lab.core.terminal import run_command, say
from urine_lab.reports.build import Report
from urine_lab.runs.records import STUDY_FILE, TRIALS_FILE, History
from urine_lab.study.grid import Variant
from urine_lab.study.overrides import Compose
from urine_lab.study.plan import Plan, make_plan
from urine_lab.study.progress import Streak, Tally
from urine_lab.study.search.candidates import Candidates
from urine_lab.study.search.store import importances
from urine_lab.study.search.trials import Trials
from urine_lab.study.session import Launcher, Session, open_cluster, open_session
from urine_lab.study.time_budget import fit_into_time
from urine_lab.study.training import conclude, print_plan, publish, train_missing
from urine_lab.tracking.items import trial_item

# Slots are counted for at least this many runs, so that raising n_trials keeps the threads and thus the results.
MANY = 1000


def run_search(arguments: Sequence[str], compose: Compose, command: str, launcher: Launcher) -> Path:
    candidates = Candidates(arguments, compose)

    def planned(*variants: Variant) -> Plan:
        return make_plan(list(variants), command, sweep=True, data_sets=candidates.data_sets)

    plan = planned(default := candidates.variant({}, "default"))
    with ExitStack() as held:
        cluster = held.enter_context(open_cluster(plan, launcher))
        if default.config.trainer.max_time:
            (timed,) = fit_into_time([default], plan, cluster, MANY, candidates.data_sets)
            candidates.steps = timed.config.trainer.steps
            plan = planned(default := candidates.variant({}, "default"))
        # Without the limits, so that a search can be prolonged.
        method = candidates.settings.model_dump(exclude={"n_trials", "max_time", "storage", "space"})
        search_id = digest(plan.study.id, method, candidates.digest)
        plan = replace(plan, study=plan.study.model_copy(update={"id": search_id}))

        print_plan(plan)
        session = held.enter_context(open_session(plan, cluster, MANY))
        metric = plan.study.comparisons[0].metric
        try:
            trials = Trials(candidates, plan.folder, plan.study.title, metric, session.prepare)
            history, hopeless = _search(trials, plan, session)
        except OptunaError as error:
            raise UserError(
                f"Optuna's storage failed: {error.__cause__ or error}\nCheck its disk or server, and that no other "
                "machine runs this search. The same command then goes on."
            ) from error
        if hopeless or not (winner := history.winner):
            publish(Report.of(plan.folder), session, failed=True)
            errors = some(dict.fromkeys(trial.error for trial in reversed(history.trials) if trial.error), 3)
            raise UserError(f"The trials fail: {errors}\nCorrect the settings, or give the same command to go on.")

        params, name = trials.params_of(winner), f"winner (trial {winner.number})" if winner.number else "default"
        write_text(plan.folder / "experiment" / "winner.yaml", candidates.as_experiment(params))
        rivals = [replace(candidates.variant(params, name), swept=params)] if winner.number else []
        final = planned(default, *rivals)
        comparison = final.study.comparisons[0].model_copy(update={"winner": name})
        final = replace(final, study=plan.study.model_copy(update={"comparisons": [comparison]}))
        final.study.write(final.folder / STUDY_FILE)
        conclude(final, session, train_missing(final, session))
    say(f"To use the winner: {run_command()} -cd {shlex.quote(str(plan.folder))} experiment=winner")
    return plan.folder


def _search(trials: Trials, plan: Plan, session: Session) -> tuple[History, bool]:
    """The trials, and whether they were given up."""
    settings, space, streak = trials.settings, trials.candidates.space, Streak()
    tested = plan.data[0].samples.rows["group"][~plan.data[0].tuned].nunique()
    say(f"Searching {some((dimension.key for dimension in space), 12)}.")
    say(
        f"{settings.n_trials} trials on {settings.folds} folds, {len(trials.ended)} ended; {session.capacity}. "
        f"{tested} test groups are set aside."
    )
    history = History(
        objectives=trials.objectives,
        planned=settings.n_trials,
        folds=settings.folds,
        logarithmic=[dimension.key for dimension in space if dimension.logarithmic],
        ranges={own.key: (own.extremes[0], own.extremes[1]) for own in space if not own.spellings},
        trials=list(trials.ended),
    )
    marks = plan.study.comparisons[0].marks()
    session.mirror.add(trial_item(trial, history, marks) for trial in history.trials)

    hopeless = False
    with Tally("trials", settings.n_trials, len(trials.ended)) as tally:
        for _ in trials.carry_out(session.workers):
            session.mirror.add(trial_item(trial, history, marks, running=True) for trial in trials.under_way())
            session.mirror.follow()
            for trial in trials.ended[len(history.trials) :]:
                history.trials.append(trial)
                history.write(plan.folder / TRIALS_FILE)
                session.mirror.add([trial_item(trial, history, marks)])
                so_far = " so far" if trial.status == "pruned" else ""
                outcome = trial.error or f"{history.objectives[0]} {trial.values[0]:.3f}{so_far}"
                tally.count(f"trial {trial.number} {trial.status}: {outcome}", failed=bool(trial.error))
                # A space may well hold settings that diverge, so long as the default does not.
                default_failed = any(other.number == 0 and other.error for other in history.trials)
                expected = trial.error.startswith(FloatingPointError.__name__) and not default_failed
                hopeless = hopeless or streak.is_hopeless_after("" if expected else trial.error)
            if hopeless:
                session.workers.stop()
                break
            tally.show(session.workers.progress / settings.folds)
            session.mirror.show_progress(tally.figures())
    history.trials.sort(key=lambda trial: trial.number)
    history.importances = importances(trials.study)
    history.write(plan.folder / TRIALS_FILE)
    return history, hopeless
