"""Judging a graph's own triples by the evidence against them.

A classifier learns to tell the graph's facts from made-up errors by their features, none of which counts its own
triple. The embedding model is left out, as it has learned the real errors too.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from ..core.inverses import opposite, row_of
from ..core.irreflexive import is_forbidden
from ..features.extractor import Extractor
from ..graph.hold_out import draw_lots
from ..graph.index import GraphIndex
from ..graph.labels import COLUMNS, is_among
from ..graph.overlap import first_statements
from ..progress import progress_bar
from . import prediction
from .fitted import Fitted
from .presenting import name_columns

#: A fact that is stated twice would vouch for itself. So those are hidden from the graph, in this many folds.
_FOLDS = 4
#: This share of the others is hidden too. An error that is made of one of them then takes its place.
_REPLACED = 0.1
#: The most facts that the classifier learns from, each beside an error, and the fewest that make sense.
_EXAMPLES, _FEWEST = 20_000, 30
#: The share of errors whose wrong entity is drawn evenly among those of its type, and not by its frequency.
_EVEN = 0.4
#: The shares of errors with an entity of any type, and with head and tail swapped.
_ANY_TYPE, _SWAPPED = 0.12, 0.04
#: The share of errors that are taken to have a twin, where a relation's facts mostly do.
_ERRORS_WITH_TWINS = 0.1
#: So many of the most doubtful triples get a likelier answer and a reason.
_WITH_LIKELIER = 1000


def audit(fitted: Fitted, true_share: float, reasons: bool, progress: bool) -> pd.DataFrame:
    """Return a row for each known triple, the least likely first."""
    if not 0 < true_share < 1:
        raise ValueError(f"true_share must lie between 0 and 1, but got {true_share!r}")
    known, labels, scorer = fitted.splits.known, fitted.labels, fitted.scorer
    if len(known) < _FEWEST:
        raise ValueError(f"An audit needs {_FEWEST} triples, and the graph has too few.")
    statements = first_statements(known, len(labels.relations))
    has_twin = torch.tensor(pd.DataFrame(statements.numpy()).duplicated(keep=False).to_numpy())
    lots = torch.from_numpy(draw_lots(statements, labels, seed=0))
    shares = torch.where(has_twin, 1.0, _REPLACED)
    folds = (_FOLDS * lots / shares).long().clamp_max(_FOLDS)

    log_odds = _judge(fitted, folds, progress) + _twin_log_odds(known, has_twin, labels.is_symmetric())
    log_odds[is_forbidden(known, scorer.irreflexive).numpy()] = -np.inf
    order = np.argsort(log_odds, kind="stable")
    # An edge that we turned round ourselves is listed once.
    is_turned = labels.is_symmetric()[known[:, 1]] & (known[:, 0] > known[:, 2])
    order = order[~is_turned.numpy()[order]]
    triples = known[order]
    likelier = _likelier(fitted, triples[:_WITH_LIKELIER])
    table = labels.decode(triples).assign(
        # The facts that the classifier learned from hold the real errors too, so its odds give their share at once.
        probability=(1 - (1 - true_share) * np.exp(-log_odds[order])).clip(min=0),
        support=scorer.graph.degrees()[triples[:, ::2].numpy()].min(axis=1) - 1,
        likelier=_worded(fitted, triples, likelier),
        **name_columns(labels, triples),
    )
    if not reasons:
        return table
    against = pd.Series([fitted.reasons.against(*triple) for triple in triples[: len(likelier)].tolist()])
    has_likelier = (likelier[:, 1] >= 0).numpy()
    against[has_likelier] += [
        f" For the likelier one: {x}" for x in fitted.reasons.best(likelier[has_likelier], progress)
    ]
    return table.assign(reason=against)


def _judge(fitted: Fitted, folds: Tensor, progress: bool) -> np.ndarray:
    """Return the log-odds that each known triple is a fact, if as many were errors."""
    known, generator = fitted.splits.known, torch.Generator().manual_seed(0)
    chosen = torch.randperm(len(known), generator=generator)[:_EXAMPLES]
    errors = _corrupted(known[chosen], fitted.scorer.graph, generator)
    is_error = ~is_among(errors, known) & ~is_forbidden(errors, fitted.scorer.irreflexive)
    if not is_error.any():
        raise ValueError("An audit compares the triples with false ones, but the graph has all that can be formed.")
    triples, folds = torch.cat([known, errors[is_error]]), torch.cat([folds, folds[chosen[is_error]]])

    features = np.empty((len(triples), 0), np.float16)
    with progress_bar("Auditing", len(triples), "triple", progress) as bar:
        for numbers, described in _described(fitted, triples, folds):
            if not features.size:
                features = np.empty((len(triples), described.shape[1]), np.float16)
            features[numbers] = described
            bar.update(len(numbers))
    examples = np.append(chosen[is_error], np.arange(len(known), len(triples)))
    trees = HistGradientBoostingClassifier(
        max_iter=120, min_samples_leaf=40, l2_regularization=5, early_stopping=False, random_state=0
    )
    trees.fit(features[examples], examples < len(known))
    parts = np.array_split(features[: len(known)], 1 + len(known) // 2**16)
    return np.concatenate([trees.decision_function(part) for part in parts])


def _described(fitted: Fitted, triples: Tensor, folds: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some triples' numbers and features, each in a graph that lacks its fold. The last fold is not hidden."""
    model, known, whole = fitted.scorer.model, fitted.splits.known, fitted.scorer.graph
    extractor = Extractor.count(model, whole, None) if fitted.reranker is None else fitted.reranker.extractor
    sizes = torch.from_numpy(whole.row_sizes()[::2].copy()).log1p()
    for fold in folds.unique().tolist():
        others = known[folds[: len(known)] != fold]
        graph = whole if fold == _FOLDS else GraphIndex.of(others, whole.entity_count, len(sizes))
        own = (folds == fold).nonzero()[:, 0]
        anchors, rows, candidates = graph.from_cheaper_end(triples[own]).T
        for batch in extractor.batches(model, graph, anchors, rows):
            numbers = batch.queries.numbers
            features = batch.features(batch.queries.places, candidates[numbers])[:, : extractor.columns.model]
            relations = triples[own[numbers], 1]
            yield own[numbers].numpy(), torch.column_stack([features, relations, sizes[relations]]).numpy()


