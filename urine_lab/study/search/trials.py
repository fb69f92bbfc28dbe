"""Asking Optuna for trials, leading each through its folds, and telling Optuna how it ended."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import optuna
from hydra.utils import instantiate
from optuna.trial import TrialState

from urine_lab.augment.draws import seed_for
from urine_lab.execution.messages import Validation, Work
from urine_lab.execution.workers import Workers
from urine_lab.runs.records import Record, Trial, read_record, run_folder
from urine_lab.runs.runner import Run, explain
from urine_lab.study.search.candidates import Candidates
from urine_lab.study.search.store import STATUS, open_study, stored

# A pruner sees this many scores in each fold: the mean of the finished folds and the latest validation.
STEPS_IN_A_FOLD = 5


@dataclass
class _Open:
    trial: optuna.Trial
    curve: dict[int, float]  # the scores that the pruner has seen
    runs: list[Run] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # of its folds so far


class Trials:
    def __init__(
        self, candidates: Candidates, folder: Path, name: str, metric: str, prepare: Callable[[list[Run]], None]
    ) -> None:
        self.candidates, self.settings, self.folder, self._prepare = candidates, candidates.settings, folder, prepare
        self.objectives = list(filter(None, [f"val_{metric}", self.settings.second_objective]))
        self.study, storage = open_study(self.settings, folder, name)
        self._defaults = {d.key: value for d in candidates.space if d.holds(value := candidates.defaults[d.key])}
        self._all_defaults = candidates.defaults
        if not self.study.trials:
            self.study.enqueue_trial(self._defaults)

        known, study_id = self.study.trials, storage.get_study_id_from_name(name)
        self.ended = [stored(trial, candidates.defaults) for trial in known if trial.state in STATUS]
        # Those that a kill interrupted go on, with the folds that they have finished.
        self._interrupted = deque(
            _Open(
                optuna.Trial(self.study, storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)),
                dict(trial.intermediate_values),
            )
            for trial in known
            if trial.state == TrialState.RUNNING
        )
        self._open: dict[int, _Open] = {}
        self._next_folds: deque[Work] = deque()
        # For each run under way, the trials with the same settings that wait for it
        self._sharing: dict[str, list[_Open]] = {}
        self._began = time.monotonic() - self.study.user_attrs.get("seconds", 0)

    def carry_out(self, workers: Workers) -> Iterator[None]:
        """Yield now and then, and whenever a trial may have ended."""
        while self._interrupted or self._may_ask():
            for ended in workers.run(self._take, self._judge):
                if ended:
                    self._note(*ended)
                yield None
            yield None

    def under_way(self) -> Iterator[Trial]:
        for number, state in self._open.items():
            assert state.trial.datetime_start is not None
            params, started = self._all_defaults | state.trial.params, state.trial.datetime_start.timestamp()
            yield Trial(
                number=number,
                status="pruned",
                params=params,
                values=[],
                curve=sorted(state.curve.items()),
                started=started,
            )

    def _take(self) -> Work | None:
        while not self._next_folds and (state := self._interrupted.popleft() if self._interrupted else self._ask()):
            before = len(self.ended)
            self._begin(state)
            # Settings that cannot be built are shown before the next are tried.
            if self.ended[before:] and self.ended[-1].error:
                break
        return self._next_folds.popleft() if self._next_folds else None

    def _may_ask(self) -> bool:
        begun = len(self.ended) + len(self._open)
        in_time = not begun or time.monotonic() - self._began < (self.settings.max_time or float("inf"))
        return begun < self.settings.n_trials and in_time

    def _ask(self) -> _Open | None:
        if not self._may_ask():
            return None
        # A seed for each trial: with one for all, a restart would repeat the first trials.
        seed = seed_for(self.settings.seed, f"trial {len(self.ended) + len(self._open)}")
        self.study.sampler = instantiate(self.settings.sampler, seed=seed)
        return _Open(self.study.ask(), {})

    def _begin(self, state: _Open) -> None:
        trial = state.trial
        self._open[trial.number] = state
        for dimension in self.candidates.space:
            # The first trial keeps even the defaults that lie outside the space.
            if trial.number or dimension.key in self._defaults:
                dimension.suggest(trial)
        try:
            state.runs = self.candidates.runs(trial.params)
            self._prepare(state.runs[:1])
        except Exception as error:  # or the next start would meet it again
            self._end(state, TrialState.FAIL, explain(error))
        else:
            self._next_fold(state)

    def _next_fold(self, state: _Open) -> None:
        run = state.runs[len(state.records)]
        work = Work(run, run_folder(self.folder, run.id), trial=state.trial.number)
        if run.id in self._sharing:
            self._sharing[run.id].append(state)
        elif (record := read_record(work.folder)) and record.status == "finished":
            self._note(work, record)
        else:
            self._sharing[run.id] = []
            self._next_folds.append(work)

    def _judge(self, work: Work, validation: Validation) -> bool:
        """Whether the run should go on."""
        assert work.trial is not None
        step = round(validation.fraction * STEPS_IN_A_FOLD)
        if not 0 < step < STEPS_IN_A_FOLD:
            return True
        state = self._open[work.trial]
        return not self._is_poor(state, len(state.records), step, validation.scores[self.objectives[0]])

    def _note(self, work: Work, record: Record) -> None:
        """Take the end of a fold."""
        assert work.trial is not None
        state = self._open[work.trial]
        fold = len(state.records)
        state.records.append(record)
        if record.status != "finished":
            self._end(state, TrialState.PRUNED if record.status == "pruned" else TrialState.FAIL, record.error)
        elif lacking := [name for name in self.objectives if record.metrics.get(name) is None]:
            self._end(state, TrialState.FAIL, f"its runs give no {lacking[0]}")
        else:
            poor = self._is_poor(state, fold, STEPS_IN_A_FOLD, _figure(record, self.objectives[0]))
            if len(state.records) == len(state.runs):
                self._end(state, TrialState.COMPLETE)
            elif poor:
                self._end(state, TrialState.PRUNED)
            else:
                self._next_fold(state)
        for waiting in self._sharing.pop(work.run.id, []):
            self._next_fold(waiting)

    def _is_poor(self, state: _Open, fold: int, step: int, score: float) -> bool:
        step += fold * STEPS_IN_A_FOLD
        # Optuna prunes only where there is one objective.
        if len(self.objectives) > 1 or step in state.curve:
            return False
        earlier = [_figure(record, self.objectives[0]) for record in state.records[:fold]]
        state.curve[step] = statistics.mean([*earlier, score])
        state.trial.report(state.curve[step], step)
        return state.trial.should_prune() and state.trial.number > 0

    def _end(self, state: _Open, how: TrialState, error: str = "") -> None:
        records, values = state.records, None
        if how == TrialState.COMPLETE:
            values = [statistics.mean(_figure(record, name) for record in records) for name in self.objectives]
        outcome = {"runs": [r.id for r in records], "seconds": sum(r.seconds for r in records), "error": error}
        state.trial.set_user_attr("outcome", outcome)
        self.study.set_user_attr("seconds", time.monotonic() - self._began)
        self.ended.append(stored(self.study.tell(state.trial, values, how), self.candidates.defaults))
        del self._open[state.trial.number]

    def params_of(self, trial: Trial) -> dict[str, object]:
        return {} if trial.number == 0 else trial.params


def _figure(record: Record, name: str) -> float:
    value = record.metrics[name]
    assert value is not None
    return value
