"""Where a study is tracked, and what can be asked of the local store without importing MLflow, which takes seconds."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from urine_lab.core.errors import without_passwords
from urine_lab.tracking.views import VIEW_TAG, VIEWS

UI_PORT = 5000
_PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "model_versions": "storage_location",
    "logged_models": "artifact_location",
}


class Destination(NamedTuple):
    uri: str | None  # None: the workdir's own store
    gets_files: bool  # photos, file names and models

    @classmethod
    def of(cls, tracking_uri: str | None) -> "Destination":
        """A variable may have been set for another project, and must not send a patient's photos there."""
        inherited = os.environ.get("MLFLOW_TRACKING_URI")
        return cls(inherited, False) if inherited and not tracking_uri else cls(tracking_uri, True)

    @property
    def name(self) -> str:
        return "tracking.uri" if self.gets_files else "MLFLOW_TRACKING_URI"

    def announcement(self) -> str:
        address = without_passwords(self.uri or "", self.uri)
        return (
            f"MLFLOW_TRACKING_URI is set, so parameters and metrics go to {address}. "
            "Photos, file names and models stay here; to send them too, give that address as tracking.uri."
        )


def store_folder(workdir: Path) -> Path:
    return workdir.absolute() / "mlruns"


def sqlite_uri(path: Path) -> str:
    # The URI is decoded before it is used as a path.
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def store_uri(workdir: Path) -> str:
    return sqlite_uri(store_folder(workdir) / "mlflow.db")


def artifacts_uri(workdir: Path) -> str:
    return (store_folder(workdir) / "artifacts").as_uri()


@contextmanager
def _database(workdir: Path) -> Iterator[sqlite3.Connection]:
    """Its errors are left to MLflow to name."""
    address = (store_folder(workdir) / "mlflow.db").as_uri()
    with closing(sqlite3.connect(f"{address}?mode=rw", timeout=30, uri=True)) as database, database:
        yield database


def studies_in(workdir: Path) -> dict[str, str]:
    """The id of each experiment that is not deleted, by its name, the newest first."""
    query = "SELECT name, experiment_id FROM experiments WHERE lifecycle_stage = 'active' AND experiment_id > 0"
    with suppress(sqlite3.Error), _database(workdir) as database:
        return {name: str(number) for name, number in database.execute(f"{query} ORDER BY experiment_id DESC")}
    return {}


def follow_a_move(workdir: Path) -> None:
    """MLflow stores where artifacts lie as absolute paths, and has no call to change them."""
    here = artifacts_uri(workdir)
    with suppress(sqlite3.Error), _database(workdir) as database:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE '%/mlruns/artifacts'"
        for (before,) in database.execute(query).fetchall():
            # Where only the database was copied, its artifacts are still at the old place.
            left_behind = (
                Path(url2pathname(urlsplit(before).path)).exists()
                and not (store_folder(workdir) / "artifacts").exists()
            )
            for table, column in _PATHS.items() if before != here and not left_behind else ():
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, :end) WHERE instr({column}, :before) = 1",
                    {"here": here, "before": before, "end": len(before) + 1},
                )


def links(experiment_id: str, uri: str | None = None, port: int = UI_PORT, *, has_views: bool = True) -> dict[str, str]:
    """The pages of a study's runs and arms. None are known for another store than a server or the local one."""
    if uri and not re.match("https?://", uri):
        return {}
    server = re.sub(r"://.*@", "://", uri).rstrip("/") if uri else f"http://127.0.0.1:{port}"
    # Without its workflow, a fresh browser shows MLflow's pages for language models.
    runs = f"{server}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return {name: f"{runs}&viewStateShareKey={name}" for name in VIEWS} if has_views else {"Runs": runs}


def links_in(workdir: Path, port: int) -> dict[str, dict[str, str]]:
    """The links of each study in the local store, the oldest first. Those of release 0.2.0 have no views."""
    with_views = set()
    with suppress(sqlite3.Error), _database(workdir) as database:
        query = "SELECT experiment_id FROM experiment_tags WHERE key = ?"
        with_views = {str(number) for (number,) in database.execute(query, [f"{VIEW_TAG}Arms"])}
    studies = reversed(studies_in(workdir).items())
    return {title: links(number, port=port, has_views=number in with_views) for title, number in studies}
