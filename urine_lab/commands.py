"""What the subcommands do. Each imports what it needs."""

import os
import re
import sys
from argparse import Namespace
from typing import Any

from urine_lab.errors import UserError, counted, some


def report(options: Namespace) -> None:
    from urine_lab.reports.build import Report

    rebuilt = Report.of(options.study)
    rebuilt.write()
    rebuilt.print()


def predict(options: Namespace) -> None:
    from urine_lab.sweeps.processes import heavy_imports

    with heavy_imports():
        from urine_lab.inference import predict
        from urine_lab.reports.html import readable
        from urine_lab.terminal import print_table, say

        model = _model(options)
    given = _picked(options, "metadata", "group_pattern", "pixel_size", "field_number", "grades", "voc")
    result = predict.predict(model, options.images, options.out, **given)
    print_table(readable(result.specimens, digits=2), ["specimen", "label", "grade"], most_rows=40)
    for caution in result.cautions:
        say(caution, "yellow")
    say(f"{counted(result.particles, 'particle')} in {counted(result.photos, 'image')}, {result.flagged} flagged.")
    say(f"Report: {options.out / 'report.html'}")
    if result.unreadable:
        listed = some(f"{name} ({cause})" for name, cause in sorted(result.unreadable.items()))
        raise UserError(f"Could not read {listed}. The results cover the other images; replace these and run again.")


def evaluate(options: Namespace) -> None:
    from urine_lab.inference import evaluate
    from urine_lab.reports.html import readable
    from urine_lab.terminal import print_table, say

    model = _model(options)
    given = _picked(options, "metadata", "group_pattern", "independent", "pixel_size", "other_patients")
    given |= {"labels": {old: new or None for old, new in options.labels}, "points": dict(options.points)}
    try:
        result = evaluate.evaluate(model, options.data, options.out, **given)
    except UserError as error:
        raise UserError(_in_flags(str(error))) from error
    for note in (*result.cautions, *result.notes):
        say(note, "yellow")
    print_table(readable(result.metrics.iloc[:, :9]), ["site"])
    print_table(readable(result.per_class.iloc[:, :7]), ["class"])
    say(f"Report: {options.out / 'report.html'}")


def _model(options: Namespace) -> Any:
    from urine_lab.inference.model import Model

    return Model(options.model, options.classifier, options.relabel)


def _picked(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _in_flags(message: str) -> str:
    """The readers speak of a study's options."""
    message = re.sub(
        r"dataset\.root=?", "PATH ", message.replace("dataset.independent=true", "--independent" + " " * 11)
    )
    flags = re.sub(
        r"dataset\.(metadata|group_pattern|labels|points)[= ]", lambda m: f"--{m[1].replace('_', '-')} ", message
    )
    return re.sub(r'"(--group-pattern \S+)"', r"\1", flags).replace("PATH  ", "PATH ")


def ui(options: Namespace) -> None:
    from urine_lab.tracking import store_folder, store_uri

    store = store_folder(options.workdir)
    if not (store / "mlflow.db").exists():
        raise UserError(f"{store} holds no study yet. Run one first, or give --workdir.")
    print(f"Opening MLflow at http://127.0.0.1:{options.port}/#/experiments?workflowType=machine_learning")
    print("Before grouping by arm, raise 'Runs per request' to load every run. Ctrl-C stops it.", flush=True)
    # Without background jobs it starts in half the time and a fifth of the memory; no catalog is fetched.
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    server = ["server", "--backend-store-uri", store_uri(options.workdir), "--no-serve-artifacts"]
    server += ["--default-artifact-root", str(store / "artifacts"), "--workers", "1"]
    server += ["--host", "127.0.0.1", "--port", str(options.port)]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *server], os.environ | lean)
