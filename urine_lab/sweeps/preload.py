"""What the process that workers are forked from imports."""

from urine_lab.sweeps.processes import heavy_imports

with heavy_imports():
    import timm  # noqa: F401

    import urine_lab.sweeps.local
    import urine_lab.tasks.classifier_module
    import urine_lab.tasks.detector_module
    import urine_lab.tasks.hybrid_module  # noqa: F401
