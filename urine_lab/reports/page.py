"""The self-contained HTML report."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.data.crops import WINDOW, cut_window
from urine_lab.data.images import decode, pixel_digest
from urine_lab.records import Study, sheet_file
from urine_lab.reports.figures import Picture
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import readable, readable_arms

MISTAKES = 24
THUMBNAIL = 112


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def section(summary: Summary, tables: dict[str, pd.DataFrame], pictures: list[Picture]) -> dict[str, Any]:
    results = summary.results
    sheet = sheet_file(results.folder, results.number)
    by_class = tables["per_class"]
    by_class = by_class[by_class["arm"] == summary.winner.name].drop(columns="arm")
    return {
        "summary": summary,
        "arms": readable_arms(summary.table),
        "tables": {name: readable(tables[name]) for name in ("metrics", "classes", "grid") if name in tables},
        "per_class": readable(by_class),
        "figures": {p.name: (p.caption, _data_uri(p.svg.encode(), "svg+xml")) for p in pictures},
        "sheet": _data_uri(sheet.read_bytes(), "png") if sheet.exists() else None,
        "mistakes": _mistakes(summary),
    }


def _mistakes(summary: Summary) -> list[dict[str, Any]]:
    results = summary.results
    positions, probabilities = results.test_predictions(summary.winner)
    guesses = pd.DataFrame({"crop": positions, "guess": probabilities.argmax(1), "score": probabilities.max(1)})
    wrong = guesses[guesses["guess"] != results.truth[positions]].sort_values("score", ascending=False, kind="stable")
    mistakes = []
    for crop, guess, score in wrong.drop_duplicates("crop").head(MISTAKES).itertuples(index=False):
        row = results.crops.iloc[crop]
        picture = _thumbnail(Path(results.comparison.root, row["image"]), row)
        predicted = results.comparison.classes[guess]
        mistakes.append(
            {"image": row["image"], "label": row["scored"], "guess": predicted, "score": score, "uri": picture}
        )
    return mistakes


def _thumbnail(path: Path, row: pd.Series) -> str | None:
    """None if the photo has gone or changed since the study."""
    try:
        photo = decode(path)
    except OSError:
        return None
    if pixel_digest(photo) != row["digest"]:
        return None
    content = io.BytesIO()
    pixels = cut_window(photo, row[WINDOW].tolist(), THUMBNAIL)
    Image.fromarray(np.moveaxis(pixels, 0, 2)).save(content, "JPEG", quality=90)
    return _data_uri(content.getvalue(), "jpeg")


def render(study: Study, sections: list[dict[str, Any] | None], status: list[str]) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    parts = zip(study.comparisons, sections, strict=True)
    return environment.get_template("report.html.j2").render(study=study, parts=parts, status=status)
