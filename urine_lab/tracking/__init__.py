"""The MLflow mirror of a study's records."""

from pathlib import Path


def store_folder(workdir: Path) -> Path:
    return workdir.absolute() / "mlruns"


def sqlite_uri(path: Path) -> str:
    # The URI is decoded before it is used as a path.
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def store_uri(workdir: Path) -> str:
    return sqlite_uri(store_folder(workdir) / "mlflow.db")
