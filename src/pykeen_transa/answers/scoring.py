"""The model's own part of a triple's score, by the triples factory's ids.

A model with inverse triples has two distances for (h, r, t): its own, and that of (t, inverse of r, h). The triple's
distance is their mean, whichever of its parts was asked for.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..core.formula import to_scores
from ..core.inverses import directed, is_inverse, undirected
from ..ops.triples import triple_distances
from ..plugin.model import TransA
from ..search.engine import Queries, QueryEngine
from ..search.offsets import Terms


def directions(model: TransA, triples: Tensor) -> list[Tensor]:
    """Return the one or two forms in which the model scores these triples, by its own relation rows."""
    triples = triples.to(model.device)
    return [directed(triples), directed(triples, inverse=True)] if model.use_inverse_triples else [triples]


@torch.no_grad()
def distances(model: TransA, triples: Tensor) -> Tensor:
    """Return the distances of (n, 3) triples, on the CPU: minus their scores, before the irreflexive rule."""
    tables = model.entity_vectors, model.relation_vectors, model.metric_weights
    scores = [
        to_scores(triple_distances(*tables, form), model.interaction.power_norm) for form in directions(model, triples)
    ]
    return -torch.stack(scores).mean(dim=0).cpu()


def is_forbidden(triples: Tensor, irreflexive: Tensor) -> Tensor:
    """Say which triples are self-loops of an irreflexive relation."""
    return (triples[:, 0] == triples[:, 2]) & irreflexive[triples[:, 1]]


def ask_by_rows(
    engine: QueryEngine, queries: Tensor, terms: Terms | None, candidates: Tensor | None = None
) -> Iterator[tuple[Tensor, Queries]]:
    """Pose (n, 3) queries (anchor, row, answer). Yield the numbers and the queries of each target in turn."""
    backward = is_inverse(queries[:, 1])
    for target, is_own in (("tail", ~backward), ("head", backward)):
        if len(numbers := is_own.nonzero()[:, 0]):
            own_terms = None if terms is None else terms[numbers].to(engine.device)
            yield numbers, engine.ask(undirected(queries[numbers]), target, candidates, own_terms)
