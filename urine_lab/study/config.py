"""One composed Hydra config, checked and typed."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, field_validator

from urine_lab.augment.policy import Policy
from urine_lab.core.errors import UserError, no_such_option
from urine_lab.core.parts import Part
from urine_lab.core.settings import Seconds, Settings
from urine_lab.data.source import Source
from urine_lab.data.splits import Scheme
from urine_lab.tasks.registry import AnyTask
from urine_lab.tasks.training import Training


class Augmentation(Policy):
    arms: Literal["exclude_one", "only_one", "screen"] | None

    def policies(self, name: str) -> dict[str, Policy]:
        """The arms that these settings stand for, the baseline first. A screen's are made by `Screen`."""
        if self.arms == "exclude_one":
            uses = {"all": self.use} | {f"without_{op}": tuple(o for o in self.use if o != op) for op in self.use}
        elif self.arms == "only_one":
            uses = {"none": (), **{f"only_{op}": (op,) for op in self.use}}
        else:
            uses = {name: self.use}
        shared = self.model_dump(exclude={"arms", "use"})
        return {arm: Policy(use=use, **shared) for arm, use in uses.items()}


class Splitting(Scheme):
    index: NonNegativeInt | None
    train_share: float = Field(1, gt=0, le=1)


class Tracking(Settings):
    uri: str | None


class Search(Settings):
    space: dict[str, str | None]
    n_trials: PositiveInt
    max_time: Seconds | None
    folds: int = Field(ge=2)
    objective: str | None = None
    short_run: float | None = Field(None, gt=0, lt=1)
    second_objective: Literal["ms_per_image"] | None
    sampler: dict[str, Any]
    pruner: dict[str, Any] | None
    seed: NonNegativeInt
    storage: str | None

    @field_validator("objective")
    @classmethod
    def _is_of_validation(cls, name: str | None) -> str | None:
        if name and not name.startswith("val_"):
            raise ValueError("name a val_ column of runs.csv, such as val_accuracy")
        if name == "val_loss":
            raise ValueError("a search maximises its objective, so it cannot be a loss; use val_brier_skill")
        return name

    @field_validator("sampler")
    @classmethod
    def _samples(cls, sampler: dict[str, Any]) -> dict[str, Any]:
        if str(sampler.get("_target_")).endswith(("GridSampler", "BruteForceSampler")):
            raise ValueError("to try every combination, leave search= out, which makes it a grid")
        return sampler


class Config(Settings):
    dataset: Source
    split: Splitting
    aug: Augmentation
    model: AnyTask
    trainer: Training
    callbacks: dict[str, Part | None] = Field(default_factory=dict)
    tracking: Tracking
    reuse: bool = True
    seed: NonNegativeInt
    study: str | None = Field(pattern=r"^[^\W_]([\w .+-]*\w)?$", max_length=100)
    workdir: Path
    sweep: dict[str, list[Any]] | None
    tuned_on: str | None
    search: Search | None = None

    @property
    def home(self) -> Path:
        return self.workdir.expanduser().absolute()


def parse_config(values: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise UserError(
            "\n".join(dict.fromkeys(_explain(problem, values) for problem in _telling(error.errors())[:5]))
        ) from error


def _telling(problems: list[Any]) -> list[Any]:
    """An option that takes a name or a `_target_` fails as both. Only the kind that was given is told."""

    def is_other_kind(problem: Any) -> bool:
        tag, is_mapping = str(problem["loc"][-1]), isinstance(problem["input"], dict)
        return (is_mapping and tag.startswith(("literal[", "str"))) or (not is_mapping and "_names_a_target" in tag)

    return [problem for problem in problems if not is_other_kind(problem)] or problems


def _explain(problem: Any, values: dict[str, Any]) -> str:
    # Pydantic's path also holds the tags of unions, which are no part of the option's name.
    path, level = [], values
    for part in problem["loc"]:
        if isinstance(level, dict) and (part in level or (problem["type"] == "missing" and part == problem["loc"][-1])):
            path.append(part)
            level = level.get(part, {})
    option = ".".join(path)
    if problem["type"] == "extra_forbidden" and option == "experiment":
        return "An experiment's file must have `# @package _global_` as its very first line, above any other comment."
    if problem["type"] == "extra_forbidden":
        return no_such_option(option)
    if option == "trainer" and problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
        return f"{message[0].upper()}{message[1:]}." if message.startswith("there") else f"{message}."
    if option == "study":
        return (
            f"study={problem['input']}: use up to 100 letters, digits, spaces and . _ + -, starting and ending with a "
            "letter or digit."
        )
    if problem["type"] == "tuple_type" and isinstance(problem["input"], str | int | float):
        return f"{option} takes a list. Write '{option}=[{problem['input']}]'."
    shown = "" if isinstance(problem["input"], dict) else f"={problem['input']}"
    return f"{option}{shown}: {problem['msg'].removeprefix('Value error, ')}."
