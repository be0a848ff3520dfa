"""From a crop to its cluster: the autoencoder's code, its principal components, then HDBSCAN."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import hdbscan
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

from octron_engine.analysis.pattern.autoencoder import Autoencoder
from octron_engine.analysis.pattern.crops import SHAPE
from octron_engine.analysis.settings import PatternSettings
from octron_engine.core.devices import pick_device
from octron_engine.core.progress import Progress
from storage.files import atomic
from storage.patterns import PatternFit, PatternModel


@dataclass
class Clusterer:
    """`points` are the training crops' components. The clusters are found again from them, so nothing is pickled."""

    network: Autoencoder
    mean: np.ndarray
    axes: np.ndarray
    points: np.ndarray
    settings: PatternSettings

    @cached_property
    def _hdbscan(self) -> Any:
        sizes = self.settings.model_dump(include={"min_cluster_size", "min_samples"})
        return hdbscan.HDBSCAN(**sizes, prediction_data=True, core_dist_n_jobs=1).fit(self.points)

    def classify(self, crops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The components of each L* crop, its cluster, and whether it is noise.

        A varied pattern gives more noise than a plain one, so leaving noise out would undercount it. The robust
        method gives noise the nearest cluster; the paper's leaves it as −1.
        """
        points = ((self.network.encode(crops / np.float32(100)) - self.mean) @ self.axes.T).astype(float)
        labels = self._hdbscan.labels_
        if labels.max() < 0:
            return points, np.full(len(points), -1), np.ones(len(points), bool)
        clusters = hdbscan.approximate_predict(self._hdbscan, points)[0]
        noise = clusters < 0
        if self.settings.method == "robust":
            clusters[noise] = labels[labels >= 0][KDTree(self.points[labels >= 0]).query(points[noise])[1]]
        return points, clusters, noise

    @classmethod
    def load(cls, model: PatternModel, device: str) -> "Clusterer":
        tensors, network = load_file(model.folder / "weights.safetensors"), Autoencoder(SHAPE)
        mean, axes, points = (tensors.pop(name).numpy() for name in ("mean", "axes", "points"))
        network.load_state_dict(tensors)
        return cls(network.to(pick_device(device)), mean, axes, points, PatternSettings(**model.fit().settings))


def train(model: PatternModel, crops: np.ndarray, kind: str, settings: PatternSettings, progress: Progress) -> None:
    torch.manual_seed(0)
    network, scaled = Autoencoder(SHAPE).to(pick_device(settings.device)), crops / np.float32(100)
    training, validation = network.learn(
        scaled, settings.epochs, lambda epoch: progress("Training the autoencoder", epoch, settings.epochs)
    )
    codes = network.encode(scaled)
    pca = PCA(2, svd_solver="full").fit(codes)
    clusterer = Clusterer(network, pca.mean_, pca.components_, pca.transform(codes).astype(float), settings)
    tensors = {
        name: torch.from_numpy(getattr(clusterer, name)) for name in ("mean", "axes", "points")
    } | network.state_dict()
    with atomic(model.folder / "weights.safetensors") as temporary:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, temporary)
    clusters = int(clusterer._hdbscan.labels_.max()) + 1
    record = PatternFit(
        settings=settings.model_dump(), kind=kind, training_loss=training, validation_loss=validation, clusters=clusters
    )
    record.write(model.folder / "fit.json")
