"""The query engine: exact ranks and top-k for many queries at once.

Every back end bounds all scores cheaply, and works out only those that the bounds leave undecided. For a diagonal W,
and with Triton, the result is that of the formula in float64. For a full W it is otherwise that of the model's own
`score_t`, and a model of another kind scores every candidate.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.inverses import directed, relation_of, row_of
from ..core.tables import AnyModel, Tables
from ..ops.dispatch import Backend, choose_backend
from . import dense
from .known import AnswerIndex
from .problem import ScoreOffsets, Search
lazy from .kernels import sweep

#: Queries handed to a kernel at a time.
_KERNEL_QUERIES = 4096
#: The kernel keeps its best answers in a sorted list, which is slow when long.
_MAX_KERNEL_K = 512


class TopK(NamedTuple):
    """Each query's best answers, best first. Where it has fewer than k, the rest are -1 with the score -inf."""

    #: The (queries, k) entity ids.
    ids: Tensor
    #: Their scores, as ``score_t`` and ``score_h`` give them.
    scores: Tensor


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
    """Answers queries on a model that no longer changes.

    Its methods take (n, 3) queries (anchor, row, answer), as `core.inverses.directed` makes them, of which only `ranks`
    reads the answer. They may be given the ids of the `candidates` to choose from, and `offsets` to the model's score.
    Known triples are no answers. Nor is the anchor of an irreflexive relation, which comes last in ranks.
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
        tables = Tables.of(model)
        self._model = model.eval() if tables is None else _checked(tables)  # type: ignore[union-attr]
        self._device, self._both_directions = model.device, both_directions
        self._counts = {"entity": model.num_entities, "relation": model.num_real_relations}
        self._irreflexive = (own_irreflexive(model) if irreflexive is None else irreflexive).to(self._device)

        known = _triples(torch.empty(0, 3) if known is None else known, "known").to(self._device)
        self._check_ids(known[:, ::2], "entity")
        self._check_ids(known[:, 1], "relation")
        self.known = AnswerIndex(known, *self._counts.values())

    @torch.no_grad()
    def best(
        self, queries: Tensor, k: int, candidates: Tensor | None = None, offsets: ScoreOffsets | None = None
    ) -> TopK:
        """Find each query's k best answers. Of two that tie, the lower id comes first."""
        if k < 1:
            raise ValueError(f"k must be at least 1, but got {k}")
        search = self._search(queries, candidates, offsets)
        shape = len(queries), (k := min(k, len(search.candidates)))
        ids, scores = search.queries.new_empty(shape), self._new_scores(shape)
        by_kernel = _kernels_apply(search) and k <= _MAX_KERNEL_K
        for chosen, batch in _batches(search, by_kernel) if k else ():
            ids[chosen], found = (sweep.best if by_kernel else dense.best)(batch, k)
            scores[chosen] = found.to(scores)
        return TopK(ids, scores)

    @torch.no_grad()
    def scores(self, queries: Tensor, candidates: Tensor | None = None, offsets: ScoreOffsets | None = None) -> Tensor:
        """Return the (queries, candidates) scores, with -inf for the answers that are left out."""
        search = self._search(queries, candidates, offsets)
        scores = self._new_scores((len(queries), len(search.candidates)))
        for chosen, batch in _batches(search, by_kernel=False):
            scores[chosen] = dense.all_scores(batch).to(scores)
        return scores

    @torch.no_grad()
    def ranks(
        self,
        queries: Tensor,
        candidates: Tensor | None = None,
        offsets: ScoreOffsets | None = None,
        progress: Callable[[int], object] = lambda _: None,
    ) -> RawAndFiltered:
        """Rank the queries' answers by PyKEEN's tie rules. Filtering leaves each query's own answer in.

        :param progress: Is told the number of queries just finished.
        """
        search = self._search(queries, candidates, offsets)
        truths = search.queries[:, 2]
        self._check_ids(truths, "entity")
        if len(absent := truths[search.positions[truths] < 0]):
            raise IndexError(f"The true answer {int(absent[0])} is not among the candidates")
        by_kernel, counts = _kernels_apply(search), truths.new_empty(len(truths), 2, 2)
        count = sweep.count_better if by_kernel else partial(dense.count_better, copies=dense.first_copies(search))
        for chosen, batch in _batches(search, by_kernel):
            counts[chosen] = count(batch)
            progress(len(chosen))

        starts, stops, ids = search.known
        if candidates is not None:
            candidates_before = pad((search.positions[ids] >= 0).cumsum(0), (1, 0))
            starts, stops = candidates_before[starts], candidates_before[stops]
        raw, unknown = counts[:, 0], counts[:, 0] - counts[:, 1]
        options, put_back = torch.full_like(truths, len(search.candidates)), self.known.contains(search.queries).long()
        return RawAndFiltered(
            raw=_ranks(raw[:, 0], raw[:, 1], options),
            filtered=_ranks(unknown[:, 0], unknown[:, 1] + put_back, options - (stops - starts) + put_back),
        )

    def _search(self, queries: Tensor, candidates: Tensor | None, offsets: ScoreOffsets | None) -> Search:
        queries = queries.to(self._device, torch.long)
        self._check_ids(queries[:, 0], "entity")
        self._check_ids(relations := relation_of(queries[:, 1]), "relation")
        if offsets is not None:
            offsets.check(len(queries), self._counts["entity"])
            offsets = offsets.to(self._device)
        ids = positions = torch.arange(self._counts["entity"], device=self._device)
        if candidates is not None:
            self._check_ids(ids := candidates.to(queries).unique(), "entity")
            positions = torch.full_like(positions, -1).index_put_((ids,), positions[: len(ids)])
            offsets = offsets and offsets._replace(prior=offsets.prior[:, ids])
        known, irreflexive = self.known.of(queries), self._irreflexive[relations]
        return Search(self._model, self._both_directions, queries, ids, positions, known, irreflexive, offsets)

    def _new_scores(self, shape: tuple[int, int]) -> Tensor:
        dtype = self._model.metric_weights.dtype if isinstance(self._model, Tables) else torch.float32
        return torch.empty(shape, dtype=dtype, device=self._device)

    def _check_ids(self, ids: Tensor, kind: str) -> None:
        limit = self._counts[kind]
        if len(outside := ids[(ids < 0) | (ids >= limit)]):
            raise IndexError(f"The model has no {kind} {int(outside[0])}: its ids go from 0 to {limit - 1}")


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
    queries = queries_for(pad(pairs, (0, 1) if target == "tail" else (1, 0)), target)
    return QueryEngine(model, known).best(queries, k, candidates)


