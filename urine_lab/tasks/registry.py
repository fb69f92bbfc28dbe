"""The kinds of model, told apart by the `task` in their settings."""

from typing import Annotated

from pydantic import Field

from urine_lab.tasks.classifier import Classifier
from urine_lab.tasks.detector import Detector
from urine_lab.tasks.hybrid import Hybrid

AnyTask = Annotated[Classifier | Detector | Hybrid, Field(discriminator="task")]
