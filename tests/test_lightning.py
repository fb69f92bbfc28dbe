"""The modules under a plain Trainer, the shipped callbacks, and the Python API."""

import pandas as pd
import pytest
import torch
from helpers import TINY, TINY_DETECTOR, custom, draw_photos, runs_of, seed_store, train
from pytorch_lightning import Trainer
from sklearn.metrics import accuracy_score

import urine_lab

SMALL_HYBRID = [
    "model=hybrid_paper",
    "model.blocks.network=null",
    "model.blocks.lbp.size=32",
    "model.blocks.lbp.keep=9",
]


def plain_trainer():
    return Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)


@pytest.mark.parametrize("model", [TINY, SMALL_HYBRID], ids=["classifier", "hybrid"])
def test_a_plain_trainer_fits_and_tests_a_classifier_as_scikit_learn_scores_it(tmp_path, shapes, model):
    module, data = urine_lab.build(*custom(shapes), *model, f"workdir={tmp_path}")
    trainer = plain_trainer()
    trainer.fit(module, datamodule=data)
    assert "val_score" in trainer.callback_metrics
    (scores,) = trainer.test(module, datamodule=data, verbose=False)
    predicted = torch.cat(trainer.predict(module, datamodule=data)).argmax(dim=1).numpy()
    assert scores["test_accuracy"] == pytest.approx(accuracy_score(data.job.data.targets[data._test], predicted))


def test_a_plain_trainer_fits_a_detector_and_its_metric_is_that_of_the_reports(tmp_path):
    from urine_lab.tasks.detector.scoring import detections

    draw_photos(tmp_path / "photos")
    photos = [*custom(tmp_path / "photos"), "dataset.independent=true", f"workdir={tmp_path}"]
    module, data = urine_lab.build(*photos, *TINY_DETECTOR)
    trainer = plain_trainer()
    trainer.fit(module, datamodule=data)
    (scores,) = trainer.test(module, datamodule=data, verbose=False)
    found = dict(zip(data._test, trainer.predict(module, datamodule=data), strict=True))
    expected = detections(data.job, {photo: boxes.numpy() for photo, boxes in found.items()}).average_precisions()
    assert scores["test_map50"] == pytest.approx(expected[:, 0].mean()) and scores["test_map50"] > 0


@pytest.fixture(scope="module")
def usual(tmp_path_factory, shapes):
    return train(tmp_path_factory.mktemp("usual"), *custom(shapes), *TINY)[0]


@pytest.mark.parametrize(
    "override",
    [
        "callbacks=ema",
        "callbacks=mixup",
        "callbacks=cutmix",
        "model=classifier_focal",
        "+callbacks.swa={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.01}",
        "+model.scheduler={_target_:torch.optim.lr_scheduler.StepLR,step_size:2}",
        "model.optimizer={_target_:torch.optim.RMSprop}",
    ],
)
def test_each_usual_part_changes_the_result(tmp_path, shapes, usual, override):
    record, _ = train(tmp_path, *custom(shapes), *TINY, override)
    assert record.id != usual.id and record.metrics["val_loss"] != usual.metrics["val_loss"]


def test_early_stopping_ends_a_run_and_best_weights_goes_back(tmp_path, shapes):
    # Turned round, so that an early validation is the best one.
    settings = [
        "callbacks=[early_stopping,best_weights]",
        "+callbacks.early_stopping.min_delta=9",
        "callbacks.best_weights.mode=min",
    ]
    record, _ = train(tmp_path, *custom(shapes), *TINY, *settings, "model.validations=10")
    steps, scores = zip(*record.curves["val_balanced_accuracy"], strict=True)
    assert steps == (1, 2, 3) and record.kept_share < 3 / 10
    assert record.metrics["val_balanced_accuracy"] == pytest.approx(min(scores))


def test_a_study_from_python_has_the_tables_of_its_files(tmp_path, shapes, monkeypatch):
    monkeypatch.chdir(seed_store(tmp_path))
    study = urine_lab.run(
        "-m", *custom(shapes), *TINY, "aug=all,none", "callbacks=best_weights", "split.index=0,1", "study=try"
    )
    pd.testing.assert_frame_equal(study.runs, runs_of(tmp_path / "outputs/try"), check_dtype=False, atol=1e-4)
    pd.testing.assert_frame_equal(study.arms, pd.read_csv("outputs/try/tables/arms.csv"), check_dtype=False, atol=1e-4)
    assert urine_lab.load("outputs/try").chosen == study.chosen and study.chosen in set(study.runs["arm"])
    with pytest.raises(urine_lab.UserError, match="no option"):
        urine_lab.run("model.lrr=1")