def rank(
    model: AnyModel, triples: Tensor, target: str, known: Tensor | None = None, candidates: Tensor | None = None
) -> RawAndFiltered:
    """Rank the triples' heads or tails. The triples themselves count as known, as in PyKEEN."""
    known = triples if known is None else torch.cat([known.to(triples), triples])
    return QueryEngine(model, known).ranks(queries_for(triples, target), candidates)


def queries_for(triples: Tensor, target: str) -> Tensor:
    """Return the queries that ask for the "head" or the "tail" of (n, 3) triples."""
    if target not in ("head", "tail"):
        raise ValueError(f"target must be 'head' or 'tail', but got {target!r}")
    return directed(_triples(triples, "triples"), inverse=target == "head")


def own_irreflexive(model: AnyModel) -> Tensor:
    """Say, on the CPU, which relations' self-loops the model itself puts last."""
    relations, rows = torch.arange(model.num_real_relations), getattr(model, "irreflexive_rows", None)
    if rows is None:
        return torch.zeros_like(relations, dtype=torch.bool)
    return rows.cpu()[row_of(relations) if model.use_inverse_triples else relations]


def _checked(tables: Tables) -> Tables:
    """Refuse a diverged model: comparisons with NaN would win every query rank 1, and an overflow leads to NaN."""
    weights = tables.metric_weights
    entities = tables.entity_vectors.to(weights).contiguous()
    entity, translation = (torch.stack(table.aminmax()).abs().max() for table in (entities, tables.relation_vectors))
    lightest, heaviest = weights.aminmax()
    if not (4 * (2 * entity + translation).square() * heaviest * weights[0].numel()).isfinite():
        raise RuntimeError("The model holds NaN, infinite or huge values: its training diverged.")
    if lightest < 0:
        raise ValueError("The model's matrices have a negative entry, which TransA's never do.")
    return replace(tables, entity_vectors=entities)


def _triples(triples: Tensor, name: str) -> Tensor:
    if triples.ndim != 2 or triples.shape[1] != 3:
        raise ValueError(f"{name} must have the shape (n, 3), but got {tuple(triples.shape)}")
    return triples.long()


def _kernels_apply(search: Search) -> bool:
    if not isinstance(tables := search.model, Tables) or len(search.directions) > 1:
        return False
    # A mirrored pair of weight w adds the eigenvalues w and -w, so bounds by eigenvalues would decide next to nothing.
    has_bounds = tables.metric_weights.ndim == 2 or not tables.metric_rule.mirrors
    return has_bounds and choose_backend(tables.entity_vectors, tables.num_entities) is Backend.NUMBA


def _batches(search: Search, by_kernel: bool) -> Iterator[tuple[Tensor, Search]]:
    """Yield some queries' numbers and their search. They go by relation, so that each batch needs few matrices."""
    order, size = search.queries[:, 1].argsort(stable=True), _KERNEL_QUERIES if by_kernel else dense.batch_size(search)
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        yield chosen, search.only(chosen)


def _ranks(above: Tensor, at_least: Tensor, options: Tensor) -> Ranks:
    realistic = (above + 1 + at_least).float() * 0.5
    return Ranks(optimistic=above + 1, realistic=realistic, pessimistic=at_least, number_of_options=options)
