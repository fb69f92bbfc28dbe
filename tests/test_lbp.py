import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, zoom
from skimage.feature import local_binary_pattern

from urine_lab.features.lbp import lbp_codes, lbp_histograms


def noise(*shape, levels=256):
    return np.random.default_rng(0).integers(0, levels, shape, dtype=np.uint8)


def reference_codes(images):
    return np.stack([local_binary_pattern(image, 8, 1, "nri_uniform") for image in images]).astype(np.uint8)


IMAGES = {
    "noise": lambda: noise(3, 224, 224),
    "few levels": lambda: noise(2, 224, 224, levels=3) + 200,
    "flat at every level": lambda: np.tile(np.arange(256, dtype=np.uint8)[:, None, None], (1, 18, 18)),
    "flat and large": lambda: np.tile(np.uint8([7, 173, 255])[:, None, None], (1, 224, 224)),
    "smooth": lambda: gaussian_filter(noise(2, 224, 224), (0, 6, 6)),
    "ramp": lambda: np.indices((1, 128, 128)).sum(axis=0).astype(np.uint8),
    "upscaled, linear": lambda: zoom(noise(2, 14, 14), (1, 16, 16), order=1),
    "upscaled, nearest": lambda: zoom(noise(2, 28, 28), (1, 8, 8), order=0),
    "wide": lambda: noise(2, 5, 1100, levels=2) + 90,
    "one pixel": lambda: noise(9, 1, 1, levels=2),
    "transposed view": lambda: noise(2, 40, 24).transpose(0, 2, 1),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_codes_equal_scikit_image(kind):
    images = IMAGES[kind]()
    np.testing.assert_array_equal(lbp_codes(torch.from_numpy(images)).numpy(), reference_codes(images))


@pytest.mark.parametrize(("shape", "cell"), [((5, 224, 224), 32), ((3, 20, 30), 10)])
def test_histograms_are_normalised_row_major_cells(shape, cell):
    images = noise(*shape)
    expected = [
        np.concatenate([
            np.bincount(codes[top : top + cell, left : left + cell].ravel(), minlength=59) / cell**2
            for top in range(0, shape[1], cell)
            for left in range(0, shape[2], cell)
        ])
        for codes in reference_codes(images)
    ]  # fmt: skip
    histograms = lbp_histograms(torch.from_numpy(images), cell)
    assert histograms.dtype == torch.float32
    np.testing.assert_allclose(histograms.numpy(), expected, rtol=1e-6)


def test_empty_batch_keeps_the_feature_count():
    assert lbp_histograms(torch.zeros(0, 224, 224, dtype=torch.uint8)).shape == (0, 2891)


@pytest.mark.parametrize(
    ("grey", "cell", "message"),
    [
        (torch.zeros(1, 32, 32), 32, "uint8"),
        (torch.zeros(32, 32, dtype=torch.uint8), 32, "shape"),
        (torch.zeros(1, 60, 64, dtype=torch.uint8), 32, "do not tile"),
        (torch.zeros(1, 32, 32, dtype=torch.uint8), 0, "do not tile"),
    ],
)
def test_bad_input_is_refused(grey, cell, message):
    with pytest.raises(ValueError, match=message):
        lbp_histograms(grey, cell)
