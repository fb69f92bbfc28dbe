"""The Hydra application behind `python run.py` and `urine-lab run`."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from urine_lab.errors import UserError, without_passwords
from urine_lab.settings import CONF
from urine_lab.sweeps.overrides import Compose, Composed, key_of, value_of
from urine_lab.sweeps.processes import heavy_imports, preloading

_MAPPINGS = re.compile(r"(dataset\.(columns|labels|points|hierarchy|prevalence)|search\.(sampler|pruner))[.=]")
_FREE_TEXT = re.compile(
    r"(study|workdir|tracking\.uri|search\.storage|dataset\.(root|metadata|group_pattern)|.*\.weights)=(.*)", re.S
)


def run(arguments: Sequence[str]) -> None:
    arguments = (
        re.sub(r"(^|\0)--format[=\0]", r"\1dataset.format=", "\0".join(arguments)).split("\0") if arguments else []
    )
    # Hydra's parser refuses a flag between two overrides.
    sys.argv[1:] = sorted(map(_as_meant, arguments), key=lambda word: word not in ("-m", "--multirun"))
    if sys.argv[1:2] in (["-m"], ["--multirun"]):
        sys.argv[2:] = [word for argument in sys.argv[2:] for word in (*_stand_in(argument), argument)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come here, to be reworded
    try:
        hydra.main(str(CONF), "config", version_base="1.3")(_run_once)()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reword(error)) from error


def run_sweep(arguments: Sequence[str], compose: Compose, hydra_config: DictConfig) -> None:
    stand_ins = {word for argument in arguments for word in _stand_in(argument)}
    arguments = [argument for argument in arguments if argument not in stand_ins]
    launcher, command = _launcher(hydra_config), _command(["-m", *arguments])
    with preloading(not launcher):
        if any(key_of(text) == "search" and value_of(text) is not None for text in arguments):
            with heavy_imports():
                from urine_lab.sweeps.search.run import run_search

            run_search(arguments, compose, command, launcher)
        else:
            with heavy_imports():
                from urine_lab.sweeps import grid, study

            variants = grid.expand(arguments, compose)
            if variants[0].config.search:
                raise UserError("These settings hold a search. Name it on the command line too, as in search=custom.")
            study.run_study(variants, command, launcher, sweep=True)


def _run_once(config: DictConfig) -> None:
    job: Any = HydraConfig.get()
    launcher = _launcher(job)
    with preloading(not launcher):
        with heavy_imports():
            from urine_lab.sweeps import grid, study

        variant = grid.single_run(Composed.of(config, job))
        study.run_study([variant], _command(job.overrides.task), launcher, sweep=False)


def _launcher(hydra_config: DictConfig) -> dict[str, Any] | None:
    target = hydra_config.launcher._target_
    if target.endswith(".BasicLauncher"):
        return None
    if not target.endswith(".SlurmLauncher"):
        raise UserError("hydra/launcher can be submitit_slurm. Without it, runs go to workers on this machine.")
    settings: Any = OmegaConf.to_container(hydra_config.launcher, resolve=True)
    return settings


def _command(arguments: Sequence[str]) -> str:
    """As the report shows it, without the password of a server."""
    return shlex.join(["python", "run.py", *(without_passwords(word, word) for word in arguments)])


def _stand_in(argument: str) -> list[str]:
    """The first of several models. Hydra checks a sweep's options against the default one unless it is given this."""
    return re.findall(r"^((?:model|experiment)=\w+),", argument)


def _as_meant(argument: str) -> str:
    """Spare users two corners of Hydra's grammar."""
    # It lets a mapping gain keys only with a sign in front.
    if _MAPPINGS.match(argument):
        return f"++{argument}"
    # It refuses many paths and patterns, and takes 2024_01_15 for a number, unless they are quoted again.
    if match := _FREE_TEXT.fullmatch(argument):
        with suppress(OverrideParseException):
            (override,) = OverridesParser.create().parse_overrides([argument])
            if override.is_sweep_override() or isinstance(override.value(), str | QuotedString | None):
                return argument
        return f"{match[1]}={QuotedString(match[3], Quote.single).with_quotes()}"
    return argument


def _reword(error: Exception) -> str:
    message = str(error).split("Config search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", message):
        return f"There is no option {unknown[1]}. `--cfg job` lists the options."
    if unknown := re.match(r"Could not override '([^']*)'", message):
        return message if "Did you mean" in message else f"There is no config group {unknown[1]}. See --help."
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read '{error.override}'. Write option=value, and put a value with signs in quotes: \"a='b(c)'\"."
        )
    if "Ambiguous value" in message:
        return f"{message.splitlines()[0]}. To sweep these values, add -m."
    return message if error.__cause__ is None else f"{message}\n{str(error.__cause__).splitlines()[0]}"
