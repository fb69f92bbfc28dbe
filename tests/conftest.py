import gc
import os
from pathlib import Path
from unittest.mock import patch

# Each core has a test of its own. One in test_cli.py takes this away, and so covers the default.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# The tests start the command some fifty times, and each would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# As the command sets it. In this process, the first command would take the setting away with it.
os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "1"
collect_ignore = [] if torch.cuda.is_available() else ["test_gpu.py"]


def pytest_collection_finish():
    gc.freeze()  # or each collection would walk the millions of objects that the imports have made


@pytest.fixture(scope="session", autouse=True)
def stores_start_as_copies():
    from helpers import seed_store

    from urine_lab.tracking import experiment

    connect = experiment._connect

    def with_a_copy(uri, workdir):
        if not uri:
            seed_store(workdir)
        return connect(uri, workdir)

    with patch.object(experiment, "_connect", with_a_copy):
        yield


@pytest.fixture(scope="module")
def without_pictures():
    from helpers import blank_pictures

    with blank_pictures():
        yield


@pytest.fixture(scope="module")
def without_mlflow():
    from helpers import idle_mirror

    with idle_mirror():
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("URINE_LAB_DATA", "missing")).absolute()
    if not all((folder / name).is_dir() for name in ("umid", "urised2k", "pollen23e")):
        pytest.skip("URINE_LAB_DATA does not hold the public data sets")
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    from helpers import draw_class_folders

    return draw_class_folders(tmp_path_factory.mktemp("data") / "shapes")
