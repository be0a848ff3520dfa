"""Head-up pictures of an animal's lightness, with everything else mid-grey."""

from collections.abc import Iterator

import cv2
import numpy as np
import pandas as pd

from octron_engine.analysis.settings import Method
from octron_engine.core import shapes
from octron_engine.core.crops import rotated_crop
from octron_engine.trajectories.loader import Trajectories, body_masks
from octron_engine.video.reader import VideoReader

SHAPE = (72, 48)
BACKGROUND = 50


def lightness_crops(trial: Trajectories, rows: pd.DataFrame, method: Method) -> Iterator[np.ndarray]:
    """(72, 48) arrays of L*, from 0 to 100, for rows in order of frame.

    The robust method stretches every body to fill the crop and trims its rim, so that clusters follow the skin rather
    than the animal's size, its posture or the ground beside it.
    """
    typical, masks = float(trial.rows.length.median()), body_masks(trial.segmentation, rows)
    with VideoReader(trial.project, trial.video) as reader:
        for frame, own in rows.groupby("frame"):
            image = reader.read(int(frame))
            for heading, mask in zip(own.heading, masks, strict=False):
                pixels = image[mask.y0 :, mask.x0 :][: mask.height, : mask.width].astype(np.float32) / 255
                lightness, cover = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)[..., 0], shapes.as_bytes(mask)
                y, x = np.nonzero(cover)
                centre, steps = np.array([x.mean(), y.mean()]), np.full(2, 1.3 * typical / SHAPE[0])
                if method == "robust":
                    along = ((x - centre[0]) + 1j * (y - centre[1])) * np.exp(-1j * heading)
                    steps = 4.6 * (np.array([along.imag.std(), along.real.std()]) + 0.3) / SHAPE[::-1]
                    rim = shapes.disk(max(1, round(shapes.thickness(mask) / 12)))
                    cover = cv2.erode(cover, rim, borderType=cv2.BORDER_CONSTANT, borderValue=0)
                yield BACKGROUND + rotated_crop(
                    (lightness - BACKGROUND) * cover, centre, heading + np.pi / 2, steps, SHAPE[::-1]
                )
