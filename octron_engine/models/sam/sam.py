"""SAM 2.1 run on batches of windows, at whatever input size suits them."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from octron_engine.core.devices import fast_math, pick_device
from octron_engine.core.progress import Progress, silent
from octron_engine.models.hub import sam_weights
from octron_engine.models.sam.checkpoints import CONFIGS, read_state
from octron_engine.settings import SamSettings
from storage.errors import UserError

_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1) * 255
_STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1) * 255
_OVERRIDES = [
    "++model.sam_mask_decoder_extra_args.dynamic_multimask_via_stability=true",
    "++model.binarize_mask_from_pts_for_mem_enc=true",
    "++model.image_encoder.neck.position_encoding.warmup_cache=false",
    "++model.memory_encoder.position_encoding.warmup_cache=false",
]
LOOK_S = 0.1  # Of two processor cores, to find one object in a window of 224 pixels.
GPU_GAIN = 10  # A cautious guess at how much quicker a GPU is.
RECENT = 4  # SAM 2 attends to this many earlier frames, besides the prompted ones. Each one slows every step.


@dataclass(frozen=True)
class Encoded:
    """The image encoder's output for a batch of crops of one size."""

    size: int
    features: list[torch.Tensor]
    positions: list[torch.Tensor]
    shapes: list[tuple[int, int]]


class Memory(NamedTuple):
    """What SAM 2 remembers of one object in one frame."""

    features: torch.Tensor
    position: torch.Tensor
    pointer: torch.Tensor


@dataclass(frozen=True)
class Answer:
    """Mask logits at a quarter of the input size, and the memory of them if one was asked for.

    `quality` is the IoU that SAM 2 expects the mask to have.
    """

    logits: np.ndarray
    quality: float
    memory: Memory | None


def _stacked(memories: Sequence[Memory]) -> dict[str, Any]:
    features, positions, pointers = (torch.cat(tensors) for tensors in zip(*memories, strict=True))
    return {"maskmem_features": features, "maskmem_pos_enc": [positions], "obj_ptr": pointers}


