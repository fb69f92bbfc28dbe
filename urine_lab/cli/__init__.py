"""The `urine-lab` command. Nothing heavy is imported here, so that --help is instant."""

import argparse
import atexit
import gc
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

from urine_lab.cli import commands, paper, review
from urine_lab.cli.arguments import (
    PAIRS,
    add_columns_option,
    add_grades_option,
    add_input_options,
    add_label_options,
    add_model_options,
    add_other_patients_option,
    add_out_option,
    add_photo_options,
    add_trust_option,
    positive,
)
from urine_lab.core.errors import UserError, printable, without_passwords
from urine_lab.core.version import __version__

# Names a file in which `urine_lab.run` learns how its command has ended
OUTCOME_VARIABLE = "URINE_LAB_OUTCOME"


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may have letters that the terminal lacks
    training = arguments[:1] == ["run"]
    atexit.register(_end_stderr)  # first, so that it runs after the libraries' handlers
    try:
        _refuse_names_that_are_not_utf8([os.getcwd(), *arguments])
        if training:
            from urine_lab.cli.app import run

            _note_outcome(folder=run(arguments[1:]))
        else:
            options = _parser().parse_args(arguments)
            options.action(options)
    except UserError as error:
        _fail(without_passwords(str(error), *arguments))
    except OSError as error:
        if error.errno is None:
            raise
        kept = "; finished runs are kept" if training else ""
        _fail(f"{error}. Put that right and give the same command again{kept}.")
    except KeyboardInterrupt:
        kept = " Finished runs are kept, and the same command goes on from here." if training else ""
        print(f"Stopped.{kept}", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # a last collection over the whole stack would delay the exit by a second


def _end_stderr() -> None:
    """Without a last garbage collection, Triton's bindings list their objects as leaks while Python shuts down."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _fail(message: str) -> None:
    _note_outcome(error=message)
    sys.exit(f"Error: {message}")


def _note_outcome(**outcome: object) -> None:
    if path := os.environ.get(OUTCOME_VARIABLE):
        Path(path).write_text(json.dumps(outcome, default=str))


def _refuse_names_that_are_not_utf8(names: list[str]) -> None:
    if bad := [printable(name) for name in names if printable(name) != name]:
        raise UserError(f"The name {bad[0]} is not UTF-8. Rename the file or folder.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("urine-lab", description="Experiments on urine-sediment micrographs.")
    parser.add_argument("--version", action="version", version=f"urine-lab {__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    subcommands.add_parser("run", help="train one run, or a study with -m (see `urine-lab run --help`)")

    report = subcommands.add_parser("report", help="rebuild a study's report, finished or not")
    report.add_argument("study", type=Path, help="a study's folder, such as outputs/try")
    report.set_defaults(action=commands.report)

    paper.add_to(subcommands)

    audit = subcommands.add_parser("audit", help="check labelled data for faults, leaks and shortcuts")
    audit.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled data, in any layout")
    audit.add_argument("--json", action="store_true", help="print the findings as JSON")
    audit.add_argument("--out", type=Path, metavar="DIR", help="for the page and tables (default: audits/<name>)")
    add_input_options(audit)
    add_label_options(audit)
    audit.set_defaults(action=commands.audit)

    model = "a study's folder, such as outputs/try, or a bundle"
    predict = subcommands.add_parser("predict", help="find and count the particles in new photos, or name crops")
    predict.add_argument("model", type=Path, help=model)
    predict.add_argument("images", type=Path, nargs="+", help="files or folders; each folder is a specimen")
    add_model_options(predict)
    predict.add_argument(
        "--field-number",
        type=positive,
        metavar="MM",
        help="the eyepiece's field number in mm, to give counts per high-power field (HPF)",
    )
    add_grades_option(predict)
    predict.add_argument("--choose", type=int, metavar="N", help="list the N photos that are most worth labelling")
    prelabels = predict.add_argument_group("pre-labels, to correct in a labelling tool")
    prelabels.add_argument("--voc", action="store_true", help="write Pascal VOC files, as for LabelImg")
    prelabels.add_argument("--coco", action="store_true", help="write a COCO file, as for CVAT")
    prelabels.add_argument("--yolo", action="store_true", help="write YOLO text files")
    prelabels.add_argument("--label-studio", action="store_true", help="write tasks for Label Studio")
    renaming: dict[str, Any] = PAIRS | {"metavar": "CLASS=NAME"}
    prelabels.add_argument(
        "--labels",
        **renaming,
        help="rename the model's classes in the pre-labels; CLASS= with no name leaves that class out",
    )
    prelabels.add_argument(
        "--min-score",
        type=float,
        metavar="SCORE",
        help="keep the boxes that score at least this, instead of using the model's thresholds",
    )
    predict.set_defaults(action=commands.predict)

    review.add_to(subcommands)

    validate = subcommands.add_parser("validate", help="compare predicted counts with manual microscopy")
    validate.add_argument("predicted", type=Path, metavar="PREDICTED", help="the --out of predict")
    validate.add_argument(
        "--manual",
        type=Path,
        required=True,
        metavar="FILE",
        help="a sheet of manual counts, with the columns 'specimen', 'class', and 'per field' or 'per HPF'",
    )
    add_out_option(validate)
    add_grades_option(validate)
    validate.add_argument(
        "--labels",
        **PAIRS,
        help="map the sheet's class names to the model's, as in pus=leukocyte; pus= alone leaves that class out",
    )
    add_columns_option(validate)
    add_other_patients_option(validate)
    validate.set_defaults(action=commands.validate)

    evaluate = subcommands.add_parser("evaluate", help="score a model on other labelled data, with everything frozen")
    evaluate.add_argument("model", type=Path, help=model)
    evaluate.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled data, in any layout")
    add_model_options(evaluate)
    add_label_options(evaluate)
    add_other_patients_option(evaluate)
    evaluate.set_defaults(action=commands.evaluate)

    calibrate = subcommands.add_parser("calibrate", help="refit a detector's thresholds on a few labelled photos")
    calibrate.add_argument("model", type=Path, help=model)
    calibrate.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled photos, in any layout")
    calibrate.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the model")
    add_trust_option(calibrate)
    add_photo_options(calibrate)
    add_label_options(calibrate)
    add_other_patients_option(calibrate)
    calibrate.set_defaults(action=commands.calibrate)

    export = subcommands.add_parser("export", help="write a model as an ONNX bundle, which starts quickly")
    export.add_argument("model", type=Path, help="a study's folder, such as outputs/try")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the bundle")
    add_trust_option(export)
    export.set_defaults(action=commands.export)

    ui = subcommands.add_parser("ui", help="browse the studies in MLflow, on this machine only")
    ui.add_argument("--workdir", type=Path, default=Path(), help="the folder with mlruns/ (default: this one)")
    ui.add_argument("--port", type=int, default=5000)
    ui.set_defaults(action=commands.ui)
    return parser
