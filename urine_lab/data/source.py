"""The settings that describe a data set."""

import re
from typing import Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, field_validator, model_validator

from urine_lab.core.errors import UserError
from urine_lab.core.options import option
from urine_lab.core.parts import Part
from urine_lab.core.settings import CONF, Settings
from urine_lab.data.columns import checked_roles


class Source(Settings):
    name: str
    root: str | None
    format: str | Part
    columns: dict[str, str | None] | None = None
    background_photos: bool = True
    bit_depth: int | None = Field(None, ge=8, le=32)
    obtain: str | None
    download_url: str | None
    caveat: str | None

    metadata: str | None
    group_pattern: str | None
    unmatched_group: str | None
    independent: bool
    group_folder: PositiveInt | None = None
    same_group: tuple[tuple[str, ...], ...]
    group_level: str | None

    labels: dict[str, str | None] | None
    points: dict[str, str] | None
    hierarchy: dict[str, tuple[str, ...]] | None
    train_on: Literal["fine", "coarse"]
    score_on: Literal["fine", "coarse"] | None

    margin: NonNegativeFloat
    metric: Literal["accuracy", "balanced_accuracy"]
    prevalence: dict[str, NonNegativeFloat] | str | None

    @classmethod
    def custom(cls, **settings: Any) -> Self:
        """What `dataset=custom` with these settings gives."""
        try:
            return cls.model_validate(yaml.safe_load((CONF / "dataset/custom.yaml").read_text()) | settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(
                f"{option(str(problem['loc'][0]))} is wrong: {problem['msg'].removeprefix('Value error, ')}."
            ) from error

    @property
    def synthetic(self) -> bool:
        return self.name == "synthetic"

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, str | None] | None) -> dict[str, str | None] | None:
        return checked_roles(columns)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.synthetic and self.root:
            raise ValueError("dataset.root needs dataset=custom, or the name of a preset, with it")
        if "coarse" in (self.train_on, self.score_on) and not self.hierarchy:
            raise ValueError("coarse labels need dataset.hierarchy, such as '{crystal:[oxalate,urate]}'")
        if (self.train_on, self.score_on) == ("coarse", "fine"):
            raise ValueError("a model trained on coarse labels cannot be scored on fine ones")
        return self
