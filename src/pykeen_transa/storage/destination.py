"""The model folder that a run is going to write, and the run's checkpoint."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import Timeout

from ..files import check_writable, locked
from . import folder as folders
lazy from ..training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Destination:
    """A folder that no other run may train into."""

    folder: Path
    checkpoint: Path

    def begin(self, resume: bool, overwrite: bool) -> Checkpoint | None:
        """Raise a `FileExistsError` if the run would destroy something unasked. Return the checkpoint to resume."""
        if resume and self.checkpoint.exists():
            saved = Checkpoint.read(self.checkpoint)
            folders.check_free(self.folder, overwrite or saved.plan.overwrite or self.is_free_for(saved.identity))
            return saved
        if self.checkpoint.exists() and not overwrite:
            advice = "Set `resume` to go on with it, or `overwrite`."
            raise FileExistsError(f"{self.checkpoint} holds an unfinished run. {advice}")
        folders.check_free(self.folder, overwrite)
        return None

    def is_free_for(self, identity: dict[str, Any]) -> bool:
        """Say whether the folder holds no model, or one that this very run has saved."""
        return not folders.holds_model(self.folder) or self._report().get("run") == identity

    def holds_finished_model(self) -> bool:
        """Say whether there is a model that is not known to be partly trained."""
        return folders.holds_model(self.folder) and not self._report().get("interrupted")

    def _report(self) -> dict[str, Any]:
        try:
            return folders.read_description(self.folder)["report"]
        except folders.ModelFolderError:
            return {}


@contextmanager
def claim(directory: str | PathLike[str]) -> Iterator[Destination]:
    """Check that a run can write there, and keep other runs out."""
    folder = Path(directory).resolve()
    folders.check_free(folder, overwrite=True)
    if folder.exists():
        check_writable(folder)
    if _needs_inside(folder):
        checkpoint, lock = folder / folders.CHECKPOINT_INSIDE, folder / folders.TRAINING_LOCK_INSIDE
    else:
        checkpoint, lock = folder.with_name(f"{folder.name}.checkpoint"), folder.with_name(f".{folder.name}.training")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(lock, wait=False))
        except Timeout:
            raise FileExistsError(f"Another run is training into {folder}. Wait for it, or choose another.") from None
        yield Destination(folder, checkpoint)


def _needs_inside(folder: Path) -> bool:
    """Say whether the run's own files go inside the folder: its parent is read-only, or was when the run began."""
    if (folder / folders.CHECKPOINT_INSIDE).exists():
        return True
    try:
        check_writable(folder.parent)
    except OSError:
        if not folder.exists():
            raise
        return True
    return False
