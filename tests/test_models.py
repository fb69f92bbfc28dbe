"""Single runs of every kind of model, on each device that there is."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from helpers import DEVICES, TINY, config, custom, draw_class_folders, draw_photos, planned_run, train
from safetensors.torch import load_file
from safetensors.torch import save as safetensors_bytes

from urine_lab.bundle import Bundle
from urine_lab.core.errors import UserError
from urine_lab.models import weights
from urine_lab.models.backbones import Backbone

UNTRAINED = ["model.pretrained=false", "trainer.steps=2", "model.batch_size=4"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_repeats_exactly_and_seed_zero_is_a_seed(tmp_path, shapes, device):
    first, again, other = (
        train(tmp_path / str(number), *custom(shapes), *TINY, f"seed={seed}", device=device)[0]
        for number, seed in enumerate([0, 0, 1])
    )
    assert first.metrics == again.metrics != other.metrics
    assert first.identity["budget"]["precision"].endswith("mixed") == (device != "cpu")


@pytest.mark.parametrize(
    "overrides",
    [
        "model=xception",
        "model.backbone=vit_tiny_patch16_224",
        "model.backbone=convnext_atto",
        "model.backbone=swin_tiny_patch4_window7_224",
        *(
            f"model=finetune_paper model.size=64 model.backbone=torchvision/{name}"
            for name in ("googlenet", "shufflenet_v2_x1_0")
        ),
    ],
)
def test_other_backbones_train_and_reload(tmp_path, shapes, overrides):
    _, folder = train(tmp_path, *custom(shapes), *UNTRAINED, *overrides.split(), device=DEVICES[-1])
    assert Bundle(folder / "model").classify(shapes / "disc/disc0/0.png").sum(axis=None) == pytest.approx(1)


def test_a_very_rare_class_does_not_take_over_the_common_one(tmp_path):
    root = draw_class_folders(tmp_path / "data", groups=6, per_group=40)
    shutil.rmtree(root / "square")
    for path in root.glob("ring/*/*.png"):
        if path.stem != "0":
            path.unlink()
    record, _ = train(tmp_path, *custom(root), *TINY, "aug=all", "trainer.steps=120", "model.label_smoothing=0.2")
    assert record.per_class["test"]["recall"] == {"disc": 1, "ring": 1}


def test_an_accumulated_batch_makes_the_same_step(tmp_path, shapes):
    # Without batch normalisation, the passes do not see each other.
    model = ["model.backbone=convnext_atto", "model.normalise_features=false", "model.optimizer=sgd", "model.lr=0.1"]
    whole, halves = (
        train(tmp_path, *custom(shapes), *UNTRAINED, *model, "model.size=32", f"trainer.micro_batch={size}")[0]
        for size in (4, 2)
    )
    assert halves.identity["budget"]["passes_per_step"] == 2
    for name, curve in whole.curves.items():
        np.testing.assert_allclose(halves.curves[name], curve, rtol=1e-3)


def test_the_backbone_starts_from_its_published_weights_and_only_later_layers_move(tmp_path, shapes):
    record, folder = train(tmp_path, *custom(shapes), *TINY)
    assert [step for step, _ in record.curves["train_loss"]] == [2, 4, 6, 8, 10]
    published = load_file(weights.weights_file(config().model.backbone, None))
    trained = load_file(folder / "model/weights.safetensors")
    assert not any(".blocks.3." in name for name in trained)
    early, late = "blocks.1.1.conv_pwl.weight", "blocks.2.1.conv_pwl.weight"
    assert torch.equal(trained[f"0.1.stages.{early}"], published[early])
    assert 0 < (trained[f"0.1.stages.{late}"] - published[late]).abs().max() < 0.05


@pytest.mark.parametrize("content", [safetensors_bytes({"x": torch.zeros(1)}), b"not weights"])
def test_a_wrong_weights_file_is_an_error(tmp_path, content):
    (tmp_path / "wrong.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=r"wrong\.safetensors holds its weights"):
        config(f"model.weights='{tmp_path}/wrong.safetensors'").model.create(load=True, max_stride=16)


def test_weights_out_of_reach_are_an_error(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(weights.huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"weights of resnet10t.*no route.*pretrained=false"):
        weights.weights_file("resnet10t", None)


LIGHT_HYBRID = "model=hybrid_paper model.blocks.network=null model.blocks.lbp.size=32 model.blocks.lbp.cell=16"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "overrides",
    [
        " ".join(TINY),
        "model=hybrid model.blocks.network.size=42",
        "model=hybrid model.blocks.network.size=42 model.blocks.network.input=grey aug=all model.views=1",
        "model=hybrid_paper model.blocks.network.backbone=mobilenetv2_100.ra_in1k model.blocks.network.size=32",
        *(f"{LIGHT_HYBRID} model.classifier={name}" for name in ("tree", "lda", "naive_bayes", "knn", "subspace")),
    ],
)
def test_a_bundle_repeats_its_runs_predictions_on_boxes(tmp_path, overrides, device):
    root = tmp_path / "photos"
    draw_photos(root)
    _, folder = train(tmp_path, *custom(root), "dataset.independent=true", *overrides.split(), device=device)
    bundle = Bundle(folder / "model")
    for image, rows in pd.read_csv(folder / "predictions.csv").groupby("image"):
        again = bundle.classify(root / image, rows[["xmin", "ymin", "xmax", "ymax"]].to_numpy())
        assert again.to_numpy() == pytest.approx(rows.filter(regex="^p_").to_numpy(), abs=0.005)
    with pytest.raises(UserError, match="trained on boxes"):
        bundle.classify(root / image)
    assert {path.suffix for path in (folder / "model").iterdir()} <= {
        ".json",
        ".safetensors",
        ".skops",
        ".txt",
        ".yaml",
        "",
    }
    assert json.loads((folder / "model/bundle.json").read_text())["format_version"] == 1


def test_a_bundle_with_foreign_code_is_refused(tmp_path, shapes):
    import skops.io

    _, folder = train(tmp_path, *custom(shapes), *LIGHT_HYBRID.split())
    skops.io.dump({"estimator": json.dumps}, folder / "model/fitted.skops")
    with pytest.raises(UserError, match="never saves"):
        Bundle(folder / "model")


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ([], "96.4%"),
        (["model.backbone=vit_small_patch14_dinov2.lvd142m", "model.size=56"], "100.0%"),
        (["model.backbone=resnet18.a1_in1k"], "94.3%"),
    ],
)
def test_pretrained_networks_keep_most_parameters_trainable(tmp_path, shapes, capsys, options, share):
    run = planned_run(tmp_path, *custom(shapes), *options)
    run.task.prepare(run.job, "cpu")
    assert f"{share} of its" in capsys.readouterr().out


def test_freezing_a_swin_stops_after_its_first_stage():
    backbone = Backbone(backbone="swin_tiny_patch4_window7_224", pretrained=False, weights=None, size=64)
    backbone.freeze(network := backbone.create(load=False, max_stride=16), 4)
    frozen = {name.split(".")[2] for name, parameter in network.named_parameters() if not parameter.requires_grad}
    assert frozen == {"patch_embed", "layers_0"}


@pytest.mark.parametrize("backbone", ["torchvision/squeezenet1_1", "torchvision/densenet121", "coat_lite_tiny"])
def test_an_unusual_backbone_trains_and_predicts(tmp_path, shapes, backbone):
    settings = [*custom(shapes), f"model.backbone={backbone}", "model.pretrained=false", "model.size=64"]
    if backbone.endswith("densenet121"):
        state = torchvision.models.densenet121().state_dict()
        as_published = {re.sub(r"(layer\d+\.\w+)([12])\.", r"\1.\2.", key): value for key, value in state.items()}
        torch.save(as_published, tmp_path / "w.pth")
        settings += ["model.pretrained=true", f"model.weights={tmp_path}/w.pth"]
    _, folder = train(tmp_path, *settings, "model.max_stride=null", "trainer.steps=2", "model.batch_size=4")
    assert Bundle(folder / "model").classify(shapes / "disc/disc0/0.png").sum(axis=None) == pytest.approx(1)
