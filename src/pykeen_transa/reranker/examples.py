"""The held-out triples that the reranker learns from, hidden as facts go missing in life."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..graph.overlap import first_statements

#: The most triples that are learned from, and the most that their number times the entities' may be.
_TRIPLES, _SCORES = 15_000, 500_000_000


class Examples(NamedTuple):
    """True triples, in random order."""

    triples: Tensor
    #: How many validation triples each stands for.
    counts: Tensor
    #: Validation triples that join the graph while it learns.
    revealed: Tensor
    #: The validation triples whose twins stay hidden with them.
    hidden_together: Tensor

    @classmethod
    def choose(cls, training: Tensor, validation: Tensor, entities: int, relations: int) -> Self:
        """Take distinct validation triples.

        A hold-out keeps a fact and its twins together, so it never shows a triple whose twin is known. Weights would
        learn to rule those out. So half of such facts keep all their statements hidden, and the others only one.
        """
        validation = validation[torch.randperm(len(validation), generator=torch.Generator().manual_seed(0))]
        statements = first_statements(torch.cat([training, validation]), relations)[len(training) :]
        _, facts, sizes = statements.unique(dim=0, return_inverse=True, return_counts=True)
        numbers = torch.arange(len(validation))
        firsts = torch.zeros_like(sizes).scatter_reduce(0, facts, numbers, "amin", include_self=False)[facts]
        sizes = sizes[facts]
        is_parted = (sizes > 1) & (firsts % 2 == 1)
        is_revealed = is_parted & (numbers != firsts)
        counts = (sizes.clamp_max(2) * sizes.where(is_parted, 1))[~is_revealed].double()

        most = min(_TRIPLES, max(100, _SCORES // entities))
        counts = counts[:most] * (counts.sum() / counts[:most].sum())
        return cls(
            validation[~is_revealed][:most], counts, validation[is_revealed], validation[(sizes > 1) & ~is_parted]
        )
