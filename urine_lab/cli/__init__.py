"""The `urine-lab` command. Nothing heavy is imported here, so that --help is instant."""

import argparse
import atexit
import gc
import io
import json
import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from urine_lab.cli import commands
from urine_lab.core.errors import UserError, printable, without_passwords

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
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    subcommands.add_parser("run", help="train one run, or a study with -m (see `urine-lab run --help`)")

    report = subcommands.add_parser("report", help="rebuild a study's report, finished or not")
    report.add_argument("study", type=Path, help="a study's folder, such as outputs/try")
    report.set_defaults(action=commands.report)

    audit = subcommands.add_parser("audit", help="check labelled data for faults, leaks and shortcuts")
    audit.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled data, in any layout")
    audit.add_argument("--json", action="store_true", help="print the findings as JSON")
    audit.add_argument("--out", type=Path, metavar="DIR", help="for the page and tables (default: audits/<name>)")
    _add_input_options(audit)
    _add_label_options(audit)
    audit.set_defaults(action=commands.audit)

    model = "a study's folder, such as outputs/try, or a bundle"
    predict = subcommands.add_parser("predict", help="find and count the particles in new photos, or name crops")
    predict.add_argument("model", type=Path, help=model)
    predict.add_argument("images", type=Path, nargs="+", help="files or folders; each folder is a specimen")
    _add_model_options(predict)
    predict.add_argument("--field-number", type=_positive, metavar="MM", help="the eyepiece's, for counts per HPF")
    _add_grades_option(predict)
    predict.add_argument("--choose", type=int, metavar="N", help="list the N photos that are most worth labelling")
    prelabels = predict.add_argument_group("pre-labels, to correct in a labelling tool")
    prelabels.add_argument("--voc", action="store_true", help="write Pascal VOC files, as for LabelImg")
    prelabels.add_argument("--coco", action="store_true", help="write a COCO file, as for CVAT")
    prelabels.add_argument("--yolo", action="store_true", help="write YOLO text files")
    prelabels.add_argument("--label-studio", action="store_true", help="write tasks for Label Studio")
    renaming: dict[str, Any] = _PAIRS | {"metavar": "CLASS=NAME"}
    prelabels.add_argument("--labels", **renaming, help="rename the model's classes; nothing after = drops one")
    prelabels.add_argument("--min-score", type=float, metavar="SCORE", help="in place of the model's thresholds")
    predict.set_defaults(action=commands.predict)

    validate = subcommands.add_parser("validate", help="compare predicted counts with manual microscopy")
    validate.add_argument("predicted", type=Path, metavar="PREDICTED", help="the --out of predict")
    validate.add_argument(
        "--manual", type=Path, required=True, metavar="FILE", help="a sheet of specimen, class and per field or per HPF"
    )
    _add_out_option(validate)
    _add_grades_option(validate)
    validate.add_argument(
        "--labels", **_PAIRS, help="name the sheet's classes as the model does; nothing after = drops one"
    )
    _add_columns_option(validate)
    _add_other_patients_option(validate)
    validate.set_defaults(action=commands.validate)

    evaluate = subcommands.add_parser("evaluate", help="score a model on other labelled data, with everything frozen")
    evaluate.add_argument("model", type=Path, help=model)
    evaluate.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled data, in any layout")
    _add_model_options(evaluate)
    _add_label_options(evaluate)
    _add_other_patients_option(evaluate)
    evaluate.set_defaults(action=commands.evaluate)

    calibrate = subcommands.add_parser("calibrate", help="refit a detector's thresholds on a few labelled photos")
    calibrate.add_argument("model", type=Path, help=model)
    calibrate.add_argument("data", type=Path, metavar="PATH", help="a folder of labelled photos, in any layout")
    calibrate.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the model")
    _add_trust_option(calibrate)
    _add_photo_options(calibrate)
    _add_label_options(calibrate)
    _add_other_patients_option(calibrate)
    calibrate.set_defaults(action=commands.calibrate)

    export = subcommands.add_parser("export", help="write a model as an ONNX bundle, which starts quickly")
    export.add_argument("model", type=Path, help="a study's folder, such as outputs/try")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the bundle")
    _add_trust_option(export)
    export.set_defaults(action=commands.export)

    ui = subcommands.add_parser("ui", help="browse the studies in MLflow, on this machine only")
    ui.add_argument("--workdir", type=Path, default=Path(), help="the folder with mlruns/ (default: this one)")
    ui.add_argument("--port", type=int, default=5000)
    ui.set_defaults(action=commands.ui)
    return parser


def _add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the results; without it, they are only printed"
    )


def _add_grades_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--grades", type=Path, metavar="FILE", help="a sheet of class, grade and per field or per HPF")


def _add_other_patients_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--other-patients", action="store_true", help="the model was not trained on these patients")


def _add_columns_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--columns", **_PAIRS, help="say what a sheet's columns are; nothing after = ignores one")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    _add_out_option(parser)
    _add_trust_option(parser)
    parser.add_argument("--classifier", type=Path, metavar="STUDY", help="a classifier that renames a detector's boxes")
    parser.add_argument("--relabel", metavar="CLASS", help="rename only the boxes of this class")
    parser.add_argument(
        "--accelerator", choices=["auto", "cpu", "gpu"], default="cpu", help="auto takes a CUDA GPU where there is one"
    )
    _add_photo_options(parser)


def _add_photo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pixel-size", type=_positive, metavar="µM", help="of photos for which no sheet gives one")
    parser.add_argument(
        "--resize", type=_positive, metavar="FACTOR", help="in place of a detector's estimate of the scale"
    )
    _add_input_options(parser)


def _add_trust_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="import the code that a model with own parts names")


def _add_label_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--independent", action="store_true", help="each photo is from a different specimen")
    parser.add_argument("--unmatched-group", metavar="NAME", help="one group for the files that the pattern misses")
    parser.add_argument("--group-folder", type=int, metavar="N", help="the level below the class that names patients")
    parser.add_argument(
        "--format", default="auto", help="the layout of the labels, such as voc or my_parts.read (default: auto)"
    )
    parser.add_argument(
        "--no-background-photos",
        dest="background_photos",
        action="store_false",
        help="photos that a data.yaml lists without a label file are left out, instead of being empty",
    )
    parser.add_argument("--labels", **_PAIRS, help="rename labels; nothing after = ignores the objects")
    parser.add_argument("--points", **_PAIRS, help="labels that mark a place but no extent")
    parser.add_argument(
        "--negatives", nargs="+", action="extend", default=[], metavar="LABEL", help="labels of none of the classes"
    )


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    grouping = parser.add_mutually_exclusive_group()
    grouping.add_argument("--metadata", type=Path, metavar="FILE", help="a sheet of file and patient or specimen")
    grouping.add_argument("--group-pattern", metavar="RE", help="picks the specimen from a file's name")
    _add_columns_option(parser)
    parser.add_argument("--bit-depth", type=int, choices=range(8, 33), metavar="BITS", help="the camera's, if over 8")


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text.replace(",", "."))) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")


def _pair(text: str) -> tuple[str, str]:
    theirs, sign, ours = text.rpartition("=")
    if not (theirs and sign):
        raise argparse.ArgumentTypeError(f"write '{text}' as THEIRS=OURS")
    return theirs, ours


_PAIRS: dict[str, Any] = {"type": _pair, "nargs": "+", "action": "extend", "default": [], "metavar": "THEIRS=OURS"}
