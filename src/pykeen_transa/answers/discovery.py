"""The likeliest missing triples of a whole graph or a part of it, exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import opposite, relation_of, row_of, undirected
from ..core.tables import Tables
from ..graph.index import GraphIndex
from ..progress import progress_bar
from ..search.engine import QueryEngine
from .domains import Domains
from .presenting import Presenter
from .query_batch import QueryBatch

#: A query is first asked for this many answers, and again for this many times more while its last one makes the list.
_FIRST_ANSWERS, _GROWTH = 8, 8
#: Queries listed at a time, and answers held at a time.
_QUERIES, _ANSWERS = 2**18, 2**22
#: Queries that share a list of hopeful candidates.
_SHARING = 512
#: Room for the rounding of a bound, in log-odds.
_SLACK = 1e-3
#: Progress shows after this many seconds.
_QUIET = 2


def discover(
    presenter: Presenter,
    engine: QueryEngine,
    domains: Domains,
    relations: Tensor,
    heads: Tensor | None,
    tails: Tensor | None,
    k: int,
    progress: bool,
) -> tuple[Tensor, Tensor]:
    """Return the k likeliest triples that the engine does not leave out, and their scores. None is all entities."""
    graph, searches = presenter.scorer.graph, []
    for positions, relation in domains.groups(relations):
        own, ends = (
            relations[positions],
            (domains.narrow(heads, relation, "head"), domains.narrow(tails, relation, "tail")),
        )
        searches.append(_Search.between(graph, own, *ends))
        # The better direction of an edge may be the one that was not asked for.
        mutual = own[presenter.scorer.is_symmetric(own)]
        if len(mutual) and not (heads is None and tails is None):
            searches.append(_Search.between(graph, mutual, *ends[::-1]))

    leaders, count = _Leaders(presenter, k), sum(len(search.rows) * len(search.anchors) for search in searches)
    is_bounded = Tables.of(presenter.scorer.model) is not None  # Another model's scores may be of any size.
    with progress_bar("Discovering", count, "query", progress, _QUIET) as bar:
        for rows, anchors, candidates in searches:
            most = min(k, graph.entity_count if candidates is None else len(candidates))
            for queries in _queries(presenter, rows, anchors) if most else ():
                for batch in presenter.scorer.pose(queries):
                    for part, hopeful in (
                        _within_reach(leaders, batch, candidates) if is_bounded else [(batch, candidates)]
                    ):
                        _search(leaders, engine, part, hopeful, most)
                    bar.update(len(batch.numbers))
    found = leaders.triples
    is_as_asked = torch.ones(len(found), dtype=torch.bool)
    for column, wanted in ((0, heads), (2, tails)):
        if wanted is not None:
            is_as_asked &= torch.isin(found[:, column], wanted)
    return found.where(is_as_asked[:, None], found.flip(1)), leaders.scores


class _Search(NamedTuple):
    """The queries of all these rows and anchors, with the same candidates. None is all entities."""

    rows: Tensor
    anchors: Tensor
    candidates: Tensor | None

    @classmethod
    def between(cls, graph: GraphIndex, relations: Tensor, heads: Tensor | None, tails: Tensor | None) -> _Search:
        """Ask from the side that has fewer entities."""
        rows = row_of(relations)
        if heads is not None and (tails is None or len(heads) <= len(tails)):
            return cls(rows, heads, tails)
        if tails is not None:
            return cls(opposite(rows), tails, heads)
        # Either side covers all pairs. The one with fewer entities has fewer queries that are worth a search.
        holders = torch.from_numpy(graph.row_starts).diff()
        rows = rows.where(holders[rows] <= holders[opposite(rows)], opposite(rows))
        return cls(rows, torch.arange(graph.entity_count), None)


def _queries(presenter: Presenter, rows: Tensor, anchors: Tensor) -> Iterator[Tensor]:
    """Yield all queries. Those with a known answer come first, as they raise the bar that the others must pass."""
    for answered in (True, False):
        pending: list[Tensor] = []
        count = 0
        for row in rows.tolist():
            has_answer = torch.from_numpy(presenter.scorer.graph.spans(anchors.numpy(), row)[1] > 0)
            own = anchors[has_answer == answered]
            pending.append(torch.stack([own, torch.full_like(own, row), own], dim=1))
            if (count := count + len(own)) >= _QUERIES or (count and row == rows[-1]):
                yield torch.cat(pending)
                pending, count = [], 0


def _within_reach(
    leaders: _Leaders, batch: QueryBatch, candidates: Tensor | None
) -> Iterator[tuple[QueryBatch, Tensor | None]]:
    """Yield the queries that could have an answer for the list, in parts, with the candidates that could be one."""
    order = batch.constants.argsort(descending=True)
    for chosen in order[batch.queries[order, 1].argsort(stable=True)].split(_SHARING):
        part = batch.only(chosen)
        if (reach := part.within_reach(leaders.bar - _SLACK)) is None:
            yield part, candidates
            continue
        queries, entities = reach
        hopeful = entities.nonzero()[:, 0] if candidates is None else candidates[entities[candidates]]
        if len(hopeful):
            yield part.only(queries.nonzero()[:, 0]), hopeful


def _search(leaders: _Leaders, engine: QueryEngine, batch: QueryBatch, candidates: Tensor | None, most: int) -> None:
    """Offer the leaders every answer of these queries that could be among them."""
    bounds, count = torch.full_like(batch.constants, torch.inf), min(_FIRST_ANSWERS, most)
    while len(hopeful := leaders.admit(relation_of(batch.queries[:, 1]), bounds).nonzero()[:, 0]):
        batch, lasts = batch.only(hopeful), []
        for part in torch.arange(len(hopeful)).split(max(1, _ANSWERS // count)):
            ids, scores = batch.only(part).best(engine, count, candidates)
            answers = batch.queries[part, None].repeat(1, count, 1)
            answers[..., 2] = ids
            leaders.offer(undirected(answers[ids >= 0]), scores[ids >= 0])
            lasts.append(scores[:, -1])
        if count == most:
            return
        bounds, count = torch.cat(lasts), min(count * _GROWTH, most)


class _Leaders:
    """The k likeliest triples so far, best first. Of a symmetric relation's two ways to state a fact, the likelier."""

    def __init__(self, presenter: Presenter, k: int) -> None:
        self._presenter, self._k = presenter, k
        #: The log-odds to pass.
        self.bar = -torch.inf
        self.triples, self.scores = torch.empty(0, 3, dtype=torch.long), torch.empty(0)

    def admit(self, relations: Tensor, scores: Tensor) -> Tensor:
        """Say which scores would make the list."""
        return self._presenter.log_odds(relations, scores) > self.bar

    def offer(self, triples: Tensor, scores: Tensor) -> None:
        """Take in those that make the list. A triple may be offered again."""
        admitted = self.admit(triples[:, 1], scores)
        if not admitted.any():
            return
        triples, scores = torch.cat([self.triples, triples[admitted]]), torch.cat([self.scores, scores[admitted]])
        log_odds = self._presenter.log_odds(triples[:, 1], scores)
        order = log_odds.argsort(descending=True, stable=True)
        turned = self._presenter.mostly_symmetric[triples[:, 1]] & (triples[:, 0] > triples[:, 2])
        facts = triples.flip(1).where(turned[:, None], triples)[order]
        order = order[torch.from_numpy(~pd.DataFrame(facts.numpy()).duplicated().to_numpy())][: self._k]
        self.triples, self.scores = triples[order], scores[order]
        if len(order) == self._k:
            self.bar = float(log_odds[order[-1]])
