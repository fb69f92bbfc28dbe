"""What Hydra's users expect of a sweep."""

import json
import re
import shlex

import pytest
from helpers import TINY, cli, config, custom, in_process, plan, runs_of, seed_store

pytestmark = [pytest.mark.xdist_group("hydra"), pytest.mark.usefixtures("without_pictures", "without_mlflow")]


def test_glob_resolvers_a_search_path_variables_and_joblib_in_one_sweep(tmp_path, shapes):
    (tmp_path / "more/aug").mkdir(parents=True)
    for name, operation in {"my_zoom": "zoom", "my_noise": "noise"}.items():
        (tmp_path / f"more/aug/{name}.yaml").write_text(f"defaults: [all, _self_]\nuse: [{operation}]\n")
    (tmp_path / "environment_probe.py").write_text(
        "import os\nfrom pytorch_lightning import Callback\n"
        "class Probe(Callback):\n"
        "    def on_train_epoch_start(self, trainer, module):\n"
        "        module.log('seen', float(os.environ['MY_VARIABLE']))\n"
    )
    hydra = [f"hydra.searchpath=[file://{tmp_path}/more]", "hydra.job.env_set.MY_VARIABLE=7", "hydra/launcher=joblib"]
    study = [*custom(shapes), *TINY, "aug=glob(my_*)", "split.index=0", "study=${hydra:job.name}-${now:%Y-%H-%M-%S-%f}"]
    cli(
        seed_store(tmp_path),
        "run",
        "-m",
        *study,
        *hydra,
        "hydra.launcher.n_jobs=2",
        "callbacks.probe._target_=environment_probe.Probe",
    )
    (folder,) = tmp_path.glob("outputs/urine-lab-2*")
    assert set(runs_of(folder)["arm"]) == {"my_zoom", "my_noise"}
    assert {json.loads(path.read_text())["curves"]["seen"][0][1] for path in folder.glob("runs/*/record.json")} == {7}


def test_models_are_swept_with_an_option_that_the_default_lacks(tmp_path, shapes):
    small = ["model.blocks.network=null", "model.blocks.lbp.size=32", "model.blocks.lbp.keep=9", "split.index=0"]
    (tmp_path / "mine/model").mkdir(parents=True)
    (tmp_path / "mine/model/near.yaml").write_text(
        "defaults: [hybrid_paper, _self_]\nclassifier: knn\nclassifiers: {knn: {algorithm: kd_tree}}\n"
    )
    in_process(
        tmp_path, "run", "-m", "-cd", "mine", "model=choice(hybrid_paper,near)", *custom(shapes), *small, "study=s"
    )
    assert list(runs_of(tmp_path / "outputs/s")["status"]) == ["finished"] * 2
    in_process(tmp_path, "predict", "outputs/s", shapes / "disc")


def test_the_command_for_a_winner_works_after_a_search_with_a_config_folder(tmp_path, shapes):
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/mine.yaml").write_text("defaults: [classifier, _self_]\ndropout: 0.1\n")
    search = ["search=classifier", "search.n_trials=2", "search.folds=2", "study=s"]
    output = in_process(tmp_path, "run", "-m", "-cd", "conf", "model=mine", *custom(shapes), *TINY, *search)
    assert "-cd conf" in (tmp_path / "outputs/s/report.html").read_text()
    arguments = shlex.split(re.search(r"python run\.py (.*winner.*)", output)[1])
    assert re.search(r"(\d+) of \1 runs finished", in_process(tmp_path, "run", *arguments))


def test_a_swept_list_stands_once_in_the_name_of_its_arm(tmp_path, shapes):
    made = plan(tmp_path, *custom(shapes), "aug.use=[zoom,noise],[skew]")
    assert [len(re.findall("zoom|skew", arm.name)) for arm in made.study.comparisons[0].arms] == [1, 1]


def test_no_worker_gets_more_threads_than_the_variable_allows(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    trainer = config("trainer=cpu").trainer
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [slot.threads for slot in trainer.slots(1, use_gpus=False)] == [8]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [slot.threads for slot in trainer.slots(1, use_gpus=False)] == [3]
