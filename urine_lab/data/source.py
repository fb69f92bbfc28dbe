"""The settings that describe a data set."""

import re
from typing import Any, Literal, Self

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from urine_lab.core.errors import UserError, some
from urine_lab.core.options import option
from urine_lab.core.parts import Part
from urine_lab.core.settings import CONF, Settings
from urine_lab.data.columns import checked_roles

_WAYS_TO_GROUP = {"metadata": None, "group_pattern": None, "independent": False}
_OF_ONE_SET = (
    *("root", "format", "columns", "background_photos", "pixel_size", "site", "labels", "points", "negatives"),
    *(*_WAYS_TO_GROUP, "unmatched_group", "group_folder", "same_group"),
)


class Source(Settings):
    name: str
    root: str | tuple[str | dict[str, Any], ...] | None  # or several sets, each a folder or its own settings
    format: str | Part
    columns: dict[str, str | None] | None = None
    background_photos: bool = True
    bit_depth: int | None = Field(None, ge=8, le=32)
    pixel_size: PositiveFloat | None = None
    site: str | None = None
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
    ids_per_set: bool = False
    other_patients: bool = False

    labels: dict[str, str | None] | None
    points: dict[str, str] | None
    negatives: tuple[str, ...] = ()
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
            return cls.model_validate(yaml.safe_load((CONF / "dataset/custom.yaml").read_text("utf-8")) | settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(
                f"{option(str(problem['loc'][0]))} is wrong: {problem['msg'].removeprefix('Value error, ')}."
            ) from error

    def sets(self) -> list["Source"]:
        """One for each folder of `root`. A set's own settings replace the shared ones, and add to their labels."""
        if not isinstance(self.root, tuple):
            return [self]
        sources = []
        for entry in self.root:
            own: dict[str, Any] = {"root": entry} if isinstance(entry, str) else dict(entry)
            if not isinstance(own.get("root"), str):
                raise ValueError("each set needs its folder as text, as in [lab_a,{root:lab_b,format:voc}]")
            if unknown := sorted(own.keys() - _OF_ONE_SET):
                raise ValueError(
                    f"the set {own['root']} cannot have its own {unknown[0]}, only {some(_OF_ONE_SET, 20)}"
                )
            for name in ("labels", "points"):
                if isinstance(own.get(name), dict):
                    own[name] = (getattr(self, name) or {}) | own[name]
            if isinstance(own.get("negatives"), list | tuple):
                own["negatives"] = (*self.negatives, *own["negatives"])
            try:
                sources.append(
                    self.model_validate(dict(self) | (_WAYS_TO_GROUP if own.keys() & _WAYS_TO_GROUP else {}) | own)
                )
            except ValidationError as error:
                problem = error.errors()[0]
                raise ValueError(
                    f"the {problem['loc'][0]} of the set {own['root']} is wrong: {problem['msg']}"
                ) from error
        return sources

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
            raise ValueError(
                "dataset.root does not apply to synthetic data; add dataset=custom, or a preset such as dataset=umid"
            )
        if isinstance(self.root, tuple) and (self.name != "custom" or not self.sets()):
            raise ValueError("a list under dataset.root needs dataset=custom, and at least one folder")
        if "coarse" in (self.train_on, self.score_on) and not self.hierarchy:
            raise ValueError("coarse labels need dataset.hierarchy, such as '{crystal:[oxalate,urate]}'")
        if (self.train_on, self.score_on) == ("coarse", "fine"):
            raise ValueError("a model trained on coarse labels cannot be scored on fine ones")
        return self
