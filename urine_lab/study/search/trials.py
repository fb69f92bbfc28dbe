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
from urine_lab.core.errors import some
from urine_lab.execution.messages import Work
from urine_lab.execution.workers import Workers
from urine_lab.runs.records import Record, Trial, read_record, run_folder
from urine_lab.runs.runner import Run, explain
from urine_lab.study.search.candidates import Candidates
from urine_lab.study.search.store import STATUS, open_study, stored


@dataclass
class _Open:
    trial: optuna.Trial
    curve: dict[int, float]  # the scores that the pruner has seen
    runs: list[Run] = field(default_factory=list)  # its short run, if it has one, then one for each fold
    records: list[Record] = field(default_factory=list)  # of those runs so far


class Trials:
    """The pruner sees only whole runs: halfway through one, a low rate leads a higher one that will end better."""

    def __init__(
        self, candidates: Candidates, folder: Path, name: str, metric: str, prepare: Callable[[list[Run]], None]
    ) -> None:
        self.candidates, self.settings, self.folder, self._prepare = candidates, candidates.settings, folder, prepare
        self.objectives = list(filter(None, [candidates.objective, self.settings.second_objective]))
        self._metric = f"val_{metric}"
        # Optuna prunes only where there is one objective.
        self._prunes = bool(self.settings.pruner) and len(self.objectives) == 1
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
        self._next_runs: deque[Work] = deque()
        # For each run under way, the trials that wait for it
        self._sharing: dict[str, list[_Open]] = {}
        self._began = time.monotonic() - self.study.user_attrs.get("seconds", 0)

    def carry_out(self, workers: Workers) -> Iterator[None]:
        """Yield now and then, and whenever a trial may have ended."""
        while self._interrupted or self._may_ask():
            for ended in workers.run(self._take):
                if ended:
                    work, record = ended
                    for state in self._sharing.pop(work.run.id):
                        self._note(state, record)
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
        while not self._next_runs and (state := self._interrupted.popleft() if self._interrupted else self._ask()):
            before = len(self.ended)
            self._begin(state)
            # Settings that cannot be built are shown before the next are tried.
            if self.ended[before:] and self.ended[-1].error:
                break
        return self._next_runs.popleft() if self._next_runs else None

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
            state.runs = self.candidates.runs(trial.params if trial.number else {})
            if self._prunes and (short := self.candidates.shortened(state.runs[0])):
                state.runs.insert(0, short)
            self._prepare(state.runs[:1])
        except Exception as error:  # or the next start would meet it again
            self._end(state, TrialState.FAIL, explain(error))
        else:
            self._next_run(state)

    def _next_run(self, state: _Open) -> None:
        run = state.runs[len(state.records)]
        work = Work(run, run_folder(self.folder, run.id))
        if run.id in self._sharing:
            self._sharing[run.id].append(state)
        elif (record := read_record(work.folder)) and record.status == "finished":
            self._note(state, record)
        else:
            self._sharing[run.id] = [state]
            self._next_runs.append(work)

    def _of_folds(self, state: _Open) -> list[Record]:
        return state.records[len(state.runs) - self.settings.folds :]

    def _note(self, state: _Open, record: Record) -> None:
        """Take the end of one of a trial's runs."""
        state.records.append(record)
        if record.status != "finished":
            self._end(state, TrialState.FAIL, record.error)
        elif lacking := [name for name in self.objectives if record.metrics.get(name) is None]:
            given = some((name for name in record.metrics if name.startswith("val_")), 12)
            self._end(state, TrialState.FAIL, f"its runs give no {lacking[0]}; search.objective can be {given}")
        elif self._is_poor(state) and len(state.records) < len(state.runs):
            self._end(state, TrialState.PRUNED)
        elif len(state.records) == len(state.runs):
            self._end(state, TrialState.COMPLETE)
        else:
            self._next_run(state)

    def _is_poor(self, state: _Open) -> bool:
        """A step is the length of a short run, so that Optuna's pruners see what each score has cost."""
        folds = self._of_folds(state)
        step = max(1, len(folds) * max(2, round(1 / (self.settings.short_run or 1))))
        if len(self.objectives) > 1 or step in state.curve:
            return False
        state.curve[step] = _mean(folds or state.records, self.objectives[0])
        state.trial.report(state.curve[step], step)
        return state.trial.should_prune() and state.trial.number > 0

    def _end(self, state: _Open, how: TrialState, error: str = "") -> None:
        folds, values, metrics = self._of_folds(state), None, {}
        if how == TrialState.COMPLETE:
            values = [_mean(folds, name) for name in self.objectives]
            metrics = {self._metric: _mean(folds, self._metric)}
        seconds = sum(record.seconds for record in state.records)
        outcome = {"runs": [record.id for record in folds], "seconds": seconds, "error": error, "metrics": metrics}
        state.trial.set_user_attr("outcome", outcome)
        self.study.set_user_attr("seconds", time.monotonic() - self._began)
        self.ended.append(stored(self.study.tell(state.trial, values, how), self._all_defaults))
        del self._open[state.trial.number]

    def params_of(self, trial: Trial) -> dict[str, object]:
        return {} if trial.number == 0 else trial.params


def _mean(records: list[Record], name: str) -> float:
    return statistics.mean(record.metrics[name] or 0 for record in records)
