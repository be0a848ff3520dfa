"""From points, a box or an outline in one frame to a mask."""

from dataclasses import astuple

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.sam.follow import Sighting
from octron_engine.models.sam.sam import Sam
from octron_engine.models.sam.windows import BODY_LENGTHS, Window
from octron_engine.video.container import Image
from storage.annotations import Prompt
from storage.masks import Mask

HINT_LOGIT = 6.0  # How firmly a mask is put to SAM 2. The higher, the less it is redrawn.


def mask_from_prompt(
    sam: Sam, image: Image, prompt: Prompt, current: Mask | None = None, length: float | None = None
) -> tuple[Mask | None, Prompt]:
    """The mask, and the prompt with the window that was used.

    `current` is a mask that the prompt corrects; `length` is how long such an object usually is, if known.
    """
    outline = shapes.polygon(np.array(prompt.outline), image.shape[1], image.shape[0]) if prompt.outline else None
    box = np.reshape(prompt.box or (outline.box if outline else ()), (-1, 2))  # Its two corners, or none.
    included = [point[:2] for point in prompt.points if point[2]]
    anchors = np.array([*included, *box, *np.reshape(current.box if current else (), (-1, 2))], float)
    if not len(anchors):
        return None, prompt
    low, high = anchors.min(axis=0), anchors.max(axis=0)
    if len(box):  # A box must hold every point that was asked for.
        box = np.array([np.min([*box, *included], axis=0), np.max([*box, *included], axis=0)])
    elif not included:
        box = np.array([low, high])
    centre, span, sized = (low + high) / 2, float((high - low).max()), len(box) or current

    def ask(window: Window, size: int) -> Mask | None:
        points = [*box, *(point[:2] for point in prompt.points)]
        kinds = [*(2, 3)[: len(box)], *(int(point[2]) for point in prompt.points)]
        hints = None
        if current:
            soft = cv2.resize(window.crop_mask(current, size).astype(np.float32), None, fx=0.25, fy=0.25)
            hints = (2 * soft[None] - 1) * HINT_LOGIT
        encoded = sam.encode_cached(window.crop(image, size))
        answer = sam.from_points(encoded, window.to_input(np.array(points), size)[None], np.array([kinds]), hints)[0]
        mask = window.to_mask(answer.logits)
        if mask and outline:
            inside = outline.window(mask.x0, mask.y0, mask.width, mask.height)
            mask = Mask.trimmed(mask.pixels & inside, mask.x0, mask.y0)
        return shapes.tidied(mask) if mask else None

    def settle(window: Window, size: int) -> tuple[Mask | None, Window]:
        """Widen the window until the object fits in it."""
        while (mask := ask(window, size)) and window.cuts(mask, image):
            window = Window.around(centre, window.side, image)
        return mask, window

    window = Window(*prompt.window) if prompt.window else None
    if window is None or not window.holds(anchors):
        if not (sized or length):  # Clicks say nothing of size: take a quick, wide look first.
            wide = Window.around(centre, max(span, max(image.shape) / 4 / BODY_LENGTHS), image)
            if rough := settle(wide, sam.base_size)[0]:
                centre, length = np.reshape(rough.box, (2, 2)).mean(axis=0), 1.2 * shapes.extent(rough)
        window = Window.around(centre, span if sized else max(span, length or 0), image)
    mask, window = settle(window, sam.base_size * (2 if sam.device.type == "cpu" else 4))
    return mask, prompt.model_copy(update={"window": astuple(window)})


def refine(sam: Sam, image: Image, masks: list[Mask]) -> list[Sighting]:
    """SAM 2's version of rough masks, each given to it as a mask prompt with its box."""
    size, refined = sam.base_size, []
    for start in range(0, len(masks), sam.batch):
        batch = masks[start : start + sam.batch]
        # The object's place is known, so the window can be tighter, and the mask finer, than when following it.
        windows = [Window.around(np.reshape(m.box, (2, 2)).mean(axis=0), 0.7 * shapes.extent(m), image) for m in batch]
        pairs = list(zip(windows, batch, strict=True))
        boxes = np.stack([window.to_input(np.reshape(mask.box, (2, 2)), size) for window, mask in pairs])
        hints = np.stack([(2 * window.crop_mask(mask, size // 4) - 1) * HINT_LOGIT for window, mask in pairs])
        encoded = sam.encode([window.crop(image, size) for window in windows])
        answers = sam.from_points(encoded, boxes, np.tile([2, 3], (len(batch), 1)), hints)
        for window, answer in zip(windows, answers, strict=True):
            found = window.to_mask(answer.logits)
            refined.append(Sighting(found and shapes.tidied(found), None, None, answer.quality))
    return refined
