"""Keeping the names of files, which may hold a patient's, from a server that the user did not name for this study."""

import json
import re
from collections.abc import Iterator
from typing import Any

from urine_lab.core.storage import digest
from urine_lab.runs.records import Study

_FILE_OPTION = re.compile(
    r"dataset\.(root|metadata|same_group|prevalence|caveat|obtain)|.*(weights|dir|folder|path|root|file|filename)"
)
# For a user's own options, which may be called anything
_FILE_VALUE = re.compile(
    r"[/\\]|\.(jpe?g|png|tiff?|bmp|[ct]sv|xlsx?|txt|json|xml|ya?ml|parquet|pth?|ckpt|safetensors|np[yz]|pkl)$",
    re.IGNORECASE,
)


def names_files(option: str, value: Any) -> bool:
    return bool(_FILE_OPTION.fullmatch(option)) or any(map(_FILE_VALUE.search, _texts(value)))


class SweptFiles:
    """An arm is named after its swept values, so these turn up in names, tags and sentences."""

    def __init__(self, study: Study) -> None:
        swept = (pair for comparison in study.comparisons for arm in comparison.arms for pair in arm.values.items())
        files = {text for option, value in swept if names_files(option, value) for text in _texts(value) if text}
        # As they are, quoted, and in a metric's name
        self._stand_ins = {
            spelling: f"file-{digest(file)[:6]}"
            for file in files
            for spelling in (file, json.dumps(file)[1:-1], file.replace("'", "\\'"), file.replace("/", "_"))
        }
        longest_first = "|".join(map(re.escape, sorted(self._stand_ins, key=len, reverse=True)))
        self._pattern = re.compile(rf"""(?<=[=\[,:'"])({longest_first})(?!\w)""")

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._stand_ins[found[0]], text) if self._stand_ins else text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