class Sam:
    def __init__(self, size: str, checkpoint: Path, device: torch.device) -> None:
        from sam2.build_sam import build_sam2

        config = f"configs/sam2.1/sam2.1_hiera_{CONFIGS[size]}.yaml"
        model = build_sam2(config, device="cpu", hydra_overrides_extra=_OVERRIDES, apply_postprocessing=False)
        try:
            model.load_state_dict(read_state(checkpoint))
        except (RuntimeError, KeyError) as error:
            raise UserError(f"{checkpoint} does not hold SAM 2.1 {size} weights.") from error
        self.device = device
        self._model = model.to(device)
        self._sized: dict[int, Any] = {}
        self._lock = threading.Lock()  # The model caches size-dependent tables inside its layers.
        self._recent: OrderedDict[bytes, Encoded] = OrderedDict()
        # At multiples of this size the encoder's attention windows tile the input without padding.
        self.base_size = 16 * model.image_encoder.trunk.window_spec[2]
        self.batch = 8 if device.type == "cpu" else 32
        self.effort_s = 0.0  # What its work so far would take on a usual machine, whatever else this one is doing.

    def seconds(self, size: int) -> float:
        """What one look at this input size counts for in a time budget."""
        return LOOK_S * (size / 224) ** 2 / (1 if self.device.type == "cpu" else GPU_GAIN)

    def _at(self, size: int) -> Any:
        """The model for another input size. It shares all weights with the others."""
        if size not in self._sized:
            model, prompts = copy.copy(self._model), copy.copy(self._model.sam_prompt_encoder)
            model._modules = {**model._modules, "sam_prompt_encoder": prompts}
            model.image_size, model.sam_image_embedding_size = size, size // 16
            prompts.input_image_size, prompts.mask_input_size = (size, size), (size // 4, size // 4)
            prompts.image_embedding_size = (size // 16, size // 16)
            self._sized[size] = model
        return self._sized[size]

    @torch.inference_mode()
    def encode(self, crops: Sequence[np.ndarray]) -> Encoded:
        """Encode (size, size, 3) RGB crops."""
        size = crops[0].shape[0]
        self.effort_s += len(crops) * self.seconds(size)
        pixels = torch.from_numpy(np.stack(crops)).to(self.device).permute(0, 3, 1, 2)
        with self._lock, fast_math(self.device):
            model = self._at(size)
            backbone = model.forward_image((pixels - _MEAN.to(self.device)) / _STD.to(self.device))
            return Encoded(size, *model._prepare_backbone_features(backbone)[1:])

    def encode_cached(self, crop: np.ndarray) -> Encoded:
        """Encode one (size, size, 3) crop, and keep the last few, so that further clicks skip the encoder."""
        key = crop.tobytes()
        encoded = self._recent.pop(key, None) or self.encode([crop])
        self._recent[key] = encoded
        if len(self._recent) > 6:
            self._recent.popitem(last=False)
        return encoded

    def from_points(
        self, encoded: Encoded, points: np.ndarray, kinds: np.ndarray, hints: np.ndarray | None = None
    ) -> list[Answer]:
        """`points` is (batch, n, 2); `kinds` (batch, n) is 0 exclude, 1 include, 2 and 3 a box's corners.

        `hints` are (batch, size / 4, size / 4) logits of masks to refine.
        """
        inputs = {
            "point_coords": torch.tensor(points, dtype=torch.float32, device=self.device),
            "point_labels": torch.tensor(kinds, dtype=torch.int32, device=self.device),
        }
        hint = None if hints is None else torch.tensor(hints[:, None], dtype=torch.float32, device=self.device)
        return self._step(encoded, point_inputs=inputs, prev_sam_mask_logits=hint, remember=False)

    def remember(self, encoded: Encoded, masks: Sequence[np.ndarray]) -> list[Answer]:
        """Take (size, size) masks as true, to propagate from."""
        given = torch.tensor(np.stack(masks)[:, None], dtype=torch.float32, device=self.device)
        return self._step(encoded, mask_inputs=given)

    def follow(
        self, encoded: Encoded, prompted: Sequence[Sequence[Memory]], recent: Sequence[Sequence[Memory]]
    ) -> list[Answer]:
        """Find each object from its memories, oldest first. All objects must have equally many of each kind."""
        old = {at: _stacked(step) for at, step in enumerate(zip(*prompted, strict=True), RECENT)}
        new = {at: _stacked(step) for at, step in enumerate(zip(*recent, strict=True), RECENT + len(old))}
        now, memory = RECENT + len(old) + len(new), {"cond_frame_outputs": old, "non_cond_frame_outputs": new}
        return self._step(encoded, frame_idx=now, is_init_cond_frame=False, output_dict=memory)

    @torch.inference_mode()
    def _step(self, encoded: Encoded, remember: bool = True, **inputs: Any) -> list[Answer]:
        defaults = dict.fromkeys(("point_inputs", "mask_inputs", "prev_sam_mask_logits"))
        defaults |= {"frame_idx": 0, "is_init_cond_frame": True, "output_dict": {}, "track_in_reverse": False}
        seen = {"current_vision_feats": encoded.features, "feat_sizes": encoded.shapes}
        with self._lock, fast_math(self.device):
            model = self._at(encoded.size)
            heads = model._track_step(
                **seen, current_vision_pos_embeds=encoded.positions, num_frames=1 << 20, **(defaults | inputs)
            )[1]
            ious, logits, fine, pointers, presences = heads[2:]
            memories: list[Memory | None] = [None] * len(logits)
            if remember:
                features, positions = model._encode_new_memory(
                    **seen, pred_masks_high_res=fine, object_score_logits=presences, is_mask_from_pts=False
                )
                rows = zip(*(tensor.split(1) for tensor in (features, positions[-1], pointers)), strict=True)
                memories = [Memory(*(tensor.clone() for tensor in row)) for row in rows]
        qualities = ious.amax(dim=1).float().tolist()
        return [Answer(*row) for row in zip(logits[:, 0].float().cpu().numpy(), qualities, memories, strict=True)]


_cached = lru_cache(maxsize=1)(Sam)
_loading = threading.Lock()


def load_sam(settings: SamSettings, progress: Progress = silent) -> Sam:
    """The model, which stays loaded until another is asked for."""
    checkpoint = sam_weights(settings.size).find(settings.folder, progress)
    progress(f"Loading SAM 2.1 {settings.size}")
    with _loading:
        return _cached(settings.size, checkpoint, pick_device(settings.device))
