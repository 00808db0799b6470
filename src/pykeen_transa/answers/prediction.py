"""Filling in the missing part of labelled queries."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import directed, opposite
from ..graph.labels import COLUMNS, Labels, is_unknown
from ..search.engine import QueryEngine
from .domains import Domains
from .presenting import Presenter
from .scorer import Scorer

logger = logging.getLogger(__name__)

#: The most triples that are scored at a time in a search for relations.
_TRIPLES = 2**20
#: What stands for the missing part.
BLANKS = ("", "?")


def answer(
    presenter: Presenter,
    engine: QueryEngine,
    domains: Domains,
    queries: pd.DataFrame,
    k: int,
    candidates: Iterable[str] | None,
) -> pd.DataFrame:
    """Return each query's answers, best first, under its number from 1. A bad query gets one row with its problem."""
    check_k(k)
    labels, candidates = presenter.labels, None if candidates is None else as_list(candidates)
    ids = labels.encode(queries)
    unknown = is_unknown(ids).numpy()
    # A question mark is a label if the graph has it as one.
    blank = queries.isin(BLANKS).to_numpy() & unknown
    problems = labels.problems(queries, unknown & ~blank)
    problems[blank.sum(axis=1) != 1] = "A query must leave exactly one of head, relation and tail empty."
    bad = pd.notna(problems)

    parts = [(torch.arange(0), ids[:0], torch.empty(0))]
    for column, target in enumerate(COLUMNS):
        if len(numbers := torch.from_numpy(np.flatnonzero(blank[:, column] & ~bad))):
            places, triples, scores = complete(presenter, engine, domains, ids[numbers], target, k, candidates)
            parts.append((numbers[places], triples, scores))
    numbers, triples, scores = (torch.cat(part) for part in zip(*parts, strict=True))

    answers = presenter.table(triples, scores, ~is_unknown(ids[numbers])).assign(problem=None)
    answers.insert(0, "query", numbers.numpy() + 1)
    if bad.any():
        unanswered = queries[bad].astype(object).assign(query=np.flatnonzero(bad) + 1, problem=problems[bad])
        answers = pd.concat([answers, unanswered])
    return answers.sort_values("query", kind="stable", ignore_index=True)


def complete(
    presenter: Presenter,
    engine: QueryEngine,
    domains: Domains,
    queries: Tensor,
    target: str,
    k: int,
    candidates: Iterable[str] | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fill in the `target` column of (n, 3) queries. Return each answer's query, triple and score, the best first."""
    check_k(k)
    allowed = None if candidates is None else find_all(presenter.labels, target, as_list(candidates))
    if target == "relation":
        ids, scores = _best_relations(presenter.scorer, engine, domains, queries, k, allowed)
    else:
        _warn_of_misfits(presenter.labels, domains, queries, 2 - COLUMNS.index(target))
        ids, scores = _best_entities(presenter.scorer, engine, domains, queries, target, k, allowed)
    places = (ids >= 0).nonzero()[:, 0]
    triples = queries[places]
    triples[:, COLUMNS.index(target)] = ids[ids >= 0]
    return places, triples, scores[ids >= 0]


def check_k(k: int) -> None:
    """Refuse a number of answers that makes no sense."""
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be at least 1, and a whole number, but got {k!r}")


def as_list(labels: Iterable[str]) -> list[str]:
    """Return one label or many as a list."""
    return [labels] if isinstance(labels, str) else [str(label) for label in labels]


def find_all(labels: Labels, column: str, wanted: list[str]) -> Tensor:
    """Return the distinct ids of these labels, or raise `UnknownLabelError` for the first that has none."""
    ids = torch.from_numpy(labels.ids(column, wanted)).long()
    for position in is_unknown(ids).nonzero()[:1, 0].tolist():
        labels.find(column, wanted[position])
    return ids.unique()


def _warn_of_misfits(labels: Labels, domains: Domains, queries: Tensor, column: int) -> None:
    """Say so if the given end of a query has a type that its relation never has there."""
    if len(misfits := queries[~domains.fits(queries)[:, column // 2]]):
        entity, relation = labels.entities[int(misfits[0, column])], labels.relations[int(misfits[0, 1])]
        message = "%r has the type %r, which no %s of %r has. Such queries: %d."
        logger.warning(message, entity, labels.types[entity], COLUMNS[column], relation, len(misfits))


def _best_entities(
    scorer: Scorer,
    engine: QueryEngine,
    domains: Domains,
    queries: Tensor,
    target: str,
    k: int,
    candidates: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Return the ids and scores of the k best entities for the `target` column, padded with -1 and -inf."""
    k = max(1, min(k, scorer.model.num_entities if candidates is None else len(candidates)))
    ids, scores = torch.full((len(queries), k), -1), torch.full((len(queries), k), -torch.inf, dtype=torch.float32)
    for positions, relation in domains.groups(queries[:, 1]):
        among = domains.narrow(candidates, relation, target)
        asked = directed(queries[positions], inverse=target == "head")
        ids[positions], scores[positions] = scorer.best(engine, asked, k, among)
        if (mutual := scorer.is_symmetric(queries[positions, 1])).any():
            own, turned = positions[mutual], asked[mutual]
            turned[:, 1] = opposite(turned[:, 1])
            ids[own], scores[own] = _merged((ids[own], scores[own]), scorer.best(engine, turned, k, among))
    return ids, scores


def _merged(*answers: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Join each query's k best answers of both directions into its k best. An answer keeps its higher score."""
    ids, scores = (torch.cat(part, dim=1) for part in zip(*answers, strict=True))
    by_score = scores.argsort(dim=1, descending=True)
    ids, by_id = ids.gather(1, by_score).sort(dim=1, stable=True)
    scores = scores.gather(1, by_score).gather(1, by_id)
    repeated = ids.diff(dim=1, prepend=torch.full_like(ids[:, :1], -1)) == 0
    ids[repeated], scores[repeated] = -1, -torch.inf
    best = scores.argsort(dim=1, descending=True, stable=True)[:, : ids.shape[1] // 2]
    return ids.gather(1, best), scores.gather(1, best)


def _best_relations(
    scorer: Scorer, engine: QueryEngine, domains: Domains, queries: Tensor, k: int, candidates: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Do the same for the relation, by scoring every one."""
    relations = torch.arange(scorer.model.num_real_relations) if candidates is None else candidates
    parts = []
    for part in queries.split(max(1, _TRIPLES // max(1, len(relations)))):
        triples = part.repeat_interleave(len(relations), dim=0)
        triples[:, 1] = relations.repeat(len(part))
        is_out = engine.known.contains(directed(triples)) | ~domains.fits(triples).all(dim=1)
        parts.append(scorer.scores(triples).float().masked_fill(is_out, -torch.inf).view(len(part), len(relations)))
    scores, order = torch.cat(parts).sort(dim=1, descending=True, stable=True)
    return relations[order].where(scores > -torch.inf, -1)[:, :k], scores[:, :k]
