"""Loading SAM 2.1 weights into the `sam2` package."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file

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
