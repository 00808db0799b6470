"""The query engine: ranks and top-k for many queries at once. Ids are the triples factory's, as in `predict_*`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.inverses import is_inverse, row_of, undirected
from ..core.tables import AnyModel
from . import solve
from .any_model import ModelSearch
from .known import KnownAnswers, LeftOut
from .offsets import ScoreOffsets
from .problem import Direction, Search, Space

_TARGETS = ("head", "relation", "tail")


class TopK(NamedTuple):
    """Each query's best answers, best first. Where it has fewer than k, the rest are -1 with the score -inf."""

    #: The (queries, k) entity ids.
    ids: Tensor
    #: Their scores, as ``score_t`` and ``score_h`` give them.
    scores: Tensor


class Answers(NamedTuple):
    """Like `TopK`, with the offsets in the scores, and with TransA's own f. That is NaN where there is none."""

    ids: Tensor
    scores: Tensor
    distances: Tensor


class Ranks(NamedTuple):
    """The (queries,) ranks by each of PyKEEN's tie rules, and among how many candidates."""

    optimistic: Tensor
    realistic: Tensor
    pessimistic: Tensor
    number_of_options: Tensor


class RawAndFiltered(NamedTuple):
    """The ranks of the same triples among all candidates, and among those that are not known answers."""

    raw: Ranks
    filtered: Ranks


