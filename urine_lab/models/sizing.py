"""Settings given as `auto`, which follow from the crops' native size."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from urine_lab.core.settings import Settings

AUTO = "auto"
# In one pass through the data: 3,000 crops at 224 px. A larger set gets a smaller input.
MOST_PIXELS = 3000 * 224**2


class Sized(Settings):
    # For each usual side from which they apply, the input size and the depth that goes with it
    BY_SIDE: ClassVar[dict[int, dict[str, Any]]] = {0: {}}
    from_data: tuple[str, ...] = Field(default=(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _start_with_the_smallest(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        smallest = {name: value for name, value in cls.BY_SIDE[0].items() if values.get(name) == AUTO}
        # With a size that is given, the depth does not vary either.
        return values | smallest | {"from_data": tuple(smallest) if "size" in smallest else ()}

    def sized_for(self, usual_side: float, crops: int) -> Self:
        if not self.from_data:
            return self
        affordable = [side for side, own in self.BY_SIDE.items() if crops * own["size"] ** 2 <= MOST_PIXELS]
        settings = self.BY_SIDE[max((side for side in affordable if side <= usual_side), default=0)]
        return self.model_copy(update={name: settings[name] for name in self.from_data})
