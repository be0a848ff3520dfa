"""Picking frames that differ from one another."""

from collections.abc import Collection

import cv2
import numpy as np

from octron_engine.video.reader import VideoReader, evenly_spaced


def diverse_frames(
    reader: VideoReader, count: int, have: Collection[int] = (), barred: Collection[int] = ()
) -> list[int]:
    """Up to `count` frames, each as unlike the earlier picks, and the frames in `have`, as can be found."""
    spread = evenly_spaced(reader.video.frame_count, 4 * count)
    known = sorted(have)[:: max(1, len(have) // 8)]
    numbers, thumbnails = [], []
    for number, image in reader.frames(sorted({*known, *(n for n in spread if n not in barred and n not in have)})):
        small = cv2.resize(cv2.resize(image, (256, 256)), (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
        numbers.append(number)
        thumbnails.append((small - small.mean()).ravel())
    pictures = np.array(thumbnails)
    distance = np.full(len(numbers), np.inf)

    def take(at: int) -> None:
        np.minimum(distance, np.linalg.norm(pictures - pictures[at], axis=1), out=distance)
        distance[at] = -1

    for at in np.flatnonzero(np.isin(numbers, known)).tolist():
        take(at)
    picked: list[int] = []
    while len(picked) < count and distance.max(initial=-1) >= 0:
        picked.append(numbers[at := int(distance.argmax())])
        take(at)
    return picked
