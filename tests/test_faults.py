"""Whatever goes wrong: a clear message, no finished run lost, no half-finished one counted, nothing left running."""

import errno
import gc
import resource
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch
from helpers import TINY, TINY_DETECTOR, cli, custom, draw_photos, in_process, planned_run, runs_of, seed_store, train
from services import family, free_port, kill, mirrored, mlflow_server, started, statuses, wait_for

from urine_lab.execution.messages import Work
from urine_lab.execution.worker_loop import serve
from urine_lab.runs.records import read_record
from urine_lab.runs.runner import execute
from urine_lab.tasks import study_callbacks
from urine_lab.tracking.store import store_uri

pytestmark = [pytest.mark.xdist_group("faults"), pytest.mark.usefixtures("without_pictures")]
METRICS = ["arm", "split", "val_loss", "test_loss", "run_id"]


@pytest.fixture(scope="module")
def grid(shapes):
    return ["run", "-m", *custom(shapes), *TINY, "aug=all,none", "split.index=0,1,2", "study=s"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, grid):
    workdir = tmp_path_factory.mktemp("clean")
    in_process(workdir, *grid)
    return workdir


def assert_as_clean(workdir, clean):
    ours, theirs = (runs_of(place / "outputs/s")[METRICS] for place in (workdir, clean))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize("model", ["classifier", "detector", "callbacks", "plateau"])
