"""Reading weights without running any code in the file, and loading them with none left over or left out."""

import hashlib
import pickle
import struct
import warnings
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load
from torch import Tensor, nn

from reelcap.extractors.sharded import SEEDED_KEY, shards
from reelcap.extractors.spec import ExtractorError

_NESTS = ("model_state", "state_dict", "model")
_WRONG_FILES = {
    b"version https://git-lfs": "a Git LFS pointer, not the weights. Run `git lfs pull`",
    (b"<!doctype", b"<html"): "a web page, not the weights. Download the raw file",
}
_DAMAGE = (RuntimeError, ValueError, EOFError, LookupError, OSError, struct.error, SafetensorError)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: dict[str, Tensor]
    seeded: bool


def read_checkpoint(path: Path, only: tuple[str, ...] = ()) -> Checkpoint:
    """Read the tensors of a PyTorch or safetensors file, or of the shards that it is the index of.

    With `only`, the file must be safetensors, and just the tensors whose names start so are read.
    """
    parts = [_read(part, only) for part in shards(path)]
    saved = _unnested(dict(ChainMap(*parts)) if parts else _read(path, only))
    if not isinstance(saved, Mapping):
        raise ExtractorError(f"{path}: holds a {type(saved).__name__}, not a state dict of weights.")
    tensors = {str(key).removeprefix("module."): value for key, value in saved.items() if isinstance(value, Tensor)}
    seeded = tensors.pop(SEEDED_KEY, None) is not None
    return Checkpoint(path, tensors, seeded)


def _unnested(saved: Any) -> Any:
    """The state dict that a training script saved under a key such as `state_dict`, or else `saved` itself."""
    if isinstance(saved, Mapping):
        for key in _NESTS:
            if key in saved:
                return _unnested(saved[key])
    return saved


def _read(path: Path, only: tuple[str, ...]) -> Any:
    """What one file holds, read without running any code in it. `only` picks tensors by the starts of their names."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(64)
        for signature, cause in _WRONG_FILES.items():
            if start.lstrip().lower().startswith(signature):  # type: ignore[arg-type]
                raise ExtractorError(f"{path}: {cause}.")
        file.seek(0)
        try:
            if only:
                with safe_open(path, "pt") as whole:
                    names = [name for name in list(whole.keys()) if name.startswith((*only, SEEDED_KEY))]
                    return {name: whole.get_tensor(name).clone() for name in names}
            is_safetensors = start[8:9] == b"{"  # its header is a length of 8 bytes, then JSON
            return load(file.read()) if is_safetensors else torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ExtractorError(
                f"{path}: not a file of plain tensors, and anything else could run code when opened. "
                "If you trust it, save its state dict alone, with torch.save or as safetensors."
            ) from error
        except _DAMAGE as error:
            raise ExtractorError(
                f"{path}: cut short, damaged, or not a PyTorch state dict (TorchScript is not read). Get it again."
            ) from error


def load_strictly(network: nn.Module, tensors: Mapping[str, Tensor], path: Path, name: str) -> None:
    """Give a network these tensors, or refuse them if any is missing, left over or of another shape.

    The network may be on the meta device. Batch norms' counters, which old files lack, are never used.
    """
    wanted = network.state_dict()
    counters = {key: torch.tensor(0) for key in wanted if key.endswith("num_batches_tracked")}
    loaded = {key: value for key, value in tensors.items() if not key.endswith("num_batches_tracked")} | counters
    refuse_mismatch(
        path,
        name,
        missing=[key for key in wanted if key not in loaded],
        unexpected=[key for key in loaded if key not in wanted],
        misshapen=[key for key in wanted if key in loaded and loaded[key].shape != wanted[key].shape],
    )
    network.load_state_dict({key: value.to(wanted[key].dtype) for key, value in loaded.items()}, assign=True)


def refuse_mismatch(path: Path, name: str, **faults: list[str]) -> None:
    """Refuse a checkpoint if any keyword, such as `missing`, lists the names of tensors."""
    if counts := [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise ExtractorError(
            f"{path}: not weights for {name} (tensors: {'; '.join(counts)}). "
            "docs/reference/extractors.md lists those that fit."
        )


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
