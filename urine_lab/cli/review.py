"""`urine-lab review`. Nothing heavy is imported until it runs."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from urine_lab.cli.arguments import add_grades_option, add_model_options, positive


def add_to(subcommands: Any) -> None:
    review = subcommands.add_parser(
        "review", help="check counts, correct boxes and retrain, in the browser", conflict_handler="resolve"
    )
    review.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder, in which each folder is a specimen")
    review.add_argument("--model", type=Path, help="a detector's study or bundle; without it, you start from nothing")
    add_model_options(review)
    review.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder that keeps your work")
    review.add_argument("--independent", action="store_true", help="each photo is from a different specimen")
    review.add_argument(
        "--field-number",
        type=positive,
        metavar="MM",
        help="the eyepiece's field number in mm, to give counts per high-power field (HPF)",
    )
    add_grades_option(review)
    review.add_argument(
        "--train-with",
        nargs="+",
        action="extend",
        default=[],
        metavar="OPTION=VALUE",
        help="settings of `urine-lab run` to use in every retraining, such as trainer.steps=900",
    )
    review.add_argument("--port", type=_port, default=0, metavar="N", help="default: any that is free")
    review.set_defaults(action=_review)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"'{text}' is no port: give a number up to 65535")
    return int(text)


def _review(arguments: argparse.Namespace) -> None:
    from urine_lab.review.options import Options
    from urine_lab.review.start import review

    given = {field.name: getattr(arguments, field.name) for field in fields(Options)}
    given["columns"] = {theirs: ours or None for theirs, ours in arguments.columns}
    review(Options(**given))
