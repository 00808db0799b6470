"""Filling in the missing part of labelled queries."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..graph.labels import COLUMNS, Labels
from ..plugin.model import TransA
from .scoring import best_answers

#: What stands for the missing part.
BLANKS = ("", "?")


def answer(
    model: TransA,
    labels: Labels,
    known: Tensor,
    queries: pd.DataFrame,
    k: int,
    candidates: Iterable[str] | None,
    include_known: bool,
) -> pd.DataFrame:
    """Return each query's answers, best first, under its number from 1. A bad query gets one row with its problem."""
    if k < 1:
        raise ValueError(f"k must be at least 1, but got {k}")
    candidates = None if candidates is None else [candidates] if isinstance(candidates, str) else list(candidates)
    ids = labels.encode(queries)
    # A question mark is a label if the graph has it as one.
    blank = queries.isin(BLANKS).to_numpy() & (ids < 0).numpy()
    problems = labels.problems(queries, (ids < 0).numpy() & ~blank)
    problems[blank.sum(axis=1) != 1] = "A query must leave exactly one of head, relation and tail empty."
    bad = pd.notna(problems)
    frames = [queries[bad].astype(object).assign(query=np.flatnonzero(bad) + 1, score=np.nan, problem=problems[bad])]

    for column, target in enumerate(COLUMNS):
        if not len(numbers := np.flatnonzero(blank[:, column] & ~bad)):
            continue
        own = ids[numbers]
        allowed = None if candidates is None else torch.tensor([labels.find(target, str(c)) for c in candidates]).long()
        left_out = torch.cat([known[:0] if include_known else known, _self_loops(own, column, known)])
        best = best_answers(model, own, target, k, left_out, allowed)
        found = (best.ids >= 0).cpu()
        rows = found.nonzero()[:, 0]
        triples = own[rows]
        triples[:, column] = best.ids.cpu()[found]
        scores = best.scores.cpu()[found].double().numpy()
        frames.append(labels.decode(triples).assign(query=numbers[rows.numpy()] + 1, score=scores, problem=None))
    answers = pd.concat(frames).sort_values("query", kind="stable", ignore_index=True)
    return answers[["query", *COLUMNS, "score", "problem"]]


def _self_loops(queries: Tensor, column: int, known: Tensor) -> Tensor:
    """Return the triples that answer a query with its own entity, where the relation has no such triple."""
    if column == 1:
        return queries[:0]
    loops = queries[:, [2 - column, 1, 2 - column]]
    return loops[~torch.isin(loops[:, 1], known[known[:, 0] == known[:, 2], 1])]
