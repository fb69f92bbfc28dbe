"""The Lightning module that selects, scales and classifies cached features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from sklearn.preprocessing import StandardScaler

from urine_lab.data.crops import Crops, Particles, extents_of
from urine_lab.errors import UserError
from urine_lab.features.blocks import Block, ImageBlock, Network, Size
from urine_lab.features.extraction import Extraction, View
from urine_lab.features.mrmr import MRMR
from urine_lab.models.estimators import TRUSTED_TYPES, class_scores, make_estimator
from urine_lab.models.weights import load_weights, save_weights
from urine_lab.storage import array_digest, cached, digest
from urine_lab.tasks.base import Curves, Graph, Job
from urine_lab.tasks.hybrid import Hybrid
from urine_lab.tasks.lightning import quiet_trainer

FITTED_FILE = "fitted.skops"
Features = dict[str, np.ndarray]  # by block


class HybridModule(LightningModule):
    """Takes the training set as one batch: nothing here is learnt by gradient descent."""

    def __init__(self, settings: Hybrid, n_classes: int, seed: int = 0, cache: Path | None = None) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.n_classes, self.seed, self.cache = settings, n_classes, seed, cache
        self.columns: dict[str, Any] = {}
        self.scaler: Any = None
        self.estimator: Any = None

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: tuple[Features, np.ndarray]) -> None:
        features, targets = batch
        settings = self.settings
        self.columns = {name: self._select(block, features[name], targets) for name, block in settings.active.items()}
        joined = self._join(features)
        self.scaler = StandardScaler(copy=False).fit(joined)
        estimator = make_estimator(settings.classifier, settings.classifiers[settings.classifier], self.seed)
        self.estimator = estimator.fit(self._scale(joined), targets)

    def forward(self, features: Features) -> np.ndarray:
        return class_scores(self.estimator, self._scale(self._join(features)), self.n_classes)

    def _join(self, features: Features) -> np.ndarray:
        return np.hstack([features[name].take(columns, axis=1) for name, columns in self.columns.items()])

    def _scale(self, joined: np.ndarray) -> np.ndarray:
        weights = [np.full(len(kept), self.settings.active[name].weight) for name, kept in self.columns.items()]
        scaled = self.scaler.transform(joined)
        scaled *= np.concatenate(weights).astype(np.float32)
        return scaled

    def _select(self, block: Block, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if block.keep is None:
            return np.arange(features.shape[1])
        assert self.cache is not None
        # Named by the very rows that it is fitted on, so that only the same training set can reuse it.
        name = digest(block.keep, self.settings.criterion, array_digest(features), array_digest(targets))
        selector = MRMR(block.keep, self.settings.criterion)
        return cached(
            self.cache / "selections" / f"{name}.npy",
            lambda scratch: np.save(scratch, selector.fit(features, targets).get_support(True)),
            np.load,
        )


@dataclass(frozen=True)
class FittedHybrid:
    module: HybridModule
    job: Job[Crops]
    curves: Curves = field(default_factory=dict)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.module(_cached_features(self.module.settings, self.job, rows, [None]))

    def save(self, folder: Path) -> None:
        import skops.io  # slow to import, and most runs save nothing

        module = self.module
        save_weights(_extractors(module.settings, load=True), folder)
        parts = {"columns": module.columns, "scaler": module.scaler, "estimator": module.estimator}
        skops.io.dump(parts, folder / FITTED_FILE)


def _extractors(settings: Hybrid, *, load: bool) -> torch.nn.ModuleDict:
    blocks = {name: block for name, block in settings.active.items() if isinstance(block, ImageBlock)}
    return torch.nn.ModuleDict({name: block.extractor(load=load) for name, block in blocks.items()})


def _cached_features(settings: Hybrid, job: Job[Crops], rows: np.ndarray, views: list[View | None]) -> Features:
    def read(block: Block, view: View | None) -> np.ndarray:
        if isinstance(block, ImageBlock):
            return Extraction(block, view, job.data, job.cache).read(rows)
        return Size.measure(extents_of(job.data)[rows])

    return {name: np.vstack([read(block, view) for view in views]) for name, block in settings.active.items()}


def fit_hybrid(settings: Hybrid, job: Job[Crops]) -> FittedHybrid:
    views = settings.training_views(job)
    batch = _cached_features(settings, job, job.train, views), np.tile(job.data.targets[job.train], len(views))
    module = HybridModule(settings, len(job.data.trained_classes), job.split_seed, job.cache)
    quiet_trainer("cpu", max_epochs=1).fit(module, iter([batch]))
    return FittedHybrid(module, job)


def load_hybrid(
    settings: Hybrid,
    folder: Path,
    n_classes: int,
    exported: Mapping[str, Callable[[np.ndarray], np.ndarray]] | None = None,
) -> Callable[[Particles], np.ndarray]:
    import skops.io

    try:
        parts = skops.io.load(folder / FITTED_FILE, trusted=TRUSTED_TYPES)
    except skops.io.exceptions.UntrustedTypesFoundException as error:
        raise UserError(f"{folder / FITTED_FILE} holds types that Urine Lab never saves. Do not use it.") from error
    module = HybridModule(settings, n_classes)
    module.columns, module.scaler, module.estimator = parts["columns"], parts["scaler"], parts["estimator"]
    graphs = hybrid_graphs(settings, folder) if exported is None else {}
    networks = exported or {name: _on_arrays(graph.network) for name, graph in graphs.items()}

    def measure(name: str, block: Block, particles: Particles) -> np.ndarray:
        if not isinstance(block, ImageBlock):
            return Size.measure(particles.extents)
        extract = networks[name] if name in networks else _on_arrays(_FromBytes(block.extractor(load=False)))
        return extract(particles.cut(block.size))

    return lambda particles: module({name: measure(name, block, particles) for name, block in settings.active.items()})


class _FromBytes(torch.nn.Sequential):
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return super().forward(pixels.float())


def _on_arrays(network: torch.nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    return torch.inference_mode()(lambda pixels: network(torch.from_numpy(pixels)).numpy())


def hybrid_graphs(settings: Hybrid, folder: Path) -> dict[str, Graph]:
    """Only its networks: LBP's exact arithmetic and scikit-learn's classifiers stay in Python."""
    extractors = _extractors(settings, load=False)
    load_weights(extractors, folder)
    return {
        name: Graph(_FromBytes(extractors[name]), torch.zeros(2, 3, block.size, block.size, dtype=torch.uint8), (0,))
        for name, block in settings.active.items()
        if isinstance(block, Network)
    }