class QueryEngine:
    """Answers queries on a model that no longer changes. It alone decides which answers are left out.

    Those are the known triples, all that is not among a query's candidates, and for an irreflexive relation the query's
    own entity, which comes last in ranks.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: AnyModel,
        known: Tensor | None = None,
        irreflexive: Tensor | None = None,
        both_directions: bool = False,
    ) -> None:
        """Set up the engine.

        :param model: The trained model. Only for a TransA can the search skip candidates.
        :param known: The (m, 3) triples to leave out.
        :param irreflexive: Which relations have no self-loops; by default, the model says.
        :param both_directions: Whether a model with inverse triples scores each triple by the mean of the triple and
            its inverse. That takes every score, so it is slower.
        """
        self._model, self._space, self.device = model, Space.of(model), model.device
        self._entities, self._relations = model.num_entities, model.num_real_relations
        self._inverses, self._both_directions = model.use_inverse_triples, both_directions

        if irreflexive is None and (rows := getattr(model, "irreflexive_rows", None)) is not None:
            relations = torch.arange(self._relations, device=self.device)
            irreflexive = rows[row_of(relations) if self._inverses else relations]
        if irreflexive is None:
            irreflexive = torch.zeros(self._relations, dtype=torch.bool)
        self._irreflexive = irreflexive.to(self.device)

        self.known = self._triples(torch.empty(0, 3) if known is None else known, "known")
        for column in range(3):
            self._check_ids(self.known[:, column], column)
        self._indexes: dict[int, KnownAnswers] = {}

    def ask(
        self, triples: Tensor, target: str, candidates: Tensor | None = None, offsets: ScoreOffsets | None = None
    ) -> Queries:
        """Pose queries.

        :param triples: The (n, 3) queries. Only `Queries.ranks` reads their target column, as the true answers.
        :param target: ``"head"``, ``"relation"`` or ``"tail"``.
        :param candidates: The ids to choose from; all by default.
        :param offsets: What to add to the model's score, by entity id.
        """
        if target not in _TARGETS:
            raise ValueError(f"target must be 'head', 'relation' or 'tail', but got {target!r}")
        column, triples = _TARGETS.index(target), self._triples(triples, "triples")
        for given in {0, 1, 2} - {column}:
            self._check_ids(triples[:, given], given)
        if column not in self._indexes:
            self._indexes[column] = KnownAnswers(self.known, column, self._entities, self._relations)
        if offsets is not None:
            offsets.check(len(triples), self._entities)

        index = self._indexes[column]
        known, loops = index.of(triples), self._loops(triples, column)
        ids = positions = torch.arange(self._count(column), device=self.device)
        if candidates is not None:
            ids = candidates.to(triples).unique()
            self._check_ids(ids, column)
            positions = torch.full_like(positions, -1).index_put_((ids,), torch.arange(len(ids), device=self.device))
            known, loops = known.renumbered(positions), positions[loops].where(loops >= 0, -1)
        left_out = LeftOut(len(ids), known, loops)

        search: Search | ModelSearch | None = None
        if target != "relation":
            if candidates is not None and offsets is not None:
                offsets = offsets.among(ids, positions)
            anchors, directions = triples[:, 2 - column], self._directions(triples[:, 1], target)
            if self._space is None:
                search = ModelSearch(self._model.eval(), anchors, directions, ids, left_out, offsets)
            else:
                table = self._space.entities if candidates is None else self._space.entities[ids]
                search = Search(self._space, anchors, directions, table, left_out, offsets)
        return Queries(ids, left_out, search, triples[:, column], index.contain(triples))

    def ask_by_rows(
        self, queries: Tensor, offsets: ScoreOffsets | None, candidates: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Queries]]:
        """Pose (n, 3) queries (anchor, row, answer). Yield the numbers and the queries of each target in turn."""
        backward = is_inverse(queries[:, 1])
        for target, is_own in (("tail", ~backward), ("head", backward)):
            if len(numbers := is_own.nonzero()[:, 0]):
                own_offsets = None if offsets is None else offsets[numbers].to(self.device)
                yield numbers, self.ask(undirected(queries[numbers]), target, candidates, own_offsets)

    def _directions(self, relations: Tensor, target: str) -> tuple[Direction, ...]:
        heads = target == "head"
        if not self._inverses:
            return (Direction(relations, -1 if heads else 1),)
        # With inverse triples, PyKEEN asks for heads as the tails of the inverse relation.
        forward = Direction(row_of(relations, inverse=heads), 1)
        backward = Direction(row_of(relations, inverse=not heads), -1)
        return (forward, backward) if self._both_directions else (forward,)

    def _loops(self, triples: Tensor, column: int) -> Tensor:
        """Return the entity that would close each query's forbidden self-loop, or -1."""
        if column == 1:
            return torch.full_like(triples[:, 1], -1)
        return triples[:, 2 - column].where(self._irreflexive[triples[:, 1]], -1)

    def _triples(self, triples: Tensor, name: str) -> Tensor:
        if triples.ndim != 2 or triples.shape[1] != 3:
            raise ValueError(f"{name} must have the shape (n, 3), but got {tuple(triples.shape)}")
        return triples.to(self.device, torch.long)

    def _count(self, column: int) -> int:
        return self._relations if column == 1 else self._entities

    def _check_ids(self, ids: Tensor, column: int) -> None:
        limit, kind = self._count(column), "relation" if column == 1 else "entity"
        if len(outside := ids[(ids < 0) | (ids >= limit)]):
            raise IndexError(f"The model has no {kind} {int(outside[0])}: its ids go from 0 to {limit - 1}")


