import re
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from urine_lab.data.synthetic import SUBSTANCES, render_crops
from urine_lab.data.synthetic.layers import crystal_layer
from urine_lab.data.synthetic.optics import expose, random_lighting


@pytest.fixture(scope="module")
def crops():
    return list(render_crops(0))


def border(pixels):
    """The pixels of the outermost 5%."""
    width = round(0.05 * len(pixels))
    outside = np.ones(pixels.shape[:2], dtype=bool)
    outside[width:-width, width:-width] = False
    return pixels[outside]


def border_accuracy(crops, labels, folds, groups=None):
    colours = np.array([border(np.asarray(crop.image)).mean(axis=0) for crop in crops])
    brightness = colours.mean(axis=1, keepdims=True)
    features = np.hstack([brightness, colours / brightness])
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    return cross_val_score(model, features, labels, cv=folds, groups=groups).mean()


def fingerprints(crops, count=20):
    return [(crop.shape, crop.group, crop.image.tobytes()) for crop in islice(crops, count)]


def test_shapes_per_substance_follow_the_paper():
    assert Counter(SUBSTANCES.values()) == {
        "magnesium_ammonium_phosphate": 1,
        "bilirubin": 1,
        "calcium_carbonate": 2,
        "calcium_oxalate": 5,
        "calcium_phosphate": 1,
        "cystine": 1,
        "uric_acid": 2,
        "ammonium_urate": 2,
    }


def test_441_crops_lie_in_129_uneven_groups(crops):
    sizes = Counter(crop.group for crop in crops)
    assert (len(crops), len(sizes)) == (441, 129)
    assert len(set(sizes.values())) > 3
    assert all(re.fullmatch(r"\w+", group) for group in sizes)


def test_each_group_has_one_shape_and_each_shape_seven_groups(crops):
    groups_per_shape = Counter(shape for shape, _ in {(crop.shape, crop.group) for crop in crops})
    assert groups_per_shape.total() == 129
    assert groups_per_shape.keys() == SUBSTANCES.keys()
    assert min(groups_per_shape.values()) >= 7


def test_images_are_distinct_rgb_squares(crops):
    assert all(crop.image.mode == "RGB" for crop in crops)
    assert all(96 <= crop.image.width == crop.image.height <= 128 for crop in crops)
    assert len({crop.image.tobytes() for crop in crops}) == len(crops)


def test_a_seed_repeats(crops):
    assert fingerprints(render_crops(0)) == fingerprints(crops)


def test_seeds_differ(crops):
    assert set(fingerprints(render_crops(1))).isdisjoint(fingerprints(crops))


def test_border_colour_does_not_predict_the_class_across_groups(crops):
    shapes, groups = [crop.shape for crop in crops], [crop.group for crop in crops]
    assert border_accuracy(crops, shapes, GroupKFold(5), groups) < 0.15  # chance is about 0.07


def test_border_colour_leaks_the_class_when_groups_are_ignored(crops):
    shapes = [crop.shape for crop in crops]
    assert border_accuracy(crops, shapes, KFold(5, shuffle=True, random_state=0)) > 0.6


def test_crystals_are_visible_and_leave_the_border_alone(monkeypatch):
    layers = []
    monkeypatch.setattr("urine_lab.data.synthetic.expose", lambda layer, *_: layers.append(layer))
    assert {crop.shape for crop in render_crops(2)} == SUBSTANCES.keys()
    for layer in layers:
        assert np.abs(border(layer) - 1).max() < 0.02
        assert (layer.mean(axis=2) < 0.7).mean() > 0.004


def test_layers_compose_into_an_image_that_is_not_square():
    rng = np.random.default_rng(0)
    layer = np.hstack([crystal_layer(shape, 48, 18, rng) for shape in SUBSTANCES])
    assert expose(layer, random_lighting(rng), rng).size == (48 * 15, 48)
