"""Telling the user, before anything is trained, why finished runs no longer count."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from urine_lab.core.code import OURS
from urine_lab.core.errors import counted, some
from urine_lab.core.storage import digest
from urine_lab.core.version import __version__
from urine_lab.runs.records import Study, read_records
from urine_lab.runs.runner import Run


def what_changed(earlier: Study, folder: Path, runs: Mapping[str, Run]) -> str:
    records = [record for record in read_records(earlier, folder).values() if record.status == "finished"]
    lost = [record for record in records if record.id not in runs]
    code = {name: own for run in runs.values() for name, own in run.identity["code"].items()}
    planned = {digest(run.identity["code"]) for run in runs.values()}
    # Records of 0.2.0 and before name no code.
    edited = [record for record in lost if digest(record.identity.get("code")) not in planned]
    same_settings = {_settings(run.identity) for run in runs.values()}
    edited = [
        record for record in edited if "code" not in record.identity or _settings(record.identity) in same_settings
    ]
    if not edited:
        return "The settings or the data have changed."

    before = edited[0].identity.get("code", {})
    changed = [name for name in before if before[name] != code.get(name)] or [OURS]
    version = edited[0].environment.get("urine-lab", "0.2.0 or earlier")
    ours = f"Urine Lab ({version} then, {__version__} now)" if version != __version__ else "Urine Lab"
    names = some(ours if name == OURS else name for name in changed)
    ids = {record.id for record in edited}
    arms = [arm.name for part in earlier.comparisons for arm in part.arms if not ids.isdisjoint(arm.all_ids)]
    return (
        f"The code of {names} has changed since these results, so {counted(len(edited), 'finished run')} will be "
        f"trained again ({some(arms, 12)})."
    )


def _settings(identity: dict[str, Any]) -> str:
    return digest({key: value for key, value in identity.items() if key != "code"})
