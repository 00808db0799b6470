"""The likeliest missing triples of a whole graph or a part of it.

A graph has a query for each entity and relation, and nearly all of those have no likely answer. So a large search goes
in rounds. Each relation is asked about its busiest entities first, then about twice as many in each round, and is
given up after a round in which no answer came near the list. Queries that lack a twin are asked beforehand, as their
answers are the likeliest of all, and their entities need not be busy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import both_directions, opposite, relation_of, row_of, undirected
from ..features.priors import Priors
from ..graph.index import GraphIndex
from ..graph.overlap import twins_of
from ..progress import progress_bar
from ..search.engine import QueryEngine
from .domains import Domains
from .presenting import Presenter

#: A search of up to this many queries asks them all, and is exact.
_EXACT_UP_TO = 50_000
#: Anchors go by their edges of the relation, and then by their degree and their type. These are weights for `Priors`.
_PROMISE = torch.tensor([10, 10, 0.3, 1, 0], dtype=torch.float32)
#: The first round's anchors for each relation.
_FIRST_ANCHORS = 32
#: An answer is near the list if it misses by less than this, in log-odds.
_NEAR = 2
#: A query is first asked for this many answers, and again for this many times more while its last one makes the list.
_FIRST_ANSWERS, _GROWTH = 8, 8
#: Queries asked at a time, and priors held at a time.
_QUERIES, _PRIORS = 2**14, 2**22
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
    exact: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the k likeliest triples that the engine does not leave out, and their scores. None is all entities.

    :param exact: Whether to ask every query, however many they are.
    """
    scorer, searches = presenter.scorer, []
    for positions, relation in domains.groups(relations):
        own = relations[positions]
        ends = domains.narrow(heads, relation, "head"), domains.narrow(tails, relation, "tail")
        searches.append(_Search.between(scorer.graph, own, *ends))
        # The better direction of an edge may be the one that was not asked for.
        if heads is not None or tails is not None:
            searches.append(_Search.between(scorer.graph, own[scorer.is_symmetric(own)], *ends[::-1]))

    count = sum(len(search.rows) * len(search.anchors) for search in searches)
    exact = exact or count <= _EXACT_UP_TO or scorer.reranker is None  # Distance alone does not favour busy entities.
    leaders, turn = _Leaders(presenter, engine, k), slice(0, count if exact else _FIRST_ANCHORS)
    if not exact:
        twins = both_directions(twins_of(scorer.triples, scorer.triples, len(presenter.labels.relations)))
        missing = twins[~engine.known.contains(twins)]
        for search in searches:
            for queries in search.among(missing):
                leaders.ask(queries, search.candidates)
    with progress_bar("Discovering", count, "query", progress, _QUIET) as bar:
        while searches := [each for each in searches if len(each.rows) and len(each.anchors) > turn.start]:
            highest = torch.full((scorer.graph.row_count,), -torch.inf, dtype=torch.float64)
            for search in searches:
                for queries in search.queries(scorer.graph, turn):
                    highest.scatter_reduce_(0, queries[:, 1], leaders.ask(queries, search.candidates), "amax")
                    bar.update(len(queries))
            is_hopeful = highest >= leaders.threshold - _NEAR
            bar.update(sum(int((~is_hopeful[each.rows]).sum()) * len(each.anchors[turn.stop :]) for each in searches))
            searches = [each._replace(rows=each.rows[is_hopeful[each.rows]]) for each in searches]
            turn = slice(turn.stop, 2 * turn.stop)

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

    def among(self, queries: Tensor) -> Iterator[Tensor]:
        """Yield those of the (n, 3) queries that belong to this search."""
        own = queries[torch.isin(queries[:, 0], self.anchors) & torch.isin(queries[:, 1], self.rows)]
        if len(own):
            yield from own[:, [0, 1, 0]].unique(dim=0).split(_QUERIES)

    def queries(self, graph: GraphIndex, turn: slice) -> Iterator[Tensor]:
        """Yield the (n, 3) queries of the anchors that have these places in each row's order."""
        takes_all = turn.start == 0 and turn.stop >= len(self.anchors)
        for rows in self.rows.split(max(1, _PRIORS // (len(self.anchors) if takes_all else graph.entity_count))):
            anchors = self.anchors
            if not takes_all:
                promise = Priors(graph, rows).weighted(rows, _PROMISE.expand(len(rows), -1))[:, anchors]
                anchors = anchors[promise.argsort(dim=1, descending=True, stable=True)[:, turn]]
            anchors, rows = torch.broadcast_tensors(anchors, rows[:, None])
            yield from torch.stack([anchors, rows, anchors], dim=2).flatten(0, 1).split(_QUERIES)


class _Leaders:
    """The k likeliest triples so far, best first. Of a symmetric relation's two ways to state a fact, the likelier."""

    def __init__(self, presenter: Presenter, engine: QueryEngine, k: int) -> None:
        self._presenter, self._engine, self._k = presenter, engine, k
        #: The log-odds to pass.
        self.threshold = -torch.inf
        self.triples, self.scores = torch.empty(0, 3, dtype=torch.long), torch.empty(0)

    def ask(self, queries: Tensor, candidates: Tensor | None, count: int = _FIRST_ANSWERS) -> Tensor:
        """Take in every answer of these queries that makes the list. Return the log-odds of each one's best."""
        ids, scores = self._presenter.scorer.best(self._engine, queries, min(count, self._k), candidates)
        log_odds = self._presenter.log_odds(relation_of(queries[:, 1:2]), scores)
        admitted = log_odds > self.threshold
        answers = torch.column_stack([queries[admitted.nonzero()[:, 0], :2], ids[admitted]])
        self._admit(undirected(answers), scores[admitted])
        if count < self._k and (has_more := log_odds[:, -1] > self.threshold).any():
            self.ask(queries[has_more], candidates, count * _GROWTH)
        return log_odds[:, 0]

    def _admit(self, triples: Tensor, scores: Tensor) -> None:
        triples, scores = torch.cat([self.triples, triples]), torch.cat([self.scores, scores])
        log_odds = self._presenter.log_odds(triples[:, 1], scores)
        order = log_odds.argsort(descending=True, stable=True)
        turned = self._presenter.mostly_symmetric[triples[:, 1]] & (triples[:, 0] > triples[:, 2])
        facts = triples.flip(1).where(turned[:, None], triples)[order]
        order = order[torch.from_numpy(~pd.DataFrame(facts.numpy()).duplicated().to_numpy())][: self._k]
        self.triples, self.scores = triples[order], scores[order]
        if len(order) == self._k:
            self.threshold = float(log_odds[order[-1]])
