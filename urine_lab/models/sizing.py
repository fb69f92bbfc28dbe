"""Settings given as `auto`, which follow from the crops' native size."""

import math
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from urine_lab.core.settings import Settings

AUTO = "auto"
# In one pass through the data: 3,000 crops at 224 px. A larger set gets a smaller input.
MOST_PIXELS = 3000 * 224**2


class Sized(Settings):
    # For each usual side from which they apply, the input size and the depth that goes with it
    BY_SIDE: ClassVar[dict[int, dict[str, Any]]] = {0: {}}
    size: int = Field(ge=16, le=1024)
    from_data: tuple[str, ...] = Field(default=(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _start_with_the_smallest(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        smallest = {name: value for name, value in cls.BY_SIDE[0].items() if values.get(name) == AUTO}
        return values | smallest | {"from_data": tuple(smallest)}

    def sized_for(self, usual_side: float, crops: int) -> Self:
        """With a size that is given, the depth follows from that."""
        side, size = (usual_side, math.sqrt(MOST_PIXELS / crops)) if "size" in self.from_data else (math.inf, self.size)
        fitting = [own for least, own in self.BY_SIDE.items() if least <= side and own.get("size", 0) <= size]
        settings = fitting[-1] if fitting else self.BY_SIDE[0]
        return self.model_copy(update={name: settings[name] for name in self.from_data})
