"""The Hydra application behind `python run.py` and `urine-lab run`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from urine_lab.errors import UserError
from urine_lab.sweeps.processes import heavy_imports, preloading

if TYPE_CHECKING:
    from urine_lab.sweeps.grid import Compose, Variant

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_MAPPINGS = re.compile(r"dataset\.(labels|points|hierarchy|prevalence)[.=]")
_FREE_TEXT = re.compile(r"(study|workdir|tracking\.uri|dataset\.(root|metadata|group_pattern)|.*\.weights)=(.*)", re.S)


def run(arguments: Sequence[str]) -> None:
    sys.argv[1:] = map(_as_meant, arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come here, to be reworded
    try:
        hydra.main(str(CONF), "config", version_base="1.3")(_run_once)()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reword(error)) from error


def run_sweep(arguments: Sequence[str], compose: "Compose") -> None:
    _carry_out(lambda grid: grid.expand(arguments, compose), ["-m", *arguments])


def _run_once(config: DictConfig) -> None:
    job: Any = HydraConfig.get()
    _carry_out(lambda grid: [grid.single_run(config, job)], list(job.overrides.task))


def _carry_out(find_variants: "Callable[[ModuleType], list[Variant]]", arguments: list[str]) -> None:
    with preloading():
        with heavy_imports():
            from urine_lab.sweeps import grid, plan, study

        command = shlex.join(["python", "run.py", *arguments])
        study.run_study(plan.make_plan(find_variants(grid), command, sweep="-m" in arguments))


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
