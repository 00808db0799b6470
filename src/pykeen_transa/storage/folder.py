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

from ..files import check_writable, locked, replacing, sync_folder

FORMAT_VERSION = 3
_MANIFEST = "model.json"
_WRITE_LOCK = ".writing"
_TENSOR_FILES = f"tensors-{'[0-9a-f]' * 16}.safetensors*"
#: What `fit` keeps in a folder whose parent is read-only.
CHECKPOINT_INSIDE, TRAINING_LOCK_INSIDE = "fit.checkpoint", ".training"
#: Files that do not make a folder taken: our locks and checkpoint, and what a crash in a first write leaves.
_NO_CONTENT = _WRITE_LOCK, TRAINING_LOCK_INSIDE, f"{CHECKPOINT_INSIDE}*", _TENSOR_FILES, f"{_MANIFEST}.partial"


class ModelFolderError(ValueError):
    """A folder that is no model folder, is damaged, or comes from a newer release."""


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise a `FileExistsError` unless a model may be written there."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose another name for the model folder.")
    if overwrite or not folder.exists():
        return
    for path in folder.iterdir():
        if not any(path.match(pattern) for pattern in _NO_CONTENT):
            raise FileExistsError(f"{folder} exists already. Choose another folder, or set `overwrite`.")


def holds_model(folder: Path) -> bool:
    """Say whether there is a model in the folder, be it whole or not."""
    return (folder / _MANIFEST).exists()


def write(folder: Path, description: dict[str, Any], tensors: dict[str, Tensor], overwrite: bool) -> None:
    """Write a model. Of an existing folder's files, only the earlier model's are replaced."""
    check_free(folder, overwrite)
    # The copies keep safetensors from refusing tensors that share their memory.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    data = safetensors.torch.save(copies)
    digest = hashlib.sha256(data).hexdigest()
    manifest = {"format_version": FORMAT_VERSION, "tensors_sha256": digest, **description}
    text = json.dumps({"sha256": _digest(manifest), **manifest}, indent=1, allow_nan=False)
    tensor_file = _tensor_file(folder, digest)
    files = {tensor_file.name: data, _MANIFEST: text.encode()}

    if not folder.exists() and _create(folder, files):
        return
    check_writable(folder)
    with locked(folder / _WRITE_LOCK):
        check_free(folder, overwrite)  # Another writer may have come first.
        _write_files(folder, files)
        for old in set(folder.glob(_TENSOR_FILES)) - {tensor_file}:
            old.unlink()


def _create(folder: Path, files: dict[str, bytes]) -> bool:
    """Let a new folder appear by one rename. Return False if another writer's has appeared meanwhile."""
    check_writable(folder.parent)
    staging = folder.with_name(f".{folder.name}-{uuid.uuid4().hex[:8]}")
    staging.mkdir()
    try:
        _write_files(staging, files)
        try:
            staging.rename(folder)
        except OSError:
            if not folder.exists():
                raise
            return False
        sync_folder(folder.parent)
        return True
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)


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
    """Return the description and the tensors, on CPU. During an overwrite, they are the old model's or the new."""
    while True:
        before = _stamp(folder)
        manifest = read_description(folder)
        path = _tensor_file(folder, manifest["tensors_sha256"])
        try:
            data = path.read_bytes()
            break
        except FileNotFoundError:
            # A writer removes the old tensors once it has replaced the manifest, so then there is a new one to read.
            if _stamp(folder) == before and not path.exists():
                raise ModelFolderError(f"{folder} is damaged: {path.name} is missing.") from None
    if hashlib.sha256(data).hexdigest() != manifest["tensors_sha256"]:
        raise ModelFolderError(f"{folder} is damaged: {path.name} has changed since it was written.")
    return manifest, safetensors.torch.load(data)


def _stamp(folder: Path) -> tuple[int, int] | None:
    """Return what tells one `model.json` from the next."""
    if not holds_model(folder):
        return None
    status = (folder / _MANIFEST).stat()
    return status.st_ino, status.st_mtime_ns


def _tensor_file(folder: Path, digest: str) -> Path:
    return folder / f"tensors-{digest[:16]}.safetensors"


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
