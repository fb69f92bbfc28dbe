"""What the process that workers are forked from imports."""

from urine_lab.execution.processes import heavy_imports

with heavy_imports():
    import timm  # noqa: F401

    import urine_lab.execution.local
    import urine_lab.execution.worker_loop
    import urine_lab.tasks.classifier.module
    import urine_lab.tasks.detector.module
    import urine_lab.tasks.hybrid.module
    import urine_lab.tasks.registry
    import urine_lab.tasks.trainer  # noqa: F401
