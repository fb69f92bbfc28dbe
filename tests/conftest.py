import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# The tests start the command some fifty times, and each would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# As the command sets it. In this process, the first command would take the setting away with it.
os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "1"
collect_ignore = [] if torch.cuda.is_available() else ["test_gpu.py"]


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
