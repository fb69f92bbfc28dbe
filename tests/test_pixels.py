"""Image files as microscopes write them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from label_files import load
from PIL import Image, ImageDraw, ImageOps

from urine_lab.data.crops import cut_window
from urine_lab.data.images import decode, read_header

PLAIN = np.random.default_rng(0).integers(120, 256, (24, 32, 3), dtype=np.uint8)
GREY = PLAIN[..., :1].repeat(3, axis=2)
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8)[:, :, None] * np.arange(256, dtype=np.uint8)


def deep(values, bits=12):
    return np.rint(values * ((2**bits - 1) / 255)).astype(np.uint16)


def planes(values):
    return np.moveaxis(values, 2, 0)


FORMS = {
    "planar": (planes(deep(PLAIN)), {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}, PLAIN),
    "alpha": (np.dstack([deep(PLAIN), np.full((24, 32), 65535, np.uint16)]), {"photometric": "rgb"}, PLAIN),
    "empty alpha": (np.dstack([PLAIN, np.zeros((24, 32), np.uint8)]), {"photometric": "rgb"}, PLAIN),
    "float": (np.float32(PLAIN / 255), {"photometric": "rgb"}, PLAIN),
    "float of 255": (np.float32(GREY[..., 0]), {}, GREY),
    "white is zero": (65535 - deep(GREY[..., 0], 16), {"photometric": "miniswhite"}, GREY),
    "8-bit white is zero": (255 - GREY[..., 0], {"photometric": "miniswhite"}, GREY),
    "big-endian": (deep(PLAIN, 14), {"photometric": "rgb", "byteorder": ">", "tile": (16, 16)}, PLAIN),
    "composite": (planes(PLAIN), {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}}, PLAIN),
    "blue first": (
        planes(PLAIN)[::-1],
        {"imagej": True, "metadata": {"axes": "CYX", "LUTs": [BLUE, GREEN, RED]}},
        PLAIN,
    ),
    "ome channels": (
        planes(deep(PLAIN)),
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
        PLAIN,
    ),
    "dim, with its depth": (deep(GREY[..., 0] // 8), {"ome": True, "metadata": {"SignificantBits": 12}}, GREY // 8),
    "dim, with its range": (deep(GREY[..., 0] // 8), {"extratags": [(281, "H", 1, 4095)]}, GREY // 8),
    "palette": (GREY[..., 0], {"colormap": RED * np.uint16(257)}, GREY * [1, 0, 0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_tiff_gives_the_picture(tmp_path, form):
    values, options, picture = FORMS[form]
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    np.testing.assert_array_equal(decode(tmp_path / "a.tif"), picture)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_a_png(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", deep(PLAIN), photometric="rgb", extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(PLAIN)
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(decode(tmp_path / "a.tif"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("axes", "count", "message"), [("ZYX", 4, "slices"), ("TYX", 2, "time"), ("CYX", 2, "2 channels")]
)
def test_a_stack_that_is_not_of_fields_is_refused(tmp_path, axes, count, message):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY[..., 0]] * count), imagej=True, metadata={"axes": axes})
    with pytest.raises(ValueError, match=message):
        read_header(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("hot", [np.s_[3, 3], np.s_[:, 5], np.s_[20:24, 3:8]])
def test_hot_pixels_do_not_darken_a_photo(tmp_path, suffix, hot):
    values, cool = deep(PLAIN), np.ones((24, 32), bool)
    values[hot], cool[hot] = 65535, False
    (tifffile.imwrite if suffix == "tif" else imagecodecs.imwrite)(tmp_path / f"a.{suffix}", values)
    np.testing.assert_array_equal(np.array(decode(tmp_path / f"a.{suffix}"))[cool], PLAIN[cool])


def test_depth_belongs_to_the_camera(tmp_path):
    photos = {
        "bright": deep(PLAIN),
        "dim": deep(PLAIN // 5),
        "other 1": deep(PLAIN[4:], 16),
        "other 2": deep(GREY[4:], 16),
    }
    (tmp_path / "data/rbc").mkdir(parents=True)
    for name, values in photos.items():
        tifffile.imwrite(tmp_path / f"data/rbc/{name}.tif", values, photometric="rgb")
    found = load(tmp_path / "data", independent=True)
    for name, picture in {"bright": PLAIN, "dim": PLAIN // 5, "other 1": PLAIN[4:]}.items():
        np.testing.assert_array_equal(decode(tmp_path / f"data/rbc/{name}.tif", found.depths), picture)

    forced = load(tmp_path / "data", independent=True, bit_depth=16)
    assert forced.images["digest"].equals(found.images["digest"]) and "nearly black: rbc/bright.tif" in forced.notes[0]
    assert list(forced.images["pixels_key"] == found.images["pixels_key"]) == [False, False, True, True]


def test_the_pixel_size_comes_from_ome_and_imagej_tags_but_not_from_a_printers(tmp_path):
    (tmp_path / "data/rbc").mkdir(parents=True)
    tags = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(tmp_path / "data/rbc/a.tif", PLAIN, ome=True, metadata=tags)
    tifffile.imwrite(tmp_path / "data/rbc/b.tif", GREY, imagej=True, resolution=(2, 2), metadata={"unit": "micron"})
    assert list(load(tmp_path / "data", independent=True).images["pixel_size"]) == [0.25, 0.5]
    tifffile.imwrite(tmp_path / "data/rbc/c.tif", PLAIN // 2, resolution=(300, 300), resolutionunit="inch")
    found = load(tmp_path / "data", independent=True)
    assert found.images["pixel_size"].isna().all() and "rbc/c.tif have none" in found.notes[0]


def test_an_oblong_crop_keeps_its_shape():
    image = Image.new("RGB", (128, 32), (200, 190, 180))
    ImageDraw.Draw(image).ellipse((8, 2, 120, 30), "black")
    crop = cut_window(image, (0, 0, 128, 32), 64)
    dark = crop[0] < 100
    assert dark.any(axis=0).sum() / dark.any(axis=1).sum() == pytest.approx(4, abs=0.3)
    assert list(crop[:, 0, 0]) == [200, 190, 180]
