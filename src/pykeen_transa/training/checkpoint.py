"""`fit`'s checkpoint. PyKEEN's own is written in place, is read as a pickle, and lacks the best epoch."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypedDict

import torch
from torch import Tensor

from ..files import replacing
from . import version_1
from .plan import Plan

_FORMAT_VERSION = 2


class BestEpoch(TypedDict):
    """The epoch with the highest validation MRR so far."""

    epoch: int
    mrr: float
    weights: dict[str, Tensor] | None


@dataclass(frozen=True)
class Checkpoint:
    """A run at the end of an epoch."""

    plan: Plan
    #: The options and triples that a resumed run must share.
    identity: dict[str, Any]
    epoch: int
    #: Whether the run has ended early.
    stopped: bool
    best: BestEpoch
    #: The model's and the optimizer's `state_dict`. A run that has ended needs none for its optimizer.
    weights: dict[str, Tensor]
    optimizer: dict[str, Any] | None
    #: The states of torch's global generators.
    random: Tensor
    cuda_random: Tensor | None = None

    def write(self, path: Path) -> None:
        """Replace the file, atomically."""
        state = vars(self) | {"plan": dataclasses.asdict(self.plan), "format_version": _FORMAT_VERSION}
        with replacing(path) as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch hides a full disk behind a message about its zip file.
                raise error.__context__ or error from None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a checkpoint of any format. Only tensors and plain values are accepted."""
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            version = state.pop("format_version", 1)
            if version <= _FORMAT_VERSION:
                plan = version_1.plan_of(state["identity"]) if version == 1 else Plan(**state.pop("plan"))
                return cls(plan, **state)
        except OSError, MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"The checkpoint {path} is damaged. Delete it to start afresh.") from error
        raise ValueError(f"The checkpoint {path} comes from a newer release. Upgrade pykeen_transa.")

    def differences(self, identity: dict[str, Any]) -> list[str]:
        """Name what a run with this identity does not share with ours."""
        before = self.identity
        changed = [key for key in before | identity if before.get(key) != identity.get(key)]
        return [f"{key} was {before.get(key)} and is now {identity.get(key)}" for key in changed]


def cuda_random_state(device: torch.device) -> Tensor | None:
    """Return the state of the device's own generator, from which negatives and dropout are drawn there."""
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else None


def restore_random_states(checkpoint: Checkpoint, device: torch.device) -> None:
    """Set the generators. A run may go on with another kind of device, and then keeps that one's seeded state."""
    torch.set_rng_state(checkpoint.random)
    if checkpoint.cuda_random is not None and device.type == "cuda":
        torch.cuda.set_rng_state(checkpoint.cuda_random, device)
