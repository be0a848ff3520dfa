"""Finding SAM 2.1 weights, on the model hub or in a folder, and loading them into the `sam2` package."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file

from octron_engine.core.progress import Progress, silent
from storage.errors import UserError

CONFIGS = {"tiny": "t", "small": "s", "base-plus": "b+", "large": "l"}

_HEADS = r"(iou_prediction_head|pred_obj_score_head|output_hypernetworks_mlps\.\d|object_pointer_proj)"
# The hub's safetensors use the parameter names of `transformers`. Applied in order, these give those of `sam2`.
_RENAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (_HEADS + r"\.layers\.0\.", r"\1.layers.1."),
    (_HEADS + r"\.proj_out\.", r"\1.layers.2."),
    (r"\.proj_in\.", ".layers.0."),
    (r"\.proj_out\.", ".layers.1."),
    (r"\.o_proj\.", ".out_proj."),
    (r"mask_embed\.conv(\d)", lambda m: f"mask_downscaling.{3 * (int(m[1]) - 1)}"),
    (r"mask_embed\.layer_norm(\d)", lambda m: f"mask_downscaling.{3 * int(m[1]) - 2}"),
    (
        r"mask_downsampler\.layers\.(\d)\.(conv|layer_norm)",
        lambda m: f"mask_downsampler.encoder.{3 * int(m[1]) + (m[2] != 'conv')}",
    ),
    (r"mask_downsampler\.final_conv", "mask_downsampler.encoder.12"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"^vision_encoder\.backbone", "image_encoder.trunk"),
    (r"^vision_encoder\.neck\.convs\.(\d)", r"image_encoder.neck.convs.\1.conv"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"^memory_encoder\.feature_projection", "memory_encoder.pix_feat_proj"),
    (r"^memory_encoder\.projection", "memory_encoder.out_proj"),
    (r"memory_fuser", "fuser"),
    (r"depthwise_conv", "dwconv"),
    (r"pointwise_conv", "pwconv"),
    (r"\.scale$", ".gamma"),
    (r"shared_embedding\.positional_embedding", "pe_layer.positional_encoding_gaussian_matrix"),
    (r"^(mask_decoder|prompt_encoder)", r"sam_\1"),
    (r"^object_pointer_proj", "obj_ptr_proj"),
    (r"^temporal_positional_encoding_projection_layer", "obj_ptr_tpos_proj"),
    (r"^memory_temporal_positional_encoding", "maskmem_tpos_enc"),
    (r"^no_memory_embedding", "no_mem_embed"),
    (r"^no_memory_positional_encoding", "no_mem_pos_enc"),
    (r"^no_object_pointer", "no_obj_ptr"),
    (r"^occlusion_spatial_embedding_parameter", "no_obj_embed_spatial"),
]


def _names(size: str) -> list[str]:
    return [f"sam2.1_hiera_{size.replace('-', '_')}.pt", f"sam2.1-hiera-{size}/model.safetensors", "model.safetensors"]


def _named_folder() -> str | None:
    return os.environ.get("OCTRON_LAB_SAM2") or os.environ.get("OCTRON_LAB_WEIGHTS")


def local_checkpoint(size: str, folder: Path | None = None) -> Path | None:
    """The weights in `folder` or the one that the environment names, if any; else in the hub's cache."""
    if place := folder or _named_folder():
        return next((Path(place, name) for name in _names(size) if Path(place, name).is_file()), None)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(f"facebook/sam2.1-hiera-{size}", "model.safetensors")
    return Path(cached) if isinstance(cached, str) else None


def find_checkpoint(size: str, folder: Path | None = None, progress: Progress = silent) -> Path:
    """The file of the weights. They are downloaded only if no folder is named and they are not yet cached."""
    if path := local_checkpoint(size, folder):
        return path
    if place := folder or _named_folder():
        raise UserError(f"{place} holds no SAM 2.1 {size} weights. Expected one of: {', '.join(_names(size))}.")
    from huggingface_hub import hf_hub_download

    repository = f"sam2.1-hiera-{size}"
    progress(f"Downloading SAM 2.1 {size}")
    try:
        return Path(hf_hub_download(f"facebook/{repository}", "model.safetensors"))
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        raise UserError(
            f"SAM 2.1 {size} could not be downloaded from huggingface.co/facebook/{repository}. Check the connection, "
            "or run octron-lab fetch --to FOLDER on another machine and name that folder in OCTRON_LAB_WEIGHTS."
        ) from error


def read_state(path: Path) -> dict[str, torch.Tensor]:
    """The weights in a .pt or safetensors file, under the names that the `sam2` package uses."""
    if path.suffix == ".pt":
        return dict(torch.load(path, map_location="cpu", weights_only=True)["model"])
    tensors = load_file(path)
    del tensors["shared_image_embedding.positional_embedding"]
    points = tensors.pop("prompt_encoder.point_embed.weight")
    state = {f"sam_prompt_encoder.point_embeddings.{row}.weight": points[row : row + 1] for row in range(4)}
    for name, tensor in tensors.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    return state
