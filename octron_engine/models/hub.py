"""Finding pretrained weights, on the model hub or in a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from octron_engine.core.progress import Progress, silent
from storage.errors import UserError

FILE = "model.safetensors"


def _named_folder() -> str | None:
    return os.environ.get("OCTRON_LAB_SAM2") or os.environ.get("OCTRON_LAB_WEIGHTS")


@dataclass(frozen=True)
class Pretrained:
    """In a folder the weights lie at `place`, as `fetch` leaves them, or under one of the `other_names`."""

    title: str
    repository: str
    other_names: tuple[str, ...] = ()

    @property
    def place(self) -> Path:
        return Path(self.repository.partition("/")[2], FILE)

    @property
    def _names(self) -> list[str]:
        return [self.place.as_posix(), *self.other_names]

    def local(self, folder: Path | None = None) -> Path | None:
        """The weights in `folder` or the one that the environment names, if any; else in the hub's cache."""
        if place := folder or _named_folder():
            return next((Path(place, name) for name in self._names if Path(place, name).is_file()), None)
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, FILE)
        return Path(cached) if isinstance(cached, str) else None

    def find(self, folder: Path | None = None, progress: Progress = silent) -> Path:
        """The file of the weights. They are downloaded only if no folder is named and they are not yet cached."""
        if path := self.local(folder):
            return path
        if place := folder or _named_folder():
            raise UserError(f"{place} holds no {self.title} weights. Expected one of: {', '.join(self._names)}.")
        from huggingface_hub import hf_hub_download

        progress(f"Downloading {self.title}")
        try:
            return Path(hf_hub_download(self.repository, FILE))
        except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
            raise UserError(
                f"{self.title} could not be downloaded from huggingface.co/{self.repository}. Check the connection, "
                "or run octron-lab fetch --to FOLDER on another machine and name that folder in OCTRON_LAB_WEIGHTS."
            ) from error


RESNET = Pretrained("ResNet-18", "timm/resnet18.a1_in1k")


def sam_weights(size: str) -> Pretrained:
    others = f"sam2.1_hiera_{size.replace('-', '_')}.pt", FILE
    return Pretrained(f"SAM 2.1 {size}", f"facebook/sam2.1-hiera-{size}", others)
