"""The peers' own ways of doing the work, each as a whole command. Used by `benchmarks.peers`.

python -m benchmarks.stock yolo WEIGHTS VIDEO BATCH
python -m benchmarks.stock sam VIDEO PROMPTS FRAMES OUT.npz
"""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np


def yolo(weights: str, video: str, batch: str) -> None:
    """Ultralytics' tracker with all the cores, or with half precision on a GPU. It stores nothing."""
    import torch

    from octron_engine.models.yolo.runtime import YOLO

    flags = {"half": True} if torch.cuda.is_available() else {}
    results = YOLO(weights).track(
        video, stream=True, tracker="bytetrack.yaml", batch=int(batch), verbose=False, **flags
    )
    print(sum(len(result) for result in results))


def sam(video: str, prompts: str, frames: str, out: str) -> None:
    """Meta's video predictor on whole frames. Prints the seconds that the last frame took, and saves its masks."""
    import av
    import cv2
    import torch
    from sam2 import sam2_video_predictor
    from sam2.build_sam import build_sam2_video_predictor

    from octron_engine.core.devices import has_bfloat16, pick_device
    from octron_engine.formats.prompts import read_prompts
    from octron_engine.models.hub import sam_weights
    from octron_engine.models.sam.checkpoints import read_state

    device = pick_device()
    predictor = build_sam2_video_predictor("configs/sam2.1/sam2.1_hiera_t.yaml", device=device)
    predictor.load_state_dict(read_state(sam_weights("tiny").find()))
    with av.open(video) as file:
        images = [frame.to_ndarray(format="rgb24") for frame in islice(file.decode(video=0), int(frames) + 1)]
    pixels = torch.from_numpy(np.stack([cv2.resize(image, (1024, 1024)) for image in images])) / 255
    pixels = ((pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(0, 3, 1, 2)
    sam2_video_predictor.load_video_frames = lambda **_: (pixels, *images[0].shape[:2])  # It reads only JPEGs and MP4.
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
        state, times, masks = predictor.init_state(video), [], list[Any]()
        for number, prompted in enumerate(read_prompts(Path(prompts))):
            predictor.add_new_points_or_box(state, 0, number, box=prompted.prompt.box)
        for _, _, logits in predictor.propagate_in_video(state):
            masks.append((logits[:, 0] > 0).cpu().numpy())
            times.append(time.perf_counter())
    np.savez_compressed(out, masks=masks, seconds=np.diff(times))


if __name__ == "__main__":
    {"yolo": yolo, "sam": sam}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
