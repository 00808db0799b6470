"""Judging a graph's own triples by the evidence against them.

A classifier learns to tell the graph's facts from made-up errors by their features, none of which counts its own
triple. The embedding model is left out, as it has learned the real errors too.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from ..core.inverses import directed, is_inverse, undirected
from ..core.irreflexive import is_forbidden
from ..features.extractor import Extractor
from ..graph.hold_out import split_hashes
from ..graph.index import GraphIndex
from ..graph.labels import is_among
from ..graph.overlap import first_statements
from ..progress import progress_bar
from ..reranker.reranker import sizes_of
from .fitted import Fitted
from .negatives import draw_answers, sample
from .prediction import complete
from .presenting import name_columns
from .scorer import Scorer

#: The share of a graph that is taken to be true.
TRUE_SHARE = 0.99
#: A fact that is stated twice would vouch for itself. So those are hidden from the graph, in this many folds.
_FOLDS = 4
#: The most facts that the classifier learns from, each beside an error, and the fewest that make sense.
_EXAMPLES, _FEWEST = 20_000, 30
#: This share of those facts is hidden too. An error that is made of one of them then takes its place.
_REPLACED = 0.1
#: The share of errors whose wrong entity is drawn evenly among those of its type, and not by its frequency.
_EVEN = 0.4
#: The shares of errors with an entity of any type, and with head and tail swapped.
_ANY_TYPE, _SWAPPED = 0.12, 0.04
#: The share of errors that are taken to have a twin, where a relation's facts mostly do.
_ERRORS_WITH_TWINS = 0.1


def audit(fitted: Fitted, true_share: float, reasons: bool, progress: bool, explained: int = 1000) -> pd.DataFrame:
    """Return a row for each known triple, the least likely first. The first `explained` get a likelier answer."""
    if not 0 < true_share < 1:
        raise ValueError(f"true_share must lie between 0 and 1, but got {true_share!r}")
    known, labels, scorer = fitted.splits.known, fitted.labels, fitted.scorer
    if len(known) < _FEWEST:
        raise ValueError(f"An audit needs {_FEWEST} triples, and the graph has too few.")
    graph = scorer.graph
    extractor = Extractor.count(scorer.model, graph, None) if scorer.reranker is None else scorer.reranker.extractor
    statements = first_statements(known, len(labels.relations))
    has_twin = torch.tensor(pd.DataFrame(statements.numpy()).duplicated(keep=False).to_numpy())
    examples = sample(torch.arange(len(known)), _EXAMPLES)
    is_hidden = has_twin.index_fill(0, examples[: round(_REPLACED * len(examples))], True)
    hashes = torch.from_numpy(split_hashes(statements, labels, seed=0))
    folds = (_FOLDS * hashes).long().where(is_hidden, _FOLDS)

    log_odds = _judge(scorer, extractor, examples, folds, progress)
    log_odds += _twin_log_odds(known, has_twin, labels.is_symmetric())
    log_odds[is_forbidden(known, scorer.irreflexive).numpy()] = -np.inf
    # An edge that we turned round ourselves is listed once.
    listed = np.flatnonzero(~labels.is_symmetric()[known[:, 1]] | (known[:, 0] <= known[:, 2]))
    order = listed[np.argsort(log_odds[listed], kind="stable")]
    triples, doubts = known[order], known[order[:explained]]
    # The answer that is replaced is the end on the relation's side of the few.
    places, likelier = _likelier(fitted, doubts, at_head=is_inverse(extractor.leading_rows)[doubts[:, 1]])
    names = [
        f"head: {labels.name('head', head)}" if head != doubts[place, 0] else f"tail: {labels.name('tail', tail)}"
        for place, (head, _, tail) in zip(places, likelier.tolist(), strict=True)
    ]
    table = labels.decode(triples).assign(
        # The facts that the classifier learned from hold the real errors too, so its odds give their share at once.
        probability=(1 - (1 - true_share) * np.exp(-log_odds[order])).clip(min=0),
        support=graph.degrees()[triples[:, ::2].numpy()].min(axis=1) - 1,
        likelier=pd.Series(names, places, dtype=str),
        **name_columns(labels, triples),
    )
    if not reasons:
        return table
    sentences = [fitted.reasons.against(*triple) for triple in doubts.tolist()]
    for place, sentence in zip(places, fitted.reasons.best(likelier, progress), strict=True):
        sentences[place] += f" For the likelier one: {sentence}"
    return table.assign(reason=pd.Series(sentences))


def _judge(scorer: Scorer, extractor: Extractor, examples: Tensor, folds: Tensor, progress: bool) -> np.ndarray:
    """Return the log-odds that each known triple is a fact, if as many were errors. It learns from the `examples`."""
    known, errors = scorer.triples, _errors(scorer.triples[examples], scorer.triples)
    is_error = ~is_among(errors, known) & ~is_forbidden(errors, scorer.irreflexive)
    if not is_error.any():
        raise ValueError("An audit compares the triples with false ones, but the graph has all that can be formed.")
    triples, folds = torch.cat([known, errors[is_error]]), torch.cat([folds, folds[examples[is_error]]])
    features = _features(scorer, extractor, triples, folds, progress).numpy()
    learned = np.append(examples[is_error], np.arange(len(known), len(triples)))
    trees = HistGradientBoostingClassifier(
        max_iter=120, min_samples_leaf=40, l2_regularization=5, early_stopping=False, random_state=0
    )
    trees.fit(features[learned], learned < len(known))
    parts = np.array_split(features[: len(known)], 1 + len(known) // 2**16)
    return np.concatenate([trees.decision_function(part) for part in parts])


def _features(scorer: Scorer, extractor: Extractor, triples: Tensor, folds: Tensor, progress: bool) -> Tensor:
    """Describe each triple in a graph that lacks the known ones of its fold. The last fold is not hidden."""
    known, graph, sizes, width = scorer.triples, scorer.graph, sizes_of(scorer.graph), extractor.columns.model
    features = torch.empty(len(triples), width + 2, dtype=torch.float16)
    features[:, width], features[:, width + 1] = triples[:, 1], sizes.log1p()[triples[:, 1]]
    # Both ends give the same features. From the side of the few, the many triples of the last fold share few queries.
    # Each hidden fold would ask about the same hubs again, so those go from their cheaper ends.
    from_tail = ~is_inverse(extractor.leading_rows)[triples[:, 1], None]
    queries = directed(triples, inverse=True).where(from_tail, directed(triples))
    queries[folds < _FOLDS] = graph.from_cheaper_end(triples[folds < _FOLDS])
    with progress_bar("Auditing", len(triples), "triple", progress) as bar:
        for fold in folds.unique().tolist():
            own, others = (folds == fold).nonzero()[:, 0], known[folds[: len(known)] != fold]
            shown = graph if fold == _FOLDS else GraphIndex.of(others, graph.entity_count, len(sizes))
            for batch in extractor.batches(scorer.model, shown, *queries[own].T):
                numbers = own[batch.queries.numbers]
                features[numbers, :width] = batch.features(batch.queries.places, queries[numbers, 2])[:, :width].half()
                bar.update(len(numbers))
    return features


def _errors(facts: Tensor, known: Tensor) -> Tensor:
    """Make an error of each fact, mostly by replacing one end with an entity of the right type."""
    generator = torch.Generator().manual_seed(0)
    at_head, is_even, is_untyped, is_swapped = (
        torch.rand(len(facts), generator=generator) < share for share in (0.5, _EVEN, _ANY_TYPE, _SWAPPED)
    )
    errors = directed(facts, inverse=True).where(at_head[:, None], directed(facts))
    even, frequent = (draw_answers(errors[:, 1], known, generator, evenly) for evenly in (True, False))
    untyped = known[:, ::2].take(torch.randint(2 * len(known), (len(facts),), generator=generator))
    errors[:, 2] = untyped.where(is_untyped, even.where(is_even, frequent))
    return facts.flip(1).where(is_swapped[:, None], undirected(errors))


def _twin_log_odds(known: Tensor, has_twin: Tensor, is_symmetric: Tensor) -> np.ndarray:
    """Return what a twin, or its lack, says where a relation's facts have them. One that we added says nothing."""
    relations = known[:, 1]
    shares = (relations.bincount(has_twin.double()) / (relations.bincount() + 1))[relations]
    for_errors = _ERRORS_WITH_TWINS * shares
    odds = (shares / for_errors).where(has_twin, (1 - shares) / (1 - for_errors))
    return odds.log().masked_fill(is_symmetric[relations], 0).numpy()


def _likelier(fitted: Fitted, triples: Tensor, at_head: Tensor) -> tuple[list[int], Tensor]:
    """Return the places of the triples that score lower than a new one with another head or tail, and those."""
    places, likelier, engine, domains = [], [], fitted.engine(), fitted.domains()
    for target, own in (("head", at_head.nonzero()[:, 0]), ("tail", (~at_head).nonzero()[:, 0])):
        asked, found, scores = complete(fitted.presenter, engine, domains, triples[own], target, 1, None)
        is_better = scores > fitted.scorer.scores(triples[own[asked]])
        places += own[asked[is_better]].tolist()
        likelier.append(found[is_better])
    return places, torch.cat(likelier)
