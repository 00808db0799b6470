"""Filling in the missing part of labelled queries."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import directed
from ..graph.labels import COLUMNS, Labels, is_unknown
from ..search.engine import QueryEngine
from .presenting import Presenter
from .scorer import Scorer

#: What stands for the missing part.
BLANKS = ("", "?")


def answer(
    presenter: Presenter, engine: QueryEngine, queries: pd.DataFrame, k: int, candidates: Iterable[str] | None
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
            places, triples, scores = complete(presenter, engine, ids[numbers], target, k, candidates)
            parts.append((numbers[places], triples, scores))
    numbers, triples, scores = (torch.cat(part) for part in zip(*parts, strict=True))

    answers = presenter.table(triples, scores).assign(problem=None)
    answers.insert(0, "query", numbers.numpy() + 1)
    if bad.any():
        unanswered = queries[bad].astype(object).assign(query=np.flatnonzero(bad) + 1, problem=problems[bad])
        answers = pd.concat([answers, unanswered])
    return answers.sort_values("query", kind="stable", ignore_index=True)


def complete(
    presenter: Presenter, engine: QueryEngine, queries: Tensor, target: str, k: int, candidates: Iterable[str] | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Fill in the `target` column of (n, 3) queries. Return each answer's query, triple and score, the best first."""
    check_k(k)
    allowed = None if candidates is None else find_all(presenter.labels, target, as_list(candidates))
    ids, scores = _best(presenter.scorer, engine, queries, target, k, allowed)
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


def _best(
    scorer: Scorer, engine: QueryEngine, queries: Tensor, target: str, k: int, candidates: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the ids and scores of the k best values for the `target` column, padded with -1 and -inf."""
    if target == "relation":
        return _best_relations(scorer, engine, queries, k, candidates)
    k = max(1, min(k, scorer.model.num_entities if candidates is None else len(candidates)))
    ids, scores = (torch.empty(len(queries), k, dtype=dtype) for dtype in (torch.long, torch.float32))
    for posed in scorer.pose(directed(queries, inverse=target == "head")):
        ids[posed.numbers], scores[posed.numbers] = posed.best(engine, k, candidates)
    return ids, scores


def _best_relations(
    scorer: Scorer, engine: QueryEngine, queries: Tensor, k: int, candidates: Tensor | None
) -> tuple[Tensor, Tensor]:
    posed = engine.ask(queries, "relation", candidates)
    relations = posed.candidate_ids.cpu()

    def score(numbers: Tensor) -> Tensor:
        triples = queries[numbers.cpu()].repeat_interleave(len(relations), dim=0)
        triples[:, 1] = relations.repeat(len(numbers))
        return scorer.scores(triples).view(len(numbers), len(relations)).to(numbers.device)

    ids, scores = posed.best_by(score, k)
    return ids.cpu(), scores.float().cpu()
