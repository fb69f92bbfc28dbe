"""The kinds of model: ours, told apart by the `task` in their settings, or a user's, named by `_target_`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from urine_lab.core.parts import TARGET, is_part, locate
from urine_lab.tasks.auto.settings import Auto
from urine_lab.tasks.base import Task
from urine_lab.tasks.classifier.settings import Classifier
from urine_lab.tasks.detector.settings import Detector
from urine_lab.tasks.hybrid.settings import Hybrid

_OURS: dict[str, type[Task]] = {"auto": Auto, "classifier": Classifier, "detector": Detector, "hybrid": Hybrid}


def task_from(settings: Any) -> Task:
    if isinstance(settings, Task):
        return settings
    if is_part(settings):
        kind = locate(settings[TARGET])
        if not (isinstance(kind, type) and issubclass(kind, Task)):
            raise ValueError(f"{settings[TARGET]} is no subclass of Task; for a network, set model.network instead")
        if missing := sorted(kind.__abstractmethods__):
            raise ValueError(f"{settings[TARGET]} lacks the methods {', '.join(missing)}")
        return kind.model_validate(settings)
    if not isinstance(settings, dict) or settings.get("task") not in _OURS:
        raise ValueError(f"its task must be {', '.join(_OURS)}, or its _target_ a subclass of Task")
    return _OURS[settings["task"]].model_validate(settings)


AnyTask = Annotated[SerializeAsAny[Task], BeforeValidator(task_from)]
