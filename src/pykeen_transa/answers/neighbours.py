"""How close two entities are to each other."""

import torch
from torch import Tensor

from ..core.formula import to_scores
from ..core.inverses import opposite, row_of
from ..core.tables import Tables
from ..ops.pairwise import pairwise_distances


@torch.no_grad()
def nearest(
    model: Tables, entity: int, k: int, relation: int | None = None, among: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the ids and distances of an entity's k nearest others, under one relation's metric or the mean of all."""
    weights, vectors = model.metric_weights, model.entity_vectors
    if relation is not None:
        forward = row_of(relation)
        weights = weights[[forward, opposite(forward)] if model.use_inverse_triples else [relation]]
    ids = torch.arange(len(vectors)) if among is None else among
    others = vectors if among is None else vectors[among.to(vectors.device)]
    row = torch.zeros(1, dtype=torch.long, device=vectors.device)
    found = pairwise_distances(vectors[entity, None], row, weights.mean(dim=0, keepdim=True), others)
    distances = -to_scores(found, model.power_norm)[0].cpu()
    order = distances.argsort(stable=True)
    order = order[ids[order] != entity][:k]
    return ids[order], distances[order]
