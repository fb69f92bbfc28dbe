"""What the subcommands do. Each imports what it needs."""

import os
import subprocess
import sys
from argparse import Namespace
from typing import Any

from urine_lab.core.errors import UserError, counted, some


def report(options: Namespace) -> None:
    from urine_lab.reports.build import Report

    rebuilt = Report.of(options.study)
    rebuilt.write()
    rebuilt.print()


def audit(options: Namespace) -> None:
    from urine_lab.audit.findings import audit, default_folder
    from urine_lab.core.options import named_as_flags
    from urine_lab.core.terminal import print_table, say
    from urine_lab.data.source import Source
    from urine_lab.reports.html import readable

    out = options.out or default_folder(options.data)
    # Files that a pattern misses are audited as one group, which is the safe guess.
    given = _data_options(options) | {"unmatched_group": options.unmatched_group or "(unmatched)"}
    with named_as_flags():
        source = Source.custom(root=str(options.data), **given)
    result = audit(source, out)
    if options.json:
        print(result.as_json())
        return
    say("\n".join(result.inputs))
    say(result.headline, "bold")
    print_table(readable(result.classes, digits=2), ["class"])
    for note in result.problems:
        say(f"{note.kind.capitalize()}: {note.after_its_kind}", "yellow")
    if not any(note.kind == "shortcut" for note in result.problems):
        say(result.background_sentence)
    say(" ".join(filter(None, [result.missing_sentence, result.doubtful_sentence, f"Report: {out / 'report.html'}"])))


def predict(options: Namespace) -> None:
    from urine_lab.execution.processes import heavy_imports

    with heavy_imports():
        from urine_lab.core.terminal import print_table, say
        from urine_lab.inference import predict
        from urine_lab.reports.html import readable

        model = _model(options)
    given = _input_options(options) | _picked(options, "pixel_size", "resize", "field_number", "grades", "min_score")
    given |= _picked(options, "choose")
    formats = _picked(options, "voc", "coco", "yolo", "label_studio")
    given |= formats | {"labels": _mapping(options.labels)}
    result = predict.predict(model, options.images, options.out, **given)
    say("\n".join(result.inputs))
    counts = readable(result.specimens.drop(columns=["patient", "in_training"], errors="ignore"), digits=2)
    print_table(counts, ["specimen", "label", "grade"], most_rows=40 if options.out else None)
    for caution in result.cautions:
        say(caution, "yellow")
    say(f"{counted(result.particles, 'particle')} in {counted(result.photos, 'image')}, {result.flagged} flagged.")
    if result.to_label is not None:
        say("The photos that are most worth labelling:")
        print_table(result.to_label.astype(str), ["image", "specimen"], most_rows=40 if options.out else None)
    if prelabels := [str(options.out / name) for name, wanted in formats.items() if wanted]:
        say(f"Pre-labels: {', '.join(prelabels)}")
    _say_report(options)
    if result.unreadable:
        listed = some(f"{name} ({cause})" for name, cause in sorted(result.unreadable.items()))
        out = " with another --out" if prelabels else ""
        raise UserError(
            f"Could not read {listed}. The results cover the other images; replace these and run again{out}."
        )


def evaluate(options: Namespace) -> None:
    from urine_lab.core.terminal import print_table, say
    from urine_lab.inference import evaluate
    from urine_lab.reports.html import readable

    given = _picked(options, "pixel_size", "resize", "other_patients") | _data_options(options)
    result = evaluate.evaluate(_model(options), options.data, options.out, **given)
    say("\n".join(result.inputs))
    for note in (*result.cautions, *result.notes):
        say(note, "yellow")
    print_table(readable(result.metrics.iloc[:, :9]), ["site"])
    print_table(readable(result.per_class.iloc[:, :7]), ["class"])
    _say_report(options)


def calibrate(options: Namespace) -> None:
    from urine_lab.core.terminal import print_table, say
    from urine_lab.inference.calibrate import calibrate
    from urine_lab.reports.html import readable

    given = _picked(options, "pixel_size", "resize", "other_patients", "trust_code") | _data_options(options)
    result = calibrate(options.model, options.data, options.out, **given)
    say("\n".join(result.inputs))
    for caution in result.cautions:
        say(caution, "yellow")
    print_table(readable(result.thresholds, digits=2), ["class"])
    say(
        "The figures in the 'after' columns are optimistic, since the thresholds were fitted on these photos. Check "
        "them with `urine-lab evaluate` on other photos."
    )
    print(f"Wrote {options.out}")


def validate(options: Namespace) -> None:
    from urine_lab.core.terminal import say
    from urine_lab.inference.validate import validate

    given = _picked(options, "grades", "other_patients")
    given |= {"labels": _mapping(options.labels), "columns": _mapping(options.columns)}
    result = validate(options.predicted, options.manual, options.out, **given)
    say("\n".join(result.inputs))
    for caution in result.cautions:
        say(caution, "yellow")
    say("\n".join(result.findings))
    _say_report(options)


def export(options: Namespace) -> None:
    from urine_lab.inference.export import export

    export(options.model, options.out, trust_code=options.trust_code)
    print(f"Wrote {options.out}, which `predict` and `evaluate` take.")


def _model(options: Namespace) -> Any:
    from urine_lab.inference.model import Model

    return Model(options.model, options.classifier, options.relabel, **_picked(options, "trust_code", "accelerator"))


def _say_report(options: Namespace) -> None:
    print(
        f"Report: {options.out / 'report.html'}"
        if options.out
        else "Nothing was written. --out DIR gives tables and a page."
    )


def _picked(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _mapping(pairs: list[tuple[str, str]]) -> dict[str, str | None]:
    return {theirs: ours or None for theirs, ours in pairs}


def _input_options(options: Namespace) -> dict[str, Any]:
    given = _picked(options, "group_pattern", "bit_depth") | {"metadata": options.metadata and str(options.metadata)}
    return given | {"columns": _mapping(options.columns)}


def _data_options(options: Namespace) -> dict[str, Any]:
    given = _picked(options, "format", "unmatched_group", "independent", "group_folder", "background_photos")
    given |= {"labels": _mapping(options.labels), "points": dict(options.points), "negatives": options.negatives}
    return given | _input_options(options)


def ui(options: Namespace) -> None:
    from urine_lab.tracking.store import follow_a_move, links_in, store_folder, store_uri

    store = store_folder(options.workdir)
    if not (store / "mlflow.db").exists():
        raise UserError(f"{store} holds no study yet. Run one first, or give --workdir.")
    follow_a_move(options.workdir)
    for title, pages in links_in(options.workdir, options.port).items():
        print(title, *(f"  {name}: {link}" for name, link in pages.items()), sep="\n")
    print("Starting MLflow. Open a study by its links above. Ctrl-C stops it.", flush=True)
    # Without background jobs it starts in half the time and a fifth of the memory; no catalog is fetched.
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    server = ["server", "--backend-store-uri", store_uri(options.workdir), "--no-serve-artifacts"]
    server += ["--default-artifact-root", str(store / "artifacts"), "--workers", "1"]
    server += ["--host", "127.0.0.1", "--port", str(options.port)]
    command = [sys.executable, "-m", "mlflow", *server]
    if os.name == "nt":  # where `execve` would return to the prompt, and Ctrl-C no longer reach the server
        sys.exit(subprocess.call(command, env=os.environ | lean))
    os.execve(sys.executable, command, os.environ | lean)
