"""What version 1 wrote must go on opening. Never edit these samples to make a test pass: migrate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from urine_lab.core.storage import digest
from urine_lab.features.blocks import extractors_of
from urine_lab.models.estimators import ESTIMATORS, class_scores
from urine_lab.reports.build import Report
from urine_lab.runs.manifest import Manifest
from urine_lab.tasks.hybrid.predictor import load_fitted
from urine_lab.tasks.registry import AnyTask

BUNDLES = json.loads((Path(__file__).parent / "stored/bundles-v1.json").read_text())


@pytest.mark.parametrize("name", BUNDLES)
def test_a_version_1_bundle_builds_a_network_that_its_weights_fit(name):
    task = TypeAdapter(AnyTask).validate_python(Manifest.model_validate(BUNDLES[name]["manifest"]).model)
    network = task.build_network(3, load=False) if name == "classifier" else extractors_of(task.active, load=False)
    assert digest({key: list(value.shape) for key, value in network.state_dict().items()}) == BUNDLES[name]["tensors"]


@pytest.mark.filterwarnings("error", "ignore:.*RandomForestClassifier")
def test_classifiers_that_scikit_learn_1_9_saved_give_the_same_scores():
    """They were fitted on a few random numbers. The forest stands for a user's own classifier."""
    stored = load_fitted(Path(__file__).parent / "stored/sklearn-1.9.skops")
    features = stored["scaler"].transform(stored["features"])
    assert set(stored["estimators"]) == {*ESTIMATORS, "forest"}
    for name, estimator in stored["estimators"].items():
        np.testing.assert_allclose(class_scores(estimator, features, 3), stored["scores"][name], err_msg=name)


def test_a_version_1_study_is_reported_without_its_photos(tmp_path):
    arm = {"name": "all", "values": {"aug": "all"}, "reference": "all", "config": {}, "runs": {"0": "r"}}
    comparison = {"title": "", "dataset": "d", "root": "gone", "data_digest": "x", "synthetic": False, "arms": [arm]}
    comparison |= {"protocol": "Split by patient.", "level": "patient", "leaky": False, "folds": False, "notes": []}
    comparison |= {"caveat": None, "metric": "accuracy", "classes": ["a", "b"], "prevalence": None}
    study = {"format_version": 1, "id": "s", "name": "old", "command": "", "comparisons": [comparison]}
    record = {"format_version": 1, "id": "r", "status": "finished", "started": 0, "seconds": 1, "identity": {}}
    record["metrics"] = {"val_accuracy": 1, "val_loss": 0.1, "test_accuracy": 0.5, "test_loss": 1.2}
    record["per_class"] = {"test": {"recall": {"a": 1, "b": 0}}}
    crops = pd.DataFrame({"image": "x.png", "group": list("pqrst"), "scored": list("abaab")})

    for folder in ("runs/r", "plan"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "study.json").write_text(json.dumps(study))
    (tmp_path / "runs/r/record.json").write_text(json.dumps(record))
    (tmp_path / "runs/r/predictions.csv").write_text(
        "crop,partition,p_a,p_b\n2,val,.9,.1\n3,test,.9,.1\n4,test,.9,.1\n"
    )
    crops.assign(split_0=[0, 0, 1, 2, 2], guess_0=[-1, -1, -1, 0, 1]).to_parquet(tmp_path / "plan/crops-1.parquet")

    Report.of(tmp_path).write()
    page = (tmp_path / "report.html").read_text()
    assert "accuracy on new specimens: 0.500" in page and "The photo has moved" in page
