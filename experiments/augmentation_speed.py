"""Images a second on one core, for the 11 operations: our default back end, Augmentor and Albumentations.

All start from the same uint8 crops in memory and end with images of the network's size.

    python -m experiments.augmentation_speed
"""

import os
import time
from collections.abc import Callable

import Augmentor
import numpy as np
import pandas as pd
import torch
from PIL import Image
from threadpoolctl import threadpool_limits

from experiments.common import configured, publish
from urine_lab.augment.backends import Augmenter, source_side
from urine_lab.augment.policy import Policy
from urine_lab.data.synthetic import render_crops

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
ROUNDS, BATCH = 7, 16
Work = Callable[[], int]  # returns the number of images made


def ours(policy: Policy, crops: np.ndarray, size: int) -> Work:
    sources, samples = torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous(), np.arange(10 * len(crops))
    augmenter = Augmenter(policy, size, seed=0)
    return lambda: sum(map(len, augmenter.batches(sources, samples % len(crops), samples, BATCH)))


def augmentor(policy: Policy, crops: np.ndarray, size: int) -> Work:
    pipeline, images = Augmentor.Pipeline(), [Image.fromarray(crop) for crop in crops]
    for operation in policy.active().values():
        twin = operation.in_augmentor(crops.shape[1])
        twin.probability = operation.probability
        pipeline.add_operation(twin)
    pipeline.resize(1, size, size)
    transform = pipeline.torch_transform()
    return lambda: len([np.asarray(transform(image).convert("RGB")) for image in images])


def albumentations(policy: Policy, crops: np.ndarray, size: int) -> Work:
    import albumentations as a
    import cv2

    cv2.setNumThreads(1)
    o, side = policy.operations, crops.shape[1]
    kept, turn = int(side * o.random_crop.side_fraction), o.shear.max_degrees
    contrast, color, brightness = (
        (e.min_factor, e.max_factor) for e in (o.random_contrast, o.random_color, o.random_brightness)
    )
    transform = a.Compose(
        [
            a.Perspective(scale=(0, o.skew.magnitude / 2), p=o.skew.probability),
            a.Affine(shear=(-turn, turn), p=o.shear.probability),
            a.Affine(scale=(o.zoom.min_factor, o.zoom.max_factor), keep_ratio=True, p=o.zoom.probability),
            a.RandomRotate90(p=o.rotate_random_90.probability),
            a.OneOf([a.HorizontalFlip(), a.VerticalFlip()], p=o.flip_random.probability),
            a.RandomCrop(kept, kept, p=o.random_crop.probability),
            a.GridDistortion(o.random_distortion.grid, p=o.random_distortion.probability),
            a.Resize(size, size),
            a.RandomBrightnessContrast(0, (contrast[0] - 1, contrast[1] - 1), p=o.random_contrast.probability),
            a.ColorJitter((1, 1), (1, 1), color, (0, 0), p=o.random_color.probability),
            a.RandomBrightnessContrast((brightness[0] - 1, brightness[1] - 1), 0, p=o.random_brightness.probability),
            a.ToGray(p=o.greyscale.probability),
        ]
    )
    return lambda: len([transform(image=crop)["image"] for crop in crops])


def rate(work: Work) -> float:
    start = time.perf_counter()
    return work() / (time.perf_counter() - start)


def main() -> None:
    settings = configured("aug=all")["aug"]
    policy = Policy.model_validate({key: settings[key] for key in Policy.model_fields})
    images, rows = [crop.image for crop in render_crops(seed=0)], []
    torch.set_num_threads(1)
    for side, size in [(source_side(64), 64), (source_side(60), 60), (60, 60), (source_side(224), 224)]:
        crops = np.stack([np.asarray(image.resize((side, side))) for image in images[: 441 if size < 100 else 64]])
        works = {make.__name__: make(policy, crops, size) for make in (ours, augmentor, albumentations)}
        with threadpool_limits(1):
            # In turns, so that a slow moment of the machine hits all three.
            rates = pd.DataFrame([{name: rate(work) for name, work in works.items()} for _ in range(ROUNDS)]).median()
        ratios = {f"times_{peer}": round(rates["ours"] / rates[peer], 1) for peer in ("augmentor", "albumentations")}
        rows.append({"source_px": side, "output_px": size, **rates.round().astype(int), **ratios})
    publish("augmentation_speed", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
