"""A search's Optuna study, which only the search's own process writes to."""

import warnings
from pathlib import Path

import optuna
from hydra.utils import instantiate
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL

from urine_lab.core.errors import UserError
from urine_lab.core.storage import atomic
from urine_lab.runs.records import Trial
from urine_lab.study.config import Search

STATUS = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def open_study(settings: Search, folder: Path, name: str) -> tuple[optuna.Study, optuna.storages.BaseStorage]:
    path = folder / "optuna.db"
    if not settings.storage and not path.exists():
        # A kill while the tables are made would leave a database that never opens.
        with atomic(path) as scratch:
            optuna.storages.RDBStorage(_url(scratch)).engine.dispose()
    directions = [StudyDirection.MAXIMIZE, *[StudyDirection.MINIMIZE] * bool(settings.second_objective)]
    pruner = instantiate(settings.pruner) if settings.pruner else optuna.pruners.NopPruner()
    try:
        storage = optuna.storages.RDBStorage(settings.storage or _url(path))
        study = optuna.create_study(
            storage=storage, study_name=name, directions=directions, pruner=pruner, load_if_exists=True
        )
    except Exception as error:  # each database raises its own
        place, fix = ("search.storage", "Check the URL") if settings.storage else (path, "Move it away to start afresh")
        raise UserError(f"Cannot open {place}: {str(error).splitlines()[0]}. {fix}.") from error
    return study, storage


def _url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def stored(trial: FrozenTrial, defaults: dict[str, object]) -> Trial:
    """An ended trial, as the study's folder keeps it."""
    assert trial.datetime_start and trial.datetime_complete
    values = trial.values if trial.state == TrialState.COMPLETE else []
    if trial.state == TrialState.PRUNED:
        values = [trial.intermediate_values[max(trial.intermediate_values)]]
    return Trial.model_validate(
        {
            "number": trial.number,
            "status": STATUS[trial.state],
            "params": defaults | trial.params,
            "values": values,
            "started": trial.datetime_start.timestamp(),
            "curve": sorted(trial.intermediate_values.items()),
            **trial.user_attrs.get("outcome", {}),
        }
    )


def importances(study: optuna.Study) -> dict[str, float]:
    """Of each option for the first objective. Pruned trials, the poor ones, count with their last score."""
    scored = optuna.create_study(direction="maximize")
    for trial in study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED)):
        (score, *_) = stored(trial, {}).values
        scored.add_trial(optuna.create_trial(value=score, params=trial.params, distributions=trial.distributions))
    if len(scored.trials) < 4:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = sorted({name for trial in scored.trials for name in trial.params})
        return {
            name: float(share) for name, share in optuna.importance.get_param_importances(scored, params=names).items()
        }