@dataclass(frozen=True)
class Queries:
    """Queries that `QueryEngine.ask` has posed. Those for a relation have only `best_by`."""

    #: The ascending ids to choose from.
    candidate_ids: Tensor
    _left_out: LeftOut
    _entity_search: Search | ModelSearch | None
    _truths: Tensor
    _truth_is_known: Tensor

    @torch.no_grad()
    def best(self, k: int) -> Answers:
        """Find each query's k best answers. Of two that tie, the lower id comes first."""
        if isinstance(search := self._search, ModelSearch):
            ids, scores = self.best_by(search.scores, k)
            return Answers(ids, scores, torch.full_like(scores, torch.nan))
        positions, scores, distances = solve.best(search, _checked(k))
        return Answers(self._ids(positions), scores, distances)

    @torch.no_grad()
    def best_by(self, score: Callable[[Tensor], Tensor], k: int) -> TopK:
        """Do the same by another score: a function from some queries' numbers to their scores for all candidates."""
        positions, scores = solve.best_by(score, self._left_out, _checked(k))
        return TopK(self._ids(positions), scores)

    @torch.no_grad()
    def scores(self) -> Tensor:
        """Return the (queries, candidates) scores, with -inf for the answers that are left out."""
        if isinstance(search := self._search, ModelSearch):
            return search.scores(torch.arange(len(self._truths))).masked_fill(self._left_out.mask(), -torch.inf)
        return solve.all_scores(search)

    @torch.no_grad()
    def ranks(self, progress: solve.Progress | None = None) -> RawAndFiltered:
        """Rank the true answers by PyKEEN's tie rules. Filtering leaves each query's own true answer in."""
        if len(absent := self._truths[~torch.isin(self._truths, self.candidate_ids)]):
            raise IndexError(f"The true answer {int(absent[0])} is not among the candidates")
        truths = torch.searchsorted(self.candidate_ids, self._truths.contiguous())
        if isinstance(search := self._search, ModelSearch):
            unknown, known = search.count_better(truths, progress).unbind(dim=1)
        else:
            unknown, known = solve.count_better(search, truths, progress).unbind(dim=1)

        both = unknown + known
        options = torch.full_like(truths, len(self.candidate_ids))
        put_back = self._truth_is_known.long()
        return RawAndFiltered(
            raw=_ranks(both[:, 0], both[:, 1], options),
            filtered=_ranks(unknown[:, 0], unknown[:, 1] + put_back, options - self._left_out.known.lengths + put_back),
        )

    @property
    def _search(self) -> Search | ModelSearch:
        if self._entity_search is None:
            raise ValueError("Queries for a relation need a score of their own: use best_by")
        return self._entity_search

    def _ids(self, positions: Tensor) -> Tensor:
        return self.candidate_ids[positions].where(positions >= 0, -1)


def top_k(
    model: AnyModel,
    pairs: Tensor,
    k: int = 10,
    *,
    target: str = "tail",
    known: Tensor | None = None,
    candidates: Tensor | None = None,
) -> TopK:
    """Find each query's k best answers, exactly. With ``irreflexive=True``, a forbidden self-loop is no answer.

    :param model: The trained model.
    :param pairs: The (queries, 2) ids: (head, relation) to find tails, (relation, tail) to find heads.
    :param k: How many answers. It is cut to the number of candidates.
    :param target: ``"tail"`` or ``"head"``.
    :param known: The (n, 3) triples to leave out, such as ``training.mapped_triples``.
    :param candidates: The entity ids to choose from; all by default.
    """
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must have the shape (queries, 2), but got {tuple(pairs.shape)}")
    if target not in ("head", "tail"):
        raise ValueError(f"target must be 'head' or 'tail', but got {target!r}")
    triples = torch.nn.functional.pad(pairs, (0, 1) if target == "tail" else (1, 0))
    answers = QueryEngine(model, known).ask(triples, target, candidates).best(k)
    return TopK(answers.ids, answers.scores)


def rank(
    model: AnyModel, triples: Tensor, target: str, known: Tensor | None = None, candidates: Tensor | None = None
) -> RawAndFiltered:
    """Rank the triples' heads or tails. The triples themselves count as known, as in PyKEEN."""
    known = triples if known is None else torch.cat([known.to(triples), triples])
    return QueryEngine(model, known).ask(triples, target, candidates).ranks()


def _checked(k: int) -> int:
    if k < 1:
        raise ValueError(f"k must be at least 1, but got {k}")
    return k


def _ranks(above: Tensor, at_least: Tensor, options: Tensor) -> Ranks:
    realistic = (above + 1 + at_least).float() * 0.5
    return Ranks(optimistic=above + 1, realistic=realistic, pessimistic=at_least, number_of_options=options)
