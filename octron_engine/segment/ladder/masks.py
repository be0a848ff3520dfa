"""Use case: the best masks of a video that the time allows, with a verdict on them."""

from octron_engine.core.progress import Progress, silent
from octron_engine.segment.ladder.order import Order
from octron_engine.segment.parts import Cluster, recoverable, segment_video
from storage.detections import Segmentation
from storage.verdicts import judged


def best_masks(order: Order, progress: Progress = silent, cluster: Cluster | None = None) -> Segmentation:
    """Nothing is done twice for the same model, counts, budget and corrections."""
    choice, video = order.choice, order.video
    if not choice.masks:
        return segment_video(choice, video, progress, cluster)
    if (found := judged(choice.project, video, order.key)) and not recoverable(found):
        return found
    from octron_engine.segment.ladder.judge import judge  # It loads PyTorch.

    return judge(order, progress, cluster)
