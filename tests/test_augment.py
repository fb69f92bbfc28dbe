"""Augmentor is the oracle: it makes its own draws, and the two back ends must give the same distribution."""

import numpy as np
import pytest
import torch
from helpers import config
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats

from urine_lab.augment.backends import Augmenter, shrink, source_side
from urine_lab.augment.draws import uniform
from urine_lab.augment.kinds import Geometric
from urine_lab.augment.operations import Operations
from urine_lab.augment.policy import Policy
from urine_lab.data.crops import cut_window
from urine_lab.tasks.step_data import sample_order

VISIBLE = ["aug.operations.noise.max_deviation=20", "aug.operations.defocus.max_sigma=3"]
SETTINGS = config(*VISIBLE).aug.model_dump(exclude={"arms"})
NAMES = list(Operations.model_fields)
GEOMETRIC = [name for name in NAMES if issubclass(Operations.model_fields[name].annotation, Geometric)]
SIZE = 32


def policy(use=NAMES, backend="torch", **changed):
    operations = {name: values | changed for name, values in SETTINGS["operations"].items()}
    return Policy(**SETTINGS | {"use": use, "backend": backend, "operations": operations})


def augment(image, count, chosen, seed=0, size=SIZE, samples=None):
    sources = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]
    samples = np.arange(count) if samples is None else samples
    return torch.cat(list(Augmenter(chosen, size, seed).batches(sources, np.zeros(count, int), samples, 50))).numpy()


def ramp(side):
    """Red and green hold each pixel's x and y, so that a result shows where its pixels came from."""
    x, y = np.meshgrid(*[(np.arange(side) + 0.5) / side * 255] * 2)
    return Image.fromarray(np.dstack([x, y, np.full_like(x, 255)]).round().astype(np.uint8))


def texture(side, grain=4.0):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(side, side, 3)), (grain, grain, 0))
    return Image.fromarray((field / field.std() * 45 + [170, 140, 110]).clip(0, 255).astype(np.uint8))


def probes(images):
    return images[:, :, [1, 8, 15, 30]][:, :, :, [1, 8, 15, 30]].reshape(len(images), -1)


