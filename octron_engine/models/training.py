"""What a model family is handed when it trains."""

from dataclasses import dataclass, field

import numpy as np
import torch

from octron_engine.core.progress import Progress
from octron_engine.models.metrics import Comparison
from octron_engine.models.protocol import Detection
from octron_engine.models.unknown import Unknowns
from octron_engine.segment.dataset import Dataset, Sample
from octron_engine.settings import TrainSettings
from storage.models import Model


@dataclass
class Training:
    model: Model
    dataset: Dataset
    unknowns: Unknowns
    settings: TrainSettings
    device: torch.device
    progress: Progress
    notes: list[str] = field(default_factory=list)

    def log_epoch(self, epoch: int, **values: float) -> None:
        """Record an epoch's curves, for the dashboard and for TensorBoard."""
        from tensorboard.summary import Writer

        values = {name: value for name, value in values.items() if np.isfinite(value)}
        self.model.log_epoch({"epoch": epoch, **values})
        writer = Writer(str(self.model.folder / "tensorboard"))
        for name, value in values.items():
            writer.add_scalar(name, value, step=epoch)
        writer.close()


def compare(sample: Sample, predicted: list[Detection], unknown: np.ndarray) -> Comparison:
    """Predictions where the annotation has nothing to say count as neither right nor wrong."""
    truth = [(instance.label.name, instance.mask) for instance in sample.instances]
    silent = {key.label for key in sample.missing}

    def judged(found: Detection) -> bool:
        mask = found.mask
        if any(label == found.label and mask.iou(other) >= 0.5 for label, other in truth):
            return True
        if found.label in silent and all(label != found.label for label, _ in truth):
            return False
        return bool(unknown[mask.y0 :, mask.x0 :][: mask.height, : mask.width][mask.pixels].mean() < 0.5)

    return Comparison(sample.ref, truth, [found for found in predicted if judged(found)])
