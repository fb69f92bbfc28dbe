"""The study as one would assemble it from Hydra, Lightning, timm, Augmentor and MLflow. It imports nothing of ours.

python experiments/study_peer.py -m +folder=FOLDER +epochs=10 +aug=all,none +split=0,1,2

FOLDER is written by experiments.study_speed. With +steps=N for +epochs, it has our network and batch.
"""

import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

import Augmentor
import hydra
import pandas as pd
import pytorch_lightning as pl
import timm
import torch
from omegaconf import DictConfig
from PIL import Image
from pytorch_lightning.loggers import MLFlowLogger
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

SIZE, BATCH, OUR_BATCH = 64, 32, 16
SCORED_TOGETHER = 256 if torch.cuda.is_available() else BATCH
LOADERS = min(8, max(1, len(os.sched_getaffinity(0)) - 1))


OPERATIONS = {
    "skew": (0.5, 0.2),
    "shear": (0.5, 10, 10),
    "zoom": (0.5, 1.0, 1.2),
    "rotate_random_90": (0.75,),
    "flip_random": (0.5,),
    "crop_random": (0.5, 0.85),
    "random_distortion": (0.5, 4, 4, 2),
    "random_contrast": (0.5, 0.7, 1.3),
    "random_color": (0.5, 0.7, 1.3),
    "random_brightness": (0.5, 0.8, 1.2),
    "greyscale": (0.1,),
}


def pipeline_of(arm: str) -> Augmentor.Pipeline:
    """`all`, `none` or `without_<operation>`."""
    pipeline = Augmentor.Pipeline()
    for name, arguments in OPERATIONS.items():
        if arm not in ("none", f"without_{name}"):
            getattr(pipeline, name)(*arguments)
    return pipeline


class Crops(Dataset):
    """Decoded once, and kept at 1.5 times the network's size."""

    def __init__(self, folder: Path, rows: pd.DataFrame, arm: str) -> None:
        self.images = [Image.open(folder / name).resize((SIZE * 3 // 2,) * 2) for name in rows["file"]]
        self.labels = rows["label"].tolist()
        self.operations = pipeline_of(arm).torch_transform()
        normalise = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        self.to_tensor = transforms.Compose([transforms.Resize((SIZE, SIZE)), transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.to_tensor(self.operations(self.images[index]).convert("RGB")), self.labels[index]


def like_ours(classes: int) -> nn.Module:
    """MobileNetV2 up to stride 16, frozen up to stride 4."""
    whole: Any = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True)
    early = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:2]).requires_grad_(False)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(96), nn.Linear(96, classes)
    return nn.Sequential(early, *whole.blocks[2:5], *head)


class Classifier(pl.LightningModule):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def training_step(self, batch: Any) -> torch.Tensor:
        loss = functional.cross_entropy(self.network(batch[0]), batch[1], label_smoothing=0.1)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch: Any) -> None:
        self.log("val_accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def test_step(self, batch: Any) -> None:
        self.log("test_accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, int(self.trainer.estimated_stepping_batches))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


@hydra.main(version_base="1.3")
def main(config: DictConfig) -> None:
    pl.seed_everything(config.split, verbose=False)
    folder = Path(config.folder)
    rows = pd.read_csv(folder / "crops.csv")
    train, val, test = (
        Crops(folder, rows[rows[f"split_{config.split}"] == part], config.aug if part == "train" else "none")
        for part in ("train", "val", "test")
    )
    logger = MLFlowLogger("peer", tracking_uri=f"sqlite:///{folder}/mlflow.db", artifact_location=str(folder))
    logger.log_hyperparams({str(key): value for key, value in config.items()})
    quiet: dict[str, Any] = {"enable_progress_bar": False, "enable_model_summary": False}
    classes, options = rows["label"].nunique(), {"devices": 1, "enable_checkpointing": False, **quiet}
    if steps := config.get("steps"):
        model, batch = Classifier(like_ours(classes)), OUR_BATCH
        options |= {"max_steps": steps, "val_check_interval": steps // 5, "check_val_every_n_epoch": None}
    else:
        model, batch = Classifier(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)), BATCH
        options |= {"max_epochs": config.epochs}
    trainer = pl.Trainer(logger=logger, precision="bf16-mixed" if torch.cuda.is_available() else 32, **options)
    # Augmentor's transform cannot be pickled, and forked loaders start soonest anyway.
    loading: dict[str, Any] = {"num_workers": LOADERS, "persistent_workers": True, "multiprocessing_context": "fork"}
    batches = DataLoader(train, batch, shuffle=True, drop_last=True, **loading)
    trainer.fit(model, batches, DataLoader(val, SCORED_TOGETHER))
    (scores,) = trainer.test(model, DataLoader(test, SCORED_TOGETHER), verbose=False)
    with (folder / "scores.csv").open("a") as file:
        print(config.aug, scores["test_accuracy"], sep=",", file=file)


if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # Hydra 1.3 has a help text that argparse refuses since Python 3.14.
    with patch("argparse.ArgumentParser._check_help", create=True):
        main()
