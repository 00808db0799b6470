"""The model folder: `model.json` and one safetensors file, with a checksum over both.

The tensor file is named after its content, so replacing `model.json` is the one step that switches to a new model.
"""

import hashlib
import json
import shutil
import uuid
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from .files import replacing

FORMAT_VERSION = 1
_MANIFEST = "model.json"


class ModelFolderError(ValueError):
    """A folder that is no model folder, is damaged, or comes from a newer release."""


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise a `FileExistsError` unless a model may be written there."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose another name for the model folder.")
    if folder.exists() and not overwrite and any(folder.iterdir()):
        raise FileExistsError(f"{folder} exists already. Choose another folder, or set `overwrite`.")


def write(folder: Path, description: dict[str, Any], tensors: dict[str, Tensor], overwrite: bool) -> None:
    """Write a model. Of an existing folder's files, only the earlier model's are replaced."""
    check_free(folder, overwrite)
    data = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    )
    digest = hashlib.sha256(data).hexdigest()
    manifest = {"format_version": FORMAT_VERSION, "tensors_sha256": digest, **description}
    text = json.dumps({"sha256": _digest(manifest), **manifest}, indent=1, allow_nan=False)

    staging = folder if folder.exists() else folder.with_name(f".{folder.name}-{uuid.uuid4().hex[:8]}")
    staging.mkdir(parents=True, exist_ok=True)
    try:
        for path, content in ((_tensor_file(staging, digest), data), (staging / _MANIFEST, text.encode())):
            with replacing(path) as file:
                file.write(content)
        if staging != folder:
            staging.rename(folder)
    finally:
        if staging != folder:
            shutil.rmtree(staging, ignore_errors=True)
    for old in set(folder.glob(f"tensors-{'[0-9a-f]' * 16}.safetensors*")) - {_tensor_file(folder, digest)}:
        old.unlink()


def read_description(folder: Path) -> dict[str, Any]:
    """Return the checked content of `model.json`."""
    if not (folder / _MANIFEST).is_file():
        reason = f"it has no {_MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise ModelFolderError(f"{folder} is not a model folder: {reason}.")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelFolderError(f"{folder} is damaged: {_MANIFEST} cannot be read ({error!r}).") from None
    if newer:
        raise ModelFolderError(
            f"{folder} has format version {manifest['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pykeen_transa."
        )
    if manifest.pop("sha256", None) != _digest(manifest):
        raise ModelFolderError(f"{folder} is damaged: {_MANIFEST} has changed since it was written.")
    return manifest


def read(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the description and the tensors, on CPU."""
    manifest = read_description(folder)
    path = _tensor_file(folder, manifest["tensors_sha256"])
    if not path.is_file():
        raise ModelFolderError(f"{folder} is damaged: {path.name} is missing.")
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != manifest["tensors_sha256"]:
        raise ModelFolderError(f"{folder} is damaged: {path.name} has changed since it was written.")
    return manifest, safetensors.torch.load(data)


def _tensor_file(folder: Path, digest: str) -> Path:
    return folder / f"tensors-{digest[:16]}.safetensors"


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
