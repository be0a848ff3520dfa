"""Networks compiled for the CPU by OpenVINO. Once one is in the cache, running it needs no PyTorch."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import numpy as np

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Read at import, by NNCF too.

import openvino as ov

from storage.errors import UserError
from storage.files import atomic

log = logging.getLogger(__name__)
VERSION = ov.__version__.partition("-")[0]


def converted(network: Any, example: np.ndarray, any_size: bool) -> ov.Model:
    """The OpenVINO form of a PyTorch module that takes one (1, height, width, channels) array like `example`."""
    import torch

    shape = [1, -1, -1, example.shape[3]] if any_size else list(example.shape)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(network.eval(), torch.from_numpy(example), check_trace=False)
        return ov.convert_model(
            traced, example_input=torch.from_numpy(example), input=[(shape, ov.Type(example.dtype))]
        )


def quantised(model: ov.Model, examples: Sequence[np.ndarray], kept_as_float: Sequence[str]) -> ov.Model:
    """The model in 8 bits, calibrated on `examples`. Layers whose names match `kept_as_float` stay as they are."""
    with warnings.catch_warnings(action="ignore"):
        logging.getLogger("torch.utils.cpp_extension").disabled = True
        import nncf

        nncf.set_log_level(logging.ERROR)
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            return nncf.quantize(
                model,
                nncf.Dataset(examples),
                subset_size=len(examples),
                preset=nncf.QuantizationPreset.MIXED,
                ignored_scope=nncf.IgnoredScope(patterns=list(kept_as_float), validate=False),
            )


def _versioned(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}-{VERSION}")


def stored(folder: Path) -> ov.Model:
    try:
        return ov.Core().read_model(_versioned(folder) / "model.xml")
    except RuntimeError as error:
        raise UserError(f"The compiled network {folder} is damaged. Delete the project's cache folder.") from error


def cached(folder: Path, make: Callable[[], ov.Model]) -> ov.Model:
    """The model in `folder`, made first if it is not there. Name the folder after all that the model is made from."""
    if not _versioned(folder).is_dir():
        log.info("Compiling %s: it is not in the cache", folder)
        model = make()
        try:
            with atomic(_versioned(folder)) as temporary:
                temporary.mkdir()
                ov.save_model(model, temporary / "model.xml", compress_to_fp16=False)
        except OSError:
            if not _versioned(folder).is_dir():  # Another process may have finished the same model first.
                raise
    return stored(folder)


class Runner:
    """Runs one picture at a time, on as many threads as OpenCV may use. Each answer is overwritten by the next."""

    def __init__(self, model: ov.Model, bfloat16: bool = False) -> None:
        """`bfloat16` allows 16-bit arithmetic on a processor that has it."""
        self._model, self._requests = model, dict[int, ov.InferRequest]()
        quick = bfloat16 and "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._options = {"INFERENCE_PRECISION_HINT": "bf16" if quick else "f32", "ENABLE_CPU_PINNING": False}

    def __call__(self, picture: np.ndarray) -> list[np.ndarray]:
        if (threads := cv2.getNumThreads()) not in self._requests:
            options = self._options | {"INFERENCE_NUM_THREADS": threads}
            self._requests[threads] = ov.Core().compile_model(self._model, "CPU", options).create_infer_request()
        outputs = self._requests[threads].infer([picture[None]], share_inputs=True, share_outputs=True)
        return [output[0] for output in outputs.values()]
