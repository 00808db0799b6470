"""The one score behind `predict`, `classify`, `evaluate` and `discover`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..core.inverses import row_of
from ..core.irreflexive import irreflexive_relations
from ..graph.index import GraphIndex
from ..graph.labels import is_seen
from ..plugin.model import TransA
from ..search.engine import Queries, QueryEngine
from ..search.offsets import Bonus, Terms
from .evidence.evidence import Evidence, Weighing
from .scoring import ask_by_rows, distances, is_forbidden

#: Without evidence, this many queries are posed at a time.
_BATCH = 4096


class Posed(NamedTuple):
    """Some of the queries, with all that the engine needs to search them."""

    #: Their numbers among all, and the (n, 3) queries (anchor, row, answer).
    numbers: Tensor
    queries: Tensor
    terms: Terms | None
    #: What each query's scores lack when they come from the engine.
    constants: Tensor
    #: The whole score of each candidate with a bonus, in the order of the bonus's ids.
    touched_scores: Tensor | None = None

    def only(self, chosen: Tensor) -> "Posed":
        """Keep the queries at these positions, and no bonus but theirs, as the engine would check it all."""
        terms, touched_scores = self.terms, self.touched_scores
        if terms is not None and terms.bonus is not None and touched_scores is not None:
            bonus = terms.bonus[chosen]
            entries, stops = bonus.entries()[1], bonus.lengths.cumsum(0)
            bonus = Bonus(stops - bonus.lengths, stops, bonus.ids[entries], bonus.values[entries])
            terms, touched_scores = replace(terms[chosen], bonus=bonus), touched_scores[entries]
        return Posed(self.numbers[chosen], self.queries[chosen], terms, self.constants[chosen], touched_scores)

    def within_reach(self, bar: float) -> tuple[Tensor, Tensor] | None:
        """Say which queries, and which entities as their answers, could score above the bar. Only terms can tell."""
        if self.terms is None or (bonus := self.terms.bonus) is None or self.touched_scores is None:
            return None
        # Without a bonus a score is at most the constant plus the prior, as no distance is below zero.
        rows, places = self.terms.prior_rows.unique(return_inverse=True)
        prior = self.terms.prior[rows]
        highest = prior.new_full((len(rows),), -torch.inf).scatter_reduce(0, places, self.constants, "amax")
        queries = self.constants + prior.amax(dim=1)[places] > bar
        entities = (prior + highest[:, None] > bar).any(dim=0)

        owners, entries = bonus.entries()
        passes = self.touched_scores[entries] > bar
        queries[owners[passes]] = True
        entities[bonus.ids[entries[passes]]] = True
        return queries, entities

    def ask(self, engine: QueryEngine, candidates: Tensor | None = None) -> Iterator[tuple[Tensor, Queries]]:
        """Yield the positions and the engine's queries of each target."""
        return ask_by_rows(engine, self.queries, self.terms, candidates)

    def best(self, engine: QueryEngine, k: int, candidates: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the ids and whole scores of each query's k best answers, padded with -1 and -inf."""
        ids = torch.full((len(self.queries), k), -1)
        scores = self.constants.new_full(ids.shape, -torch.inf)
        for positions, queries in self.ask(engine, candidates):
            found = queries.best(k)
            ids[positions, : found.ids.shape[1]] = found.ids.cpu()
            scores[positions, : found.ids.shape[1]] = found.scores.to(scores)
        return ids, scores + self.constants[:, None]


@dataclass(frozen=True)
class Scorer:
    """Scores triples by a model and, given a weighing, by the evidence among some triples. Ids are on the CPU.

    With a weighing a score is the log-odds of being a missing fact. Without one it is minus the distance.
    """

    model: TransA
    #: The (n, 3) triples that it draws on.
    triples: Tensor
    #: Which relations' self-loops are no answers.
    irreflexive: Tensor
    weighing: Weighing | None = None
    #: Whether a model with inverse triples searches by the mean of both directions. PyKEEN's protocol uses one.
    both_directions: bool = True
    #: Which relations hold both ways, if any do. Such a triple has the score of its better direction.
    symmetric: Tensor | None = None

    @classmethod
    def of(cls, source: "TransA | Self", triples: Tensor | None = None) -> Self:
        """Return a scorer as it is, and for a model one that scores and ranks as PyKEEN does."""
        if not isinstance(source, TransA):
            return source
        relations, rows = torch.arange(source.num_real_relations), source.irreflexive_rows
        own_rows = row_of(relations) if source.use_inverse_triples else relations
        irreflexive = torch.zeros(len(relations), dtype=torch.bool) if rows is None else rows.cpu()[own_rows]
        triples = torch.empty(0, 3, dtype=torch.long) if triples is None else triples
        return cls(source, triples, irreflexive, both_directions=False)

    @classmethod
    def after_training(
        cls, model: TransA, training: Tensor, weighing: Weighing | None = None, symmetric: Tensor | None = None
    ) -> Self:
        """Return the scorer that draws on a model's training triples. They decide which relations are irreflexive."""
        return cls(
            model, training, irreflexive_relations(training, model.num_real_relations), weighing, symmetric=symmetric
        )

    @cached_property
    def graph(self) -> GraphIndex:
        """The triples that it draws on, indexed."""
        return GraphIndex.of(self.triples, self.model.num_entities, self.model.num_real_relations)

    def weighing_by(self, weighing: Weighing) -> Self:
        """Return a scorer with this weighing, which shares the index."""
        scorer = replace(self, weighing=weighing)
        vars(scorer)["graph"] = self.graph
        return scorer

    def engine(self, known: Tensor | None) -> QueryEngine:
        """Return an engine that leaves out these triples and the forbidden self-loops."""
        return QueryEngine(self.model, known, self.irreflexive, self.both_directions)

    def scores(self, triples: Tensor) -> Tensor:
        """Score (n, 3) triples. One with an unknown label gets NaN, and a forbidden self-loop -inf."""
        triples = triples.cpu()
        seen = triples[is_seen(triples)]
        if self.weighing is None:
            found = -self.distances(seen)
        else:
            found = self._better_way(Evidence(self.model, self.graph, self.weighing).scores, seen)
        scores = found.new_full((len(triples),), torch.nan)
        scores[is_seen(triples)] = found.masked_fill(is_forbidden(seen, self.irreflexive), -torch.inf)
        return scores

    def distances(self, triples: Tensor) -> Tensor:
        """Return TransA's distances of (n, 3) triples with known labels."""
        return -self._better_way(lambda each: -distances(self.model, each), triples)

    def is_symmetric(self, relations: Tensor) -> Tensor:
        """Say which of these relations hold both ways."""
        return torch.zeros_like(relations, dtype=torch.bool) if self.symmetric is None else self.symmetric[relations]

    def _better_way(self, score: Callable[[Tensor], Tensor], triples: Tensor) -> Tensor:
        scores, mutual = score(triples), self.is_symmetric(triples[:, 1])
        if mutual.any():
            scores[mutual] = torch.maximum(scores[mutual], score(triples[mutual].flip(1)))
        return scores

    def pose(self, queries: Tensor) -> Iterator[Posed]:
        """Yield each of the (n, 3) queries (anchor, row, answer) once. Only ranks need the answer."""
        if self.weighing is None:
            for numbers in queries[:, 1].argsort(stable=True).split(_BATCH):
                yield Posed(numbers, queries[numbers], None, torch.zeros(len(numbers), dtype=torch.float32))
            return
        for weighed in Evidence(self.model, self.graph, self.weighing).batches(queries[:, 0], queries[:, 1]):
            numbers, places = weighed.batch.numbers, weighed.batch.places
            terms, constants = weighed.terms()
            yield Posed(numbers, queries[numbers], terms[places], constants[places], weighed.touched_scores[0])
