"""The search as one sweep over the candidates, which bounds every score and works out only the undecided ones.

`sweep` puts three parts together: a form of W (`diagonal`, `full`) that gives distances, the `scoring` that turns them
into scores, and a job (`jobs`) that takes those. Each part is a named tuple of arrays, with its functions beside it.
"""

import torch
from torch import Tensor

from ..problem import Best, Search
from .diagonal import Diagonal
from .full import Full
from .jobs import Count, Top
from .scoring import Scoring
from .sweep import run


def count_better(search: Search, truths: Tensor) -> Tensor:
    """Do `solve.count_better` for queries that are sorted by relation."""
    job = Count.of(truths)
    _run(search, job)
    return torch.from_numpy(job.counts)


def best(search: Search, k: int) -> Best:
    """Do `solve.best` for queries that are sorted by relation."""
    job = Top.of(len(search), k)
    _run(search, job)
    return Best(torch.from_numpy(job.positions), torch.from_numpy(job.scores), torch.from_numpy(job.distances))


def _run(search: Search, job: Count | Top) -> None:
    form = Diagonal.of(search) if search.space.diagonal else Full.of(search)
    run(form, Scoring.of(search), job)
