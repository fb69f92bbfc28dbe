import re
import shutil

import numpy as np
import pytest
from helpers import custom, draw_class_folders, noise, plan, save, variants

from urine_lab.core.errors import UserError
from urine_lab.core.settings import CONF

PRESETS = [f"{path.parent.name}={path.stem}" for path in sorted(CONF.glob("*/*.yaml"))]


@pytest.fixture
def planned(tmp_path, shapes):
    return lambda *overrides: plan(tmp_path, *custom(shapes), *overrides)


def arms_of(made):
    return {arm.name: arm for arm in made.study.comparisons[0].arms}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_composes_into_valid_settings(preset):
    group, option = preset.split("=")
    assert variants(preset)[0].choices[group] == option


@pytest.mark.parametrize(
    ("overrides", "arms", "runs"),
    [
        ("aug=exclude_one", 12, 120),
        ("aug=exclude_one,only_one", 24, 240),
        ("aug=all,none split.index=0,1,2", 2, 6),
        ("aug=all,best,exclude_one split.index=3", 13, 12),
        ("aug=only_one aug.use=[zoom,skew] seed=range(2) split=kfold", 3, 30),
        ("experiment=nagai2022", 36, 360),
        ("experiment=nagai2022_only_one aug.n_images=4000", 12, 120),
        ("experiment=yildirim2023_lbp", 6, 30),
    ],
)
def test_sweeps_expand_fully(planned, overrides, arms, runs):
    made = planned(*overrides.split())
    assert (len(arms_of(made)), len(made.runs)) == (arms, runs)