def _corrupted(triples: Tensor, graph: GraphIndex, generator: torch.Generator) -> Tensor:
    """Replace one end of each triple by another entity, mostly one that stands on that side of the relation."""
    errors, at_head = triples.clone(), torch.rand(len(triples), generator=generator) < 0.5
    rows = row_of(triples[:, 1]).where(at_head, opposite(row_of(triples[:, 1])))
    for row in rows.unique().tolist():
        sources, counts = map(torch.from_numpy, graph.sources_of(row))
        chances = _EVEN / len(counts) + (1 - _EVEN) * counts / counts.sum()
        own = (rows == row).nonzero()[:, 0]
        errors[own, 2 * (row % 2)] = sources[torch.multinomial(chances, len(own), True, generator=generator)].long()

    kinds, sides = torch.rand(len(triples), generator=generator), torch.where(at_head, 0, 2)
    untyped = (kinds < _ANY_TYPE).nonzero()[:, 0]
    edges = torch.randint(len(graph.targets), (len(untyped),), generator=generator)
    errors[untyped, sides[untyped]] = torch.from_numpy(graph.targets)[edges].long()
    return triples.flip(1).where(kinds[:, None] > 1 - _SWAPPED, errors)


def _twin_log_odds(known: Tensor, has_twin: Tensor, is_symmetric: Tensor) -> np.ndarray:
    """Return what a twin, or its lack, says where a relation's facts have them. One that we added says nothing."""
    relations = known[:, 1]
    shares = (relations.bincount(has_twin.double()) / (relations.bincount() + 1))[relations]
    for_errors = _ERRORS_WITH_TWINS * shares
    odds = (shares / for_errors).where(has_twin, (1 - shares) / (1 - for_errors))
    return odds.log().masked_fill(is_symmetric[relations], 0).numpy()


def _likelier(fitted: Fitted, triples: Tensor) -> Tensor:
    """Return the best new triple that keeps the end on the relation's side of the many, or -1 if that is no better."""
    holders = torch.from_numpy(fitted.scorer.graph.row_starts).diff().view(-1, 2)
    asks_head, likelier = (holders[:, 0] < holders[:, 1])[triples[:, 1]], torch.full_like(triples, -1)
    for target, own in (("head", asks_head.nonzero()[:, 0]), ("tail", (~asks_head).nonzero()[:, 0])):
        if len(own):
            engine, domains = fitted.engine(), fitted.domains()
            places, found, scores = prediction.complete(
                fitted.presenter, engine, domains, triples[own], target, 1, None
            )
            is_better = scores > fitted.scorer.scores(triples[own[places]])
            likelier[own[places[is_better]]] = found[is_better]
    return likelier


def _worded(fitted: Fitted, triples: Tensor, likelier: Tensor) -> np.ndarray:
    """Name the entity that each likelier triple has in place of the doubtful one's."""
    column, names = np.full(len(triples), None), fitted.labels.names_of("head")
    for place in (likelier[:, 1] >= 0).nonzero()[:, 0].tolist():
        side = 0 if likelier[place, 0] != triples[place, 0] else 2
        column[place] = f"{COLUMNS[side]}: {names.name(fitted.labels.entities[int(likelier[place, side])])}"
    return column