def test_a_run_resumes_from_its_checkpoint_with_the_same_result(tmp_path, monkeypatch, model):
    draw_photos(tmp_path / "photos")
    own = {
        "classifier": [*TINY, "model.dropout=0.3"],
        "detector": [*TINY_DETECTOR, "model.keep=best"],
        "callbacks": [*TINY, "callbacks=[ema,cutmix,mixup,best_weights]", "+trainer.gradient_clip_val=1"],
        "plateau": [
            *TINY,
            "+model.scheduler={_target_:torch.optim.lr_scheduler.ReduceLROnPlateau,patience:0,threshold:9}",
        ],
    }[model]
    overrides = [*custom(tmp_path / "photos"), "dataset.independent=true", *own, "trainer.steps=30", "trainer=cpu"]
    monkeypatch.setattr(study_callbacks, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("urine_lab.tasks.step_data.MOST_STEPS_IN_AN_EPOCH", 3)
    unbroken, unbroken_folder = train(tmp_path, *overrides)
    run, folder = planned_run(tmp_path, *overrides), tmp_path / "broken"

    def first_step_before(stop):
        done = []

        def note(fraction):
            done.append(round(30 * fraction))
            if done[-1] == stop:
                raise ValueError("the plug was pulled")

        record = execute(run, folder, callbacks=[study_callbacks.Progress(note)])
        assert (record.status == "failed") == (stop <= 30)
        return done[0], record

    assert first_step_before(5)[0] == 1
    (checkpoint,) = folder.rglob("*.ckpt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert [first_step_before(stop)[0] for stop in (11, 20)] == [1, 10]
    start, resumed = first_step_before(99)
    assert start == 19 and resumed.curves == unbroken.curves and not checkpoint.exists()
    assert (folder / "predictions.csv").read_text() == (unbroken_folder / "predictions.csv").read_text()


def test_running_out_of_memory_fails_the_run_with_advice(tmp_path, shapes):
    run = planned_run(tmp_path, *custom(shapes), *TINY, f"model.hidden=[{10**14}]", "trainer=cpu")
    assert execute(run, tmp_path / "run").error.startswith("Out of memory: lower trainer.workers")


def test_a_killed_worker_is_replaced_and_its_run_done_again(tmp_path, grid, clean):
    def all_workers():
        """While it imports, the fork server has short-lived children that are none."""
        with suppress(psutil.NoSuchProcess):
            forked = [process for process in family(study)[1:] if process.ppid() != study.pid]
            return len(forked) == 2 and forked

    with started(seed_store(tmp_path), *grid, "trainer.workers=2") as study:
        max(wait_for(all_workers), key=psutil.Process.create_time).kill()
        assert study.wait() == 0, study.said()
    assert "A worker died (exit code -9)" in study.said()
    assert_as_clean(tmp_path, clean)
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 9


def test_files_that_are_cut_short_are_made_again(tmp_path, grid, clean):
    for name in ("outputs", ".cache"):
        shutil.copytree(clean / name, tmp_path / name)
    first, second, *_ = (tmp_path / "outputs/s/runs").iterdir()
    patterns = (".cache/crops/*", ".cache/images/*", "outputs/s/plan/*.parquet", "outputs/s/model/weights.*")
    for path in [first / "record.json", second / "predictions.csv", *(p for g in patterns for p in tmp_path.glob(g))]:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    output = in_process(tmp_path, *grid)
    assert "record.json is damaged" in output and "2 to do" in output and "Retraining" in output
    assert_as_clean(tmp_path, clean)

    (tmp_path / "outputs/s/study.json").write_text('{"format_ver')
    assert "0 to do" in in_process(tmp_path, *grid)
    assert_as_clean(tmp_path, clean)


def test_truncated_features_are_extracted_again(tmp_path, shapes):
    hybrid = ["model=hybrid_paper", "model.blocks.network=null", "model.blocks.lbp.size=32", "model.blocks.lbp.keep=9"]
    before, _ = train(tmp_path, *custom(shapes), *hybrid)
    cut = [*tmp_path.glob(".cache/features/*/*"), *tmp_path.glob(".cache/selections/*")]
    for path in cut:
        path.write_bytes(path.read_bytes()[:150])
    shutil.rmtree(tmp_path / before.id)
    assert len(cut) == 2 and train(tmp_path, *custom(shapes), *hybrid)[0].metrics == before.metrics


def test_a_disk_without_room_stops_the_study_and_loses_nothing(tmp_path, grid, clean):
    shutil.copytree(clean / ".cache", tmp_path / ".cache")

    def leave_room_for_records_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    shutil.copytree(clean / "outputs", tmp_path / "outputs", ignore=shutil.ignore_patterns("runs", "model"))
    output = cli(tmp_path, *grid, succeeds=False, preexec_fn=leave_room_for_records_only)
    assert (
        f"Errno {errno.EFBIG}" in output
        and "outputs/s/" in output
        and "report.html" not in output
        and "finished runs are kept" in output
    )
    assert not list(tmp_path.rglob("*.partial*"))
    assert "0 to do" in in_process(tmp_path, *grid)
    assert_as_clean(tmp_path, clean)
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 9


def test_a_tracking_server_may_go_away_and_come_back(tmp_path, grid, clean):
    port, home = free_port(), tmp_path / "server"
    endless = ["seed=range(100)", "trainer.workers=1"]
    shutil.copytree(clean / "mlruns", home / "mlruns")
    with ExitStack() as held:
        with mlflow_server(home, port) as url:
            study = held.enter_context(started(tmp_path, *grid, *endless, f"tracking.uri={url}"))
            wait_for(lambda: len(statuses(url)) > 9 + 4)
        wait_for(lambda: "MLflow at tracking.uri failed" in study.said())
        with mlflow_server(home, port):
            wait_for(lambda: "is back" in study.said())
            done = len(list(tmp_path.glob("outputs/s/runs/*/record.json")))
            wait_for(lambda: statuses(url).count("FINISHED") >= 9 + done)
            kill(study)
            assert "RUNNING" in statuses(url)

            # Other settings under the same name make a new experiment, and close the old one.
            in_process(tmp_path, *grid, f"tracking.uri={url}")
            assert not (tmp_path / "mlruns/mlflow.db").exists()
            runs = mirrored(url)[1]
    assert "RUNNING" not in {run.info.status for run in runs}
    assert len({(run.info.experiment_id, run.info.run_name) for run in runs}) == len(runs)


def test_a_worker_keeps_nothing_from_run_to_run(tmp_path, shapes):
    run, alive = planned_run(tmp_path, *custom(shapes), *TINY, "trainer.steps=1", "trainer=cpu"), []

    def next_work():
        alive.append(sum(isinstance(thing, torch.Tensor | torch.nn.Module) for thing in gc.get_objects()))
        if len(alive) == 5:
            raise EOFError
        return Work(run, tmp_path / "run"), 1

    with pytest.raises(SystemExit):
        serve(SimpleNamespace(send=lambda message: None, recv=next_work), "cpu", 1)
    assert alive[-1] == alive[1] and read_record(tmp_path / "run").status == "finished"


MIRROR_A_COPY = """
import sys
from pathlib import Path
from urine_lab.runs.records import Study, read_records
from urine_lab.tracking.items import RunItems, arm_item
from urine_lab.tracking.mirror import Conclusion, Mirror
from urine_lab.tracking.store import Destination

folder = Path(sys.argv[1])
study = Study.read(folder / "study.json").model_copy(update={"name": sys.argv[2]})
with Mirror(Destination(None, True), Path.cwd(), study) as mirror:
    for record in read_records(study, folder).values():
        mirror.add(RunItems(study, folder).ended(record))
    mirror.add(arm_item(study.comparisons[0], arm, "FINISHED", {}) for arm in study.comparisons[0].arms)
    mirror.finish(Conclusion(folder, {}, "", "", failed=False))
"""


def test_four_studies_at_once_share_one_new_store(tmp_path, clean):
    mirror = [sys.executable, "-c", MIRROR_A_COPY, clean / "outputs/s"]
    studies = [subprocess.Popen([*mirror, name], cwd=tmp_path) for name in "abcd"]
    assert [study.wait() for study in studies] == [0] * 4
    assert statuses(store_uri(tmp_path)) == ["FINISHED"] * 4 * 9
