"""A run's plan and checkpoint. PyKEEN's own is written in place, is read as a pickle, and lacks the best epoch."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict

import torch
from torch import Tensor

from ..files import replacing
from ..graph.splits import Splits
from .settings import options_of

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Plan:
    """All that decides a run but its triples. Checkpoints store it, as our defaults may change."""

    #: The keyword arguments of PyKEEN's pipeline.
    options: dict[str, Any] = field(default_factory=dict)
    split_seed: int = 0
    hold_out: bool = True
    early_stopping: bool = True
    evidence: bool = True
    words: bool = True
    #: Whether the finished model may replace another.
    overwrite: bool = False
    #: Whether the run began under version 0.1, which drew the held-out triples in another way.
    shuffled_split: bool = False

    @property
    def epochs(self) -> int:
        """The most epochs."""
        return self.options["training_kwargs"]["num_epochs"]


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
        state = vars(self) | {"plan": asdict(self.plan), "format_version": _FORMAT_VERSION}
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
                plan = _plan_of_format_1(state["identity"]) if version == 1 else Plan(**state.pop("plan"))
                return cls(plan, **state)
        except OSError, MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"The checkpoint {path} is damaged. Delete it to start afresh.") from error
        raise ValueError(f"The checkpoint {path} comes from a newer release. Upgrade pykeen_transa.")


def cuda_random_state(device: torch.device) -> Tensor | None:
    """Return the state of the device's own generator, from which negatives and dropout are drawn there."""
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else None


def restore_random_states(checkpoint: Checkpoint, device: torch.device) -> None:
    """Set the generators. A run may go on with another kind of device, and then keeps that one's seeded state."""
    torch.set_rng_state(checkpoint.random)
    if checkpoint.cuda_random is not None and device.type == "cuda":
        torch.cuda.set_rng_state(checkpoint.cuda_random, device)


def _plan_of_format_1(identity: dict[str, Any]) -> Plan:
    """Format 1 held no plan, so rebuild it from the description of the run."""
    has_validation = not identity["the set of validation triples"].startswith("0 ")
    return Plan(options_of(identity), identity["random_seed"], hold_out=has_validation, shuffled_split=True)


def with_shuffled_parts(splits: Splits, seed: int, with_testing: bool) -> Splits:
    """Hold out triples as the runs of format 1 did. Any change here keeps their checkpoints from resuming."""
    triples = splits.training
    order = torch.randperm(len(triples), generator=torch.Generator().manual_seed(seed))
    # Each label's first triple in a random order stays in training.
    spare, places = torch.ones(len(order), dtype=torch.bool), torch.arange(len(order))
    for columns in ((0, 2), (1,)):
        first = torch.full((int(triples.max()) + 1,), len(order))
        for column in columns:
            first.scatter_reduce_(0, triples[order, column], places, "amin")
        spare[first[first < len(order)]] = False
    size = min(round(0.05 * len(triples)), 10_000, int(spare.sum()) // 4)
    if size < 10:
        return splits
    shuffled = order[spare][torch.randperm(int(spare.sum()), generator=torch.Generator().manual_seed(seed + 1))]
    return splits.holding_out(shuffled[:size].numpy(), shuffled[size : 2 * size if with_testing else size].numpy())
