"""The options that several subcommands share."""

import argparse
import math
from contextlib import suppress
from pathlib import Path
from typing import Any


def add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the results; without it, they are only printed"
    )


def add_grades_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grades",
        type=Path,
        metavar="FILE",
        help="a sheet of the count at which each grade begins, with the columns 'class', 'grade', and 'per field' or "
        "'per HPF'",
    )


def add_other_patients_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--other-patients",
        action="store_true",
        help="confirm that the model was not trained on these patients, even if their ids occur in its training data",
    )


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        **PAIRS,
        help="say what a sheet's columns hold, as in Bild=file; Bild= alone ignores that column",
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_out_option(parser)
    add_trust_option(parser)
    parser.add_argument("--classifier", type=Path, metavar="STUDY", help="a classifier that renames a detector's boxes")
    parser.add_argument("--relabel", metavar="CLASS", help="rename only the boxes of this class")
    parser.add_argument(
        "--accelerator", choices=["auto", "cpu", "gpu"], default="cpu", help="auto takes a CUDA GPU where there is one"
    )
    add_photo_options(parser)


def add_photo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pixel-size",
        type=positive,
        metavar="µM",
        help="the pixel size in µm, for photos that have none in the metadata sheet",
    )
    parser.add_argument(
        "--resize",
        type=positive,
        metavar="FACTOR",
        help="resize the photos by this factor, instead of letting the detector estimate their scale",
    )
    add_input_options(parser)


def add_trust_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="allow a model with custom parts, such as your own network, to import and run their code",
    )


def add_label_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--independent", action="store_true", help="each photo is from a different specimen")
    parser.add_argument(
        "--unmatched-group",
        metavar="NAME",
        help="put all files that --group-pattern does not match into one group with this name",
    )
    parser.add_argument(
        "--group-folder",
        type=int,
        metavar="N",
        help="which level of folders inside each class folder names the patient, counted from 1",
    )
    parser.add_argument(
        "--format", default="auto", help="the layout of the labels, such as voc or my_parts.read (default: auto)"
    )
    parser.add_argument(
        "--no-background-photos",
        dest="background_photos",
        action="store_false",
        help="photos that a data.yaml lists without a label file are left out, instead of being empty",
    )
    parser.add_argument(
        "--labels",
        **PAIRS,
        help="rename labels, as in pus=leukocyte; pus= alone ignores the objects with that label",
    )
    parser.add_argument(
        "--points",
        **PAIRS,
        help="labels that mark a particle with a point instead of a box, each with its class, as in dot_rbc=rbc",
    )
    parser.add_argument(
        "--negatives",
        nargs="+",
        action="extend",
        default=[],
        metavar="LABEL",
        help="labels of objects that belong to no class, such as dust; a detection on one counts as false",
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    grouping = parser.add_mutually_exclusive_group()
    grouping.add_argument("--metadata", type=Path, metavar="FILE", help="a sheet of file and patient or specimen")
    grouping.add_argument("--group-pattern", metavar="RE", help="picks the specimen from a file's name")
    add_columns_option(parser)
    parser.add_argument(
        "--bit-depth",
        type=int,
        choices=range(8, 33),
        metavar="BITS",
        help="the camera's bit depth, if it is over 8",
    )


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text.replace(",", "."))) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")


def _pair(text: str) -> tuple[str, str]:
    theirs, sign, ours = text.rpartition("=")
    if not (theirs and sign):
        raise argparse.ArgumentTypeError(f"write '{text}' as THEIRS=OURS")
    return theirs, ours


PAIRS: dict[str, Any] = {"type": _pair, "nargs": "+", "action": "extend", "default": [], "metavar": "THEIRS=OURS"}
