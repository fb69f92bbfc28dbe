"""The command line of a study, as Hydra is to read it."""

import re
import shlex
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from unittest.mock import patch

from hydra._internal.utils import get_args_parser
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Glob, Quote, QuotedString, ValueType
from hydra.errors import OverrideParseException

from urine_lab.core.errors import UserError, without_passwords
from urine_lab.core.terminal import run_command
from urine_lab.study.overrides import key_of, parse

# Hydra lets these gain keys only with a sign in front.
_OPEN_MAPPINGS = re.compile(
    r"(dataset\.(columns|labels|points|hierarchy|prevalence)|search\.(sampler|pruner))[.=]"
    r"|(dataset\.format|callbacks|model\.(network|loss|optimizer|scheduler|classifier))\."
    r"|(aug\.operations|model\.blocks|model\.classifiers)\.\w+=\{.*_target_"
    r"|trainer\.(?!(steps|epochs|max_time|micro_batch|precision|accelerator|workers|cuda_graphs)=)"
    r"|hydra\.job\.env_set\.|hydra\.launcher\.(host|port|runs_per_gpu)="
)
_OWN_ENTRY = re.compile(r"\+*((aug\.operations|model\.blocks|model\.classifiers)\.\w+\.)_target_=")
_FREE_TEXT = re.compile(
    r"(study|workdir|tracking\.uri|search\.storage|dataset\.(root|metadata|group_pattern)|.*\.weights)=(.*)", re.S
)
_FOLDERS = re.compile(r"(dataset\.root)=(\[(.+)\])", re.S)


def hydras_help_allowed() -> AbstractContextManager[object]:
    """Hydra 1.3 has a help text that is no string, which argparse refuses since Python 3.14."""
    return patch.object(ArgumentParser, "_check_help", lambda *_: None, create=True)


@dataclass(frozen=True)
class CommandLine:
    flags: list[str]
    overrides: list[str]
    typed: list[str]
    config_dir: str | None

    @classmethod
    def of(cls, arguments: Sequence[str]) -> "CommandLine":
        with hydras_help_allowed():
            parser = get_args_parser()
        parser.add_argument("--format", dest="overrides_format")
        given = parser.parse_intermixed_args(arguments)
        layout = [f"dataset.format={given.overrides_format}"] if given.overrides_format else []
        flags = [word for word in arguments if word not in given.overrides]
        flags = [
            word for before, word in zip(["", *flags], flags, strict=False) if "--format" not in (before, word[:8])
        ]
        own = tuple(match[1] for text in given.overrides if (match := _OWN_ENTRY.match(text)))
        overrides = [f"++{text}" if text.startswith(own) else _as_meant(text) for text in given.overrides]
        return cls(flags, [*overrides, *layout], list(arguments), given.config_dir)

    def for_hydra(self) -> list[str]:
        """Hydra checks every option of a sweep against the default model, so those of other models are held back."""
        swept = {key_of(text) for text in self.overrides if parse(text).is_sweep_override()}
        if not (swept & {"model", "experiment"} and {"-m", "--multirun"} & set(self.flags)):
            return [*self.flags, *self.overrides]
        return [*self.flags, *(text for text in self.overrides if not key_of(text).startswith("model."))]

    def shown(self) -> str:
        """As the report shows it, without the password of a server."""
        return shlex.join([*run_command().split(), *(without_passwords(word, word) for word in self.typed)])

    def of_hydra(self) -> list[str]:
        return [text for text in self.overrides if parse(text).is_hydra_override() and key_of(text) != "hydra.mode"]

    def of_the_study(self, loader: ConfigLoader) -> list[str]:
        return [self._without_glob(text, loader) for text in self.overrides if not parse(text).is_hydra_override()]

    def _without_glob(self, text: str, loader: ConfigLoader) -> str:
        if (override := parse(text)).value_type != ValueType.GLOB_CHOICE_SWEEP:
            return text
        # Hydra's own expansion overlooks hydra.searchpath.
        files = loader.get_group_options(override.key_or_group, config_name="config", overrides=self.of_hydra())
        if not (options := cast(Glob, override.value()).filter(files)):
            raise UserError(f"{text} fits no file of that config group. `--help` lists them.")
        return f"{override.get_key_element()}={','.join(options)}"


def _as_meant(argument: str) -> str:
    """Spare users two corners of Hydra's grammar."""
    if _OPEN_MAPPINGS.match(argument):
        return f"++{argument}"
    # It refuses many paths and patterns, and takes 2024_01_15 for a number, unless they are quoted again.
    if (match := _FOLDERS.fullmatch(argument)) and not Path(match[2]).is_dir():
        plain = not re.search(r"""[][{}'"]""", match[3])
        return f"{match[1]}=[{','.join(_quoted(own.strip()) for own in match[3].split(','))}]" if plain else argument
    if match := _FREE_TEXT.fullmatch(argument):
        with suppress(OverrideParseException):
            override = parse(argument)
            if override.is_sweep_override() or isinstance(override.value(), str | QuotedString | None):
                return argument
        return f"{match[1]}={_quoted(match[3])}"
    return argument


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
