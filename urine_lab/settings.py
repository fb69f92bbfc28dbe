"""The base of all typed settings. Their values live in conf/."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    # Unknown keys are refused, so that `+trainer.stpes=5` cannot pass for a setting.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
