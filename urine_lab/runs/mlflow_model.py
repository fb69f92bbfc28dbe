"""The files that make a bundle an MLflow model. Its own `save_model` would do the same, after an import of seconds."""

import json
import platform
import re
import zipfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

FILES = ("MLmodel", "requirements.txt", "python_env.yaml", "conda.yaml")
CODE_FILE = "urine_lab.zip"
# Of the package's dependencies, those that only train, track or export
_NOT_NEEDED = re.compile("optuna|submitit|onnxscript")


def describe_for_mlflow(folder: Path, *, detects: bool, with_code: bool = False) -> None:
    """No index has Urine Lab, so the requirements never name it. `with_code` puts it into the model instead."""
    columns = {"image": "string", "label": "string", "score": "double"}
    columns |= dict.fromkeys(["xmin", "ymin", "xmax", "ymax"] if detects else [], "double") | {"flag": "string"}
    signature = {
        # Without a name, so that a plain list will do.
        "inputs": json.dumps([{"type": "string", "required": True}]),
        "outputs": json.dumps([{"type": kind, "name": name, "required": True} for name, kind in columns.items()]),
    }
    python = platform.python_version()
    flavour: dict[str, Any] = {"loader_module": "urine_lab.inference.pyfunc", "python_version": python}
    flavour["env"] = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
    if with_code:
        flavour["code"] = CODE_FILE
        package = Path(__file__).parents[1]
        with zipfile.ZipFile(folder / CODE_FILE, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(package.rglob("*.py")):
                archive.write(path, path.relative_to(package.parent))
    requirements = _requirements()
    contents = {
        "MLmodel": {"flavors": {"python_function": flavour}, "signature": signature},
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {
            "name": "model",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, content in contents.items():
        (folder / name).write_text(yaml.safe_dump(content))
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in requirements))


def _requirements() -> list[str]:
    pinned = []
    with suppress(metadata.PackageNotFoundError):  # a checkout that was never installed
        for line in metadata.requires("urine-lab") or []:
            name = re.split(r"[^\w.-]", line)[0]
            if "extra ==" not in line and not _NOT_NEEDED.search(name):
                pinned.append(_pinned(name, line))
    return pinned


def _pinned(name: str, requirement: str) -> str:
    try:
        return f"{name}=={metadata.version(name).partition('+')[0]}"
    except metadata.PackageNotFoundError:  # installed by other means, such as conda under another name
        return requirement
