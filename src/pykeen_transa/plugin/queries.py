"""Ranks and top-k for many head or tail queries at once. Ids are the triples factory's, as in `predict_*`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from pykeen.evaluation.ranks import Ranks
from torch import Tensor

from ..core.known import KnownAnswers
from ..ops.search import Search
from .model import TransA


class TopK(NamedTuple):
    """Each query's best answers, best first. Where it has fewer than k, the rest are -1 with the score -inf."""

    #: The (queries, k) entity ids.
    ids: Tensor
    #: Their scores, as ``score_t`` and ``score_h`` give them.
    scores: Tensor


class RawAndFiltered(NamedTuple):
    """The ranks of the same triples among all candidates, and among those that are not known answers."""

    raw: Ranks
    filtered: Ranks


@torch.no_grad()
def top_k(
    model: TransA,
    pairs: Tensor,
    k: int = 10,
    *,
    target: str = "tail",
    known: Tensor | None = None,
    candidates: Tensor | None = None,
) -> TopK:
    """Find each query's k best answers, exactly.

    :param model: The trained model.
    :param pairs: The (queries, 2) ids: (head, relation) to find tails, (relation, tail) to find heads.
    :param k: How many answers. It is cut to the number of candidates.
    :param target: ``"tail"`` or ``"head"``.
    :param known: The (n, 3) triples to leave out, such as ``training.mapped_triples``.
    :param candidates: The entity ids to choose from; all by default.
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, but got {k}")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must have the shape (queries, 2), but got {tuple(pairs.shape)}")
    anchors, relations = (pairs if target == "tail" else pairs.flip(1)).to(model.device).unbind(dim=1)
    search, ids = _search(model, anchors, relations, target, known, candidates)
    positions, scores = search.best(k)
    return TopK(torch.where(positions < 0, -1, ids[positions]), scores)


@torch.no_grad()
def rank(
    model: TransA,
    triples: Tensor,
    target: str,
    known: Tensor | None = None,
    candidates: Tensor | None = None,
    progress: Callable[[int], object] = int,
) -> RawAndFiltered:
    """Rank the triples' heads or tails by PyKEEN's tie rules. The triples themselves count as known, as there.

    Each true answer must be among the `candidates`.
    """
    triples = triples.to(model.device)
    known = triples if known is None else torch.cat([known.to(triples), triples])
    anchors, relations, truths = (triples if target == "tail" else triples.flip(1)).unbind(dim=1)
    search, ids = _search(model, anchors, relations, target, known, candidates)
    counts = search.count_better(torch.searchsorted(ids, truths.contiguous()), progress)
    options = torch.full_like(truths, len(ids))
    # Filtering leaves the true answer in, though it is known.
    others_known = search.known.stops - search.known.starts - 1
    return RawAndFiltered(
        raw=_ranks(counts[..., 0].sum(dim=1), counts[..., 1].sum(dim=1), options),
        filtered=_ranks(counts[:, 0, 0], counts[:, 0, 1] + 1, options - others_known),
    )


def _ranks(above: Tensor, at_least: Tensor, options: Tensor) -> Ranks:
    realistic = (above + 1 + at_least).float() * 0.5
    return Ranks(optimistic=above + 1, realistic=realistic, pessimistic=at_least, number_of_options=options)


def _search(
    model: TransA, anchors: Tensor, relations: Tensor, target: str, known: Tensor | None, candidates: Tensor | None
) -> tuple[Search, Tensor]:
    """Return the search and its candidates' ascending ids."""
    if not isinstance(model, TransA):
        raise TypeError(f"This needs a TransA, but got a {type(model).__name__}")
    if target not in ("head", "tail"):
        raise ValueError(f"target must be 'head' or 'tail', but got {target!r}")
    entities, device = model.entity_vectors.detach(), anchors.device
    anchors, relations = anchors.long(), relations.long()
    known = anchors.new_empty(0, 3) if known is None else known.to(anchors)
    ids = torch.arange(len(entities), device=device) if candidates is None else candidates.to(anchors).unique()
    for kind, limit, columns in (
        ("entity", len(entities), (anchors, ids, known[:, ::2])),
        ("relation", model.num_real_relations, (relations, known[:, 1])),
    ):
        for column in columns:
            if len(outside := column[(column < 0) | (column >= limit)]):
                raise IndexError(f"The model has no {kind} {int(outside[0])}: its ids go from 0 to {limit - 1}")

    facts = known if target == "tail" else known.flip(1)
    known_answers = KnownAnswers.find(torch.stack([anchors, relations], dim=1), facts, ids)

    # With inverse triples, PyKEEN asks for heads as the tails of the inverse relation.
    rows = 2 * relations + (target == "head") if model.use_inverse_triples else relations
    sign = 1 if target == "tail" or model.use_inverse_triples else -1
    queries = entities[anchors] + sign * model.relation_vectors[rows]
    table = entities if candidates is None else entities[ids]
    return Search(queries, rows, model.metric_matrices, table, known_answers, model.interaction.power_norm), ids
