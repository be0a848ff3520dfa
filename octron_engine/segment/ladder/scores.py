"""How good a model's mask is, going by SAM 2's."""

from octron_engine.core.shapes import agreement
from storage.masks import Mask


def scores(mask: Mask | None, outline: Mask | None, quality: float) -> tuple[float, float]:
    """The IoU to expect with the true animal, and the agreement with SAM 2's `outline` of that `quality`.

    The model learnt from SAM 2 and shares some of its errors, so their own IoU is a little too kind.
    """
    return mask.iou(outline) * quality**0.5 if mask and outline else 0, agreement(mask, outline)