def test_an_operation_is_compared_within_its_pool_size(planned):
    made = planned("aug=exclude_one", "aug.n_images=4000,20000", "trainer.epochs=5", "split.index=0")
    arms = arms_of(made)
    assert arms["without_zoom, aug.n_images=20000"].reference == "all, aug.n_images=20000"
    assert arms["all, aug.n_images=20000"].reference == "all, aug.n_images=4000"
    assert {run.job.budget.steps for run in made.runs.values()} == {5 * 4000 // 16, 5 * 20000 // 16}
    crossed = arms_of(planned("aug=all,none", "model.lr=0.1,0.3", "split.index=0"))
    assert crossed["none, model.lr=0.3"].reference == "all, model.lr=0.3"


def test_arms_of_a_split_share_rows_and_seed_and_no_job_holds_test_rows(planned):
    made = planned("aug=exclude_one", "split.index=0,1")
    for split in (0, 1):
        runs = [made.runs[arm.runs[split]] for arm in arms_of(made).values()]
        assert len({(run.job.split_seed, run.job.train.tobytes()) for run in runs}) == 1
        assert not np.intersect1d(runs[0].test, np.concatenate([runs[0].job.train, runs[0].job.val])).size
    assert len({run.job.split_seed for run in made.runs.values()}) == 2


def test_the_default_budget_grows_with_the_training_set_and_large_batches_are_accumulated():
    default, paper = (variants(f"model={name}", "trainer=cpu")[0].config for name in ("classifier", "vgg16"))
    steps = [default.model.budget(default.aug, default.trainer, None, range(size)).steps for size in (20, 1000, 10_000)]
    assert steps[0] == default.model.min_steps and steps[2] == 10 * steps[1]
    budget = paper.model.budget(paper.aug, paper.trainer, None, range(300))
    assert (budget.batch_size, budget.passes_per_step) == (2048, 8)


def test_a_run_is_its_content(tmp_path, shapes):
    def run_id(root, *overrides):
        (only,) = plan(tmp_path, *custom(root), "split.index=0", "aug=best", *overrides).runs
        return only

    base, moved = run_id(shapes), shutil.copytree(shapes, tmp_path / "moved")
    assert run_id(moved, "study=other", "trainer.workers=1", "trainer.steps=100") == base
    changes = ["seed=1", "split.seed=1", "model.lr=0.1", "trainer.steps=7", "trainer.precision=16-mixed"]
    changes += ["aug.backend=augmentor", "aug.operations.zoom.max_factor=1.5", "model.pretrained=false"]
    ids = [run_id(shapes, change) for change in changes]
    save(noise(0), moved / "disc/disc0/0.png")
    for content in ("one", "two"):
        (tmp_path / content).write_text(content)
        ids.append(run_id(shapes, f"model.weights='{tmp_path / content}'"))
    assert len({base, run_id(moved), *ids}) == len(ids) + 2


def test_only_arms_that_score_the_same_things_are_compared(planned):
    hierarchy = ["dataset.hierarchy={round:[disc,ring]}", "dataset.train_on=fine,coarse"]
    (together,) = planned(*hierarchy, "dataset.score_on=coarse").study.comparisons
    assert (len(together.arms), together.classes) == (2, ["round", "square"])
    assert [part.title for part in planned(*hierarchy).study.comparisons] == [
        "dataset.train_on=fine",
        "dataset.train_on=coarse",
    ]
    assert [part.leaky for part in planned("split=repeated,random").study.comparisons] == [False, True]


def test_values_swept_without_hydra_equal_those_that_it_composes():
    swept = ["model.lr=0.1,1e-4", "model.hidden=[],[8,4]", "model.frozen_stride=null,2", "model.backbone='a.b',c"]
    for variant in variants(*swept, "seed=0,1")[::5]:
        alone = [f"{key}={'null' if value is None else value}" for key, value in variant.swept.items()]
        assert variant.config == variants(*alone)[0].config
    following = variants("model.lr=0.1,0.2", "model.weight_decay=${model.lr}")
    assert [variant.config.model.weight_decay for variant in following] == [0.1, 0.2]


@pytest.mark.parametrize("text", ["5400", "90m", "1.5h", "1h29m60s", "01:30:00", "00:01:30:00"])
def test_times_are_read_as_people_write_them(text):
    assert variants(f"trainer.max_time={text}")[0].config.trainer.max_time == 5400


def test_a_class_with_one_group_is_named_in_the_plan(tmp_path):
    root = draw_class_folders(tmp_path / "data")
    save(noise(0), root / "rare/only/0.png")
    assert "rare is in too few groups" in " ".join(plan(tmp_path, *custom(root)).study.comparisons[0].notes)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("aug.n_images=4000,20000", "would give the same study"),
        ("+trainer.stpes=5", "no option trainer.stpes"),
        ("+model.lrr=5", "no option model.lrr"),
        ("model.lr=0.1,-1", "model.lr=-1"),
        ("aug.use=[zom]", "no operation is called zom"),
        ("aug.operations.zoom.probability=2", "aug.operations.zoom.probability=2"),
        ("model.backbone=resnet81", "No backbone is called 'resnet81'"),
        ("model.backbone=resnet18.nothing", "No backbone"),
        ("model.weights=gone.safetensors", "gone.safetensors does not exist"),
        ("split.index=0,10", "split.index=10"),
        ("study=a,b", "study cannot be swept"),
        ("study=../up", "study=../up"),
        ("dataset.train_on=coarse", "dataset.hierarchy"),
        ("model.lr=interval(0,1)", "listed values"),
        ("seed=range(100000)", "more than 10,000"),
        ("model=hybrid model.criterion=MID,FCQ", "model.criterion would have no effect"),
        ("model=hybrid model.views=4", "model.views would have no effect"),
        ("model=hybrid model.classifiers.svm.C=3", "model.classifier is logistic"),
        ("aug=best aug.operations.random_crop.probability=1", "random_crop is not in aug.use"),
        ("dataset.margin=0.3", "ready crops"),
        ("aug=exclude_one aug.use=[zoom,skew],[zoom,shear]", "both be called 'all'"),
        ("split=nagai split.folds=true", "split.folds is for"),
        ("dataset=synthetic", "add dataset=custom"),
        ("dataset.same_group=[[disc0/0.png,dics1/9.png]]", "names dics1/9.png"),
        ("model.lrr=1,2", "no option model.lrr"),
        ("model=retinanet", "holds ready crops"),
        ("trainer.max_time=soon", "write a time as"),
        ("split=held_out", "no search saw"),
        ("model=hybrid trainer.steps=5", "trainer.steps does not apply"),
        ("model=hybrid aug.n_images=50", "aug.n_images does not apply"),
        ("model=hybrid model.classifier=forest", "no classifier is called forest"),
    ],
)
def test_a_faulty_plan_is_refused_before_training(planned, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        planned(*overrides.split())