def distance(ours, theirs):
    """The largest earth mover's distance between the two, at any probed pixel, in grey levels."""
    return max(stats.wasserstein_distance(a, b) for a, b in zip(probes(ours).T, probes(theirs).T, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_each_operation_means_the_same_in_both_back_ends(name):
    image, count = (ramp(180) if name in GEOMETRIC else texture(128, grain=12)), 1200 if name == "rotate" else 500
    ours, theirs = (augment(image, count, policy([name], backend, probability=1)) for backend in ("torch", "augmentor"))
    effect = distance(theirs, augment(image, 1, policy([])))
    assert effect > 3
    assert distance(ours, theirs) < max(2, 0.15 * effect)  # sampling noise, and Augmentor's rounding
    assert ours.std(axis=0).mean() == pytest.approx(theirs.std(axis=0).mean(), rel=0.1, abs=0.01)


@pytest.mark.parametrize("name", ["rotate_random_90", "flip_random", "greyscale"])
def test_discrete_operations_give_the_same_set_of_images(name):
    ours, theirs = (
        augment(ramp(SIZE), 40, policy([name], backend, probability=1)) for backend in ("torch", "augmentor")
    )
    gaps = np.abs(ours[:, None] - theirs[None]).max(axis=(2, 3, 4))
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) <= 1


def test_defocus_is_scipys_gaussian_blur_away_from_the_rim():
    image, chosen = texture(SIZE, grain=1), policy(["defocus"], probability=1)
    sigmas = 3 * (1 - chosen.draw("defocus", 0, np.arange(5))[1][:, 0])
    for ours, sigma in zip(augment(image, 5, chosen), sigmas, strict=True):
        theirs = ndimage.gaussian_filter(np.array(image, float).transpose(2, 0, 1), (0, sigma, sigma))
        np.testing.assert_allclose(ours[:, 12:-12, 12:-12], theirs[:, 12:-12, 12:-12], atol=0.1)


@pytest.mark.parametrize(("image", "use"), [(ramp(200), GEOMETRIC), (texture(200, grain=5), NAMES)])
def test_the_cached_pipeline_matches_augmentor_on_native_size_images(image, use):
    cached = cut_window(image, (0, 0, *image.size), source_side(SIZE)).transpose(1, 2, 0)
    ours, theirs = augment(cached, 600, policy(use)), augment(image, 600, policy(use, "augmentor"))
    assert distance(ours, theirs) < 11
    assert np.abs(np.diff(ours)).mean() == pytest.approx(np.abs(np.diff(theirs)).mean(), rel=0.08)


def test_crop_and_zoom_keep_detail_that_shrinking_first_would_lose():
    image = texture(200, grain=2.5)

    def sharpness(side, backend):
        source = image.resize((side, side))
        zoomed = augment(source, 100, policy(["zoom", "random_crop"], backend, probability=1))
        return np.abs(np.diff(zoomed, n=2)).mean()

    native = sharpness(200, "augmentor")
    assert sharpness(source_side(SIZE), "torch") > 0.75 * native
    assert sharpness(SIZE, "torch") < 0.6 * native


@pytest.mark.parametrize("backend", ["torch", "augmentor"])
@pytest.mark.parametrize("probability", [0, 0.1, 0.5, 1])
def test_probabilities_are_exact(backend, probability):
    images = augment(ramp(8), 4000, policy(["greyscale"], backend, probability=probability), size=4)
    fired = (np.ptp(images, axis=1).max(axis=(1, 2)) < 1).mean()
    assert fired == pytest.approx(probability, abs=0.025 * (0 < probability < 1))


@pytest.mark.parametrize("backend", ["torch", "augmentor"])
@pytest.mark.parametrize("name", NAMES)
def test_removing_an_operation_leaves_the_others_draws(backend, name):
    full, rest = policy(backend=backend), policy([other for other in NAMES if other != name], backend)
    fired, _ = full.draw(name, 0, np.arange(40))
    change = np.abs(augment(texture(48), 40, full) - augment(texture(48), 40, rest)).max(axis=(1, 2, 3))
    assert change[~fired].max() < 0.05
    assert change[fired].max() > 1


@pytest.mark.parametrize("backend", ["torch", "augmentor"])
def test_an_image_depends_only_on_its_seed_and_sample_id(backend):
    image, chosen = texture(48), policy(backend=backend)
    first = augment(image, 60, chosen)
    np.testing.assert_allclose(augment(image, 2, chosen, samples=np.array([57, 3])), first[[57, 3]], atol=0.01)
    assert np.abs(augment(image, 60, chosen, seed=1) - first).mean() > 5


def test_without_operations_training_and_evaluation_see_the_same_pixels():
    image = np.array(texture(48))
    plain = shrink(torch.from_numpy(image).permute(2, 0, 1)[None], SIZE).numpy()
    np.testing.assert_allclose(augment(image, 1, policy([])), plain, atol=0.01)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["torch", "augmentor"]))
def test_every_operation_takes_a_crop_of_any_shape(width, height, backend):
    source = cut_window(texture(16).resize((width, height)), (0, 0, width, height), 24).transpose(1, 2, 0)
    images = augment(source, 3, policy(backend=backend, probability=1), size=16)
    assert images.shape == (3, 3, 16, 16)
    assert images.min() >= 0 and images.max() <= 255.001


def test_draws_are_uniform_and_unrelated():
    numbers = np.hstack([uniform(0, stream, np.arange(20_000), 3) for stream in ("zoom", "skew")])
    assert min(stats.kstest(column, "uniform").pvalue for column in numbers.T) > 0.001
    lagged = np.hstack([numbers[1:], numbers[:-1]])
    assert np.abs(np.corrcoef(lagged.T) - np.eye(12)).max() < 0.03


def test_a_pool_shows_the_same_images_in_each_epoch_and_fresh_draws_never_repeat():
    crops, samples = sample_order(n_train=7, n_images=21, length=63, seed=0)
    epochs = [sorted(zip(samples[i : i + 21], crops[i : i + 21], strict=True)) for i in (0, 21, 42)]
    assert epochs[0] == epochs[1] == epochs[2]
    assert list(samples[:21]) != list(samples[21:42])
    assert np.bincount(crops).tolist() == [9] * 7
    assert len(set(sample_order(7, None, 63, 0)[1])) == 63
