"""The kinds of model, told apart by the `task` in their settings."""

from urine_lab.tasks.classifier import Classifier

AnyTask = Classifier
