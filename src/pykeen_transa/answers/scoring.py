"""The one score that stands for a triple, by the triples factory's ids.

A model with inverse triples scores (h, r, t) twice: as it is, and as (t, inverse of r, h). The triple's score is the
mean of the two, whichever of its parts was asked for.
"""

import torch
from torch import Tensor

from ..graph.labels import is_seen
from ..plugin.model import TransA
from ..plugin.queries import QueryEngine, TopK, top_k


def directions(model: TransA, triples: Tensor) -> list[Tensor]:
    """Return the one or two forms in which the model scores these triples, by its own relation ids."""
    triples = triples.to(model.device)
    if not model.use_inverse_triples:
        return [triples]
    inverter = model.relation_inverter
    return [inverter.map(triples), inverter.map(triples, invert=True).flip(1)]


@torch.no_grad()
def triple_scores(model: TransA, triples: Tensor) -> Tensor:
    """Score (n, 3) triples. One with an id of -1, an unknown label, gets NaN."""
    seen = is_seen(triples)
    scores = torch.full((len(triples),), torch.nan, dtype=model.entity_vectors.dtype)
    both = [model.score_hrt(form)[:, 0] for form in directions(model, triples[seen])]
    # Dividing first, as the lowest score, that of an irreflexive relation's self-loop, would overflow in a sum.
    scores[seen] = (torch.stack(both) / len(both)).sum(dim=0).cpu()
    return scores


@torch.no_grad()
def best_answers(model: TransA, queries: Tensor, target: str, k: int, known: Tensor, candidates: Tensor | None) -> TopK:
    """Fill in the `target` column of (n, 3) queries, whatever it holds now, with the k best ids that are not known."""
    column = ("head", "relation", "tail").index(target)
    given = [i for i in range(3) if i != column]
    if target != "relation" and not model.use_inverse_triples:
        return top_k(model, queries[:, given], k, target=target, known=known, candidates=candidates)
    count = model.num_real_relations if target == "relation" else model.num_entities
    ids = (torch.arange(count) if candidates is None else candidates.unique()).to(model.device)
    queries = queries.to(model.device).index_fill(1, torch.tensor(column, device=model.device), 0)
    chosen = None if candidates is None else ids  # Naming all entities would copy their table.

    def score(rows: Tensor) -> Tensor:
        scores = []
        for inverse, form in enumerate(directions(model, queries[rows])):
            if target == "relation":
                own_ids = 2 * ids + inverse if model.use_inverse_triples else ids
                scores.append(model.score_r(form[:, ::2], relations=own_ids))
            elif (target == "tail") != inverse:
                scores.append(model.score_t(form[:, :2], tails=chosen))
            else:
                scores.append(model.score_h(form[:, 1:], heads=chosen))
        return torch.stack(scores).mean(dim=0)

    return QueryEngine(model, known).ask(queries, target, candidates).best_by(score, k)
