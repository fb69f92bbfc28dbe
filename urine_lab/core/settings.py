"""The base of all typed settings. Their values live in conf/."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveFloat

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Settings(BaseModel):
    # Unknown keys are refused, so that `+trainer.stpes=5` cannot pass for a setting.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if parts := re.fullmatch(r"(?:(\d+\.?\d*)h)?(?:(\d+\.?\d*)m)?(?:(\d+\.?\d*)s)?", value):
        return sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (3600, 60, 1), strict=True))
    if re.fullmatch(r"\d+(:\d\d){2,3}", value):  # Lightning's form, with or without days
        return sum(int(part) * unit for part, unit in zip(value.split(":")[::-1], (1, 60, 3600, 86400), strict=False))
    raise ValueError("write a time as seconds, or like 90s, 20m, 1h30m or 01:30:00")


Seconds = Annotated[PositiveFloat, BeforeValidator(_seconds)]
