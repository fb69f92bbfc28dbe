"""The public name of a trained model."""

from urine_lab.runs.bundle import Bundle

__all__ = ["Bundle"]
