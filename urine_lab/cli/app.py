"""The Hydra application behind `python run.py` and `urine-lab run`."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from urine_lab.cli.overrides import CommandLine, hydras_help_allowed
from urine_lab.core.errors import UserError, no_such_option
from urine_lab.core.settings import CONF
from urine_lab.execution.processes import heavy_imports, preloading
from urine_lab.study.overrides import Composed, forget_resolved, key_of, value_of

# Their runs go to the workers on this machine.
_LOCAL_LAUNCHERS = ("BasicLauncher", "JoblibLauncher", "LocalLauncher")


@dataclass
class Application:
    """Hydra calls it for a single run, and our sweeper calls its `sweep` for -m."""

    command_line: CommandLine
    folder: Path | None = None  # of the study, once it has ended

    def __call__(self, config: DictConfig) -> None:
        job: Any = HydraConfig.get()
        launcher = _launcher(job)
        with preloading(not launcher):
            with heavy_imports():
                from urine_lab.study import grid, training

            variant = grid.single_run(Composed.of(config, job))
            self.folder = training.run_study([variant], self.command_line.shown(), launcher, sweep=False)

    def sweep(self, loader: ConfigLoader, hydra_config: DictConfig) -> None:
        arguments, shared = self.command_line.of_the_study(loader), self.command_line.of_hydra()
        launcher, command = _launcher(hydra_config), self.command_line.shown()
        if (jobs := hydra_config.launcher.get("n_jobs") or 0) > 0 and "trainer.workers" not in map(key_of, arguments):
            arguments.append(f"trainer.workers={jobs}")

        def compose(overrides: list[str]) -> DictConfig:
            return _as_a_job(
                loader.load_configuration(hydra_config.job.config_name, [*shared, *overrides], RunMode.RUN)
            )

        with patch.dict(os.environ, _variables(hydra_config)), preloading(not launcher):
            if any(key_of(text) == "search" and value_of(text) is not None for text in arguments):
                with heavy_imports():
                    from urine_lab.study.search.run import run_search

                self.folder = run_search(arguments, compose, command, launcher)
            else:
                with heavy_imports():
                    from urine_lab.study import grid, training

                variants = grid.expand(arguments, compose)
                if variants[0].config.search:
                    raise UserError(
                        "These settings hold a search. Name it on the command line too, as in search=custom."
                    )
                self.folder = training.run_study(variants, command, launcher, sweep=True)


def run(arguments: Sequence[str]) -> Path | None:
    """Returns the study's folder; None where Hydra has only printed something."""
    forget_resolved()
    try:
        application = Application(CommandLine.of(arguments))

        refusals: list[UserError] = []

        def main(config: DictConfig) -> None:
            try:
                application(config)
            except UserError as error:  # Hydra would put a line of its own above the message
                refusals.append(error)

        main.sweep = application.sweep  # type: ignore[attr-defined]
        # Errors come here, to be reworded.
        with (
            patch.object(sys, "argv", [sys.argv[0], *application.command_line.for_hydra()]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            hydras_help_allowed(),
        ):
            hydra.main(str(CONF), "config", version_base="1.3")(main)()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reword(error)) from error
    if refusals:
        raise refusals[0]
    return application.folder


def compose_once(arguments: Sequence[str]) -> Composed:
    """The settings of a single run, without running it."""
    try:
        command_line = CommandLine.of(arguments)
        own = [
            f"hydra.searchpath=['file://{os.path.abspath(folder)}']"
            for folder in filter(None, [command_line.config_dir])
        ]
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = _as_a_job(hydra.compose("config", [*own, *command_line.overrides], return_hydra_config=True))
        return Composed.of(config, config.hydra)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reword(error)) from error


def _as_a_job(config: DictConfig) -> DictConfig:
    """With what Hydra fills in when it launches a job, which ${hydra:...} reads. A study is one job."""
    with open_dict(config):
        config.hydra.job.id, config.hydra.job.num = "0", 0
        config.hydra.runtime.output_dir = os.getcwd()
    HydraConfig.instance().set_config(config)
    return config


def _launcher(hydra_config: DictConfig) -> dict[str, Any] | None:
    name = hydra_config.launcher._target_.rpartition(".")[2]
    if name in _LOCAL_LAUNCHERS:
        return None
    if name not in ("DaskCluster", "SlurmLauncher"):
        raise UserError(
            "hydra/launcher can be joblib, dask or submitit_slurm. Without it, runs go to workers on this machine."
        )
    settings: Any = OmegaConf.to_container(hydra_config.launcher, resolve=True)
    return settings | {"env_set": _variables(hydra_config)}


def _variables(hydra_config: DictConfig) -> dict[str, str]:
    return {name: str(value) for name, value in hydra_config.job.env_set.items()}


def _reword(error: Exception) -> str:
    message = str(error).split("Config search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", message):
        return no_such_option(unknown[1])
    if unknown := re.match(r"Could not override '([^']*)'", message):
        return message if "Did you mean" in message else f"There is no config group {unknown[1]}. See --help."
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read '{error.override}'. Write option=value, and put quotes around a value with special "
            "characters, as in \"a='b(c)'\"."
        )
    if "Ambiguous value" in message:
        return f"{message.splitlines()[0]}. To sweep these values, add -m."
    return message if error.__cause__ is None else f"{message}\n{str(error.__cause__).splitlines()[0]}"
