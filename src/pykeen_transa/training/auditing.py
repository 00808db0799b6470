"""Judging a graph's own triples, each by a model and by counts that have not seen it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse, special
from torch import Tensor

from ..answers.calibrated import CalibratedScorer
from ..answers.negatives import draw_negatives, sample
from ..answers.presenting import name_columns
from ..answers.scorer import Scorer
from ..graph.hold_out import FEWEST, draw_lots
from ..graph.labels import Labels
from ..graph.overlap import first_statements
from ..graph.splits import Splits, no_triples
from . import settings
from .monitor import train_to_the_end
from .plan import options_of

#: A model is trained without each fold. Counting is quick, so the counts lack only one slice of that fold at a time.
_FOLDS, _SLICES = 3, 3
#: The most triples of each slice that the probabilities are calibrated on, each beside a false one.
_CALIBRATED = 10_000


def audit(
    calibrated: CalibratedScorer, splits: Splits, run: Mapping[str, Any] | None, true_share: float, progress: bool
) -> pd.DataFrame:
    """Return all known triples with the probability that each is true, the least likely first.

    :param calibrated: That of the model which was trained on these splits.
    :param run: Its `report["run"]`, whose options the three models take. Without one, they take `fit`'s.
    """
    if not 0 < true_share < 1:
        raise ValueError(f"true_share must lie between 0 and 1, but got {true_share!r}")
    known, labels = splits.known, splits.labels
    options = settings.override(settings.choose(splits) if run is None else options_of(run), None, None, None)
    judged, examples = [], []
    for unseen, scorer in _slices(calibrated, known, labels, options, progress):
        unseen = unseen[~scorer.is_symmetric(unseen[:, 1]) | (unseen[:, 0] <= unseen[:, 2])]  # Each edge once.
        support = scorer.graph.degrees()[unseen[:, ::2].numpy()].min(axis=1)
        judged.append(_scored(scorer, unseen).assign(support=support))
        true = sample(unseen, _CALIBRATED)
        false = draw_negatives(true, known, len(labels.entities))
        examples += [_scored(scorer, true).assign(true=True), _scored(scorer, false).assign(true=False)]

    rows = pd.concat(judged, ignore_index=True)
    log_odds = _log_odds(rows, pd.concat(examples), len(labels.relations)) + math.log(true_share / (1 - true_share))
    order = np.argsort(log_odds, kind="stable")
    triples = torch.from_numpy(rows[["head", "relation", "tail"]].to_numpy()[order])
    return labels.decode(triples).assign(
        probability=special.expit(log_odds[order]),
        support=rows["support"].to_numpy()[order],
        **name_columns(labels, triples),
    )


def _slices(
    calibrated: CalibratedScorer, known: Tensor, labels: Labels, options: dict[str, Any], progress: bool
) -> Iterator[tuple[Tensor, Scorer]]:
    """Yield each slice, and a scorer whose model and counts have not seen it."""
    # A wrong fact that is stated twice would vouch for itself, so its statements share a slice.
    lots = draw_lots(first_statements(known, len(labels.relations)), labels, options["random_seed"])
    slices = torch.from_numpy(_FOLDS * _SLICES * lots).long()
    folds = slices // _SLICES
    if folds.bincount(minlength=_FOLDS).min() < FEWEST:
        raise ValueError(f"An audit needs {FEWEST} triples in each of its {_FOLDS} parts, and the graph has too few.")
    device, same_relations = str(calibrated.scorer.model.device), torch.arange(len(labels.relations))
    for fold in range(_FOLDS):
        others = Splits(labels, known[folds != fold], no_triples(), no_triples())
        model = train_to_the_end(options, others, device, f"Training {fold + 1} of {_FOLDS}", progress).eval()
        for own in slices[folds == fold].unique():
            yield (
                known[slices == own],
                calibrated.carried_to(model, known[slices != own], labels, same_relations).scorer,
            )


def _scored(scorer: Scorer, triples: Tensor) -> pd.DataFrame:
    rows = pd.DataFrame(triples.numpy(), columns=["head", "relation", "tail"])
    return rows.assign(score=scorer.scores(triples).double().numpy())


def _log_odds(rows: pd.DataFrame, examples: pd.DataFrame, relations: int) -> np.ndarray:
    """Fit a logistic curve to the examples of each relation, shrunk towards a shared one, and apply it to the rows.

    A score compares a triple with all others, so a sparse relation's are low. Errors must stand out among their kind.
    """
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    # A forbidden self-loop has no finite score, and is wrong on any curve.
    examples, possible = examples[np.isfinite(examples["score"])], np.isfinite(rows["score"].to_numpy())
    if examples["true"].nunique() < 2:
        raise ValueError("An audit compares the triples with false ones, but the graph has all that can be formed.")
    centres = examples.groupby("relation")["score"].mean().reindex(range(relations)).fillna(examples["score"].mean())
    spread = examples["score"].std() or 1.0

    def features(scored: pd.DataFrame) -> sparse.csr_array:
        kinds = scored["relation"].to_numpy()
        values = ((scored["score"].to_numpy() - centres.to_numpy()[kinds]) / spread)[:, None]
        own = sparse.eye_array(relations, format="csr")[kinds]
        return sparse.hstack([values, own, own * values], format="csr")

    curves = LogisticRegression(max_iter=1000).fit(features(examples), examples["true"])
    log_odds = np.full(len(rows), -np.inf)
    log_odds[possible] = curves.decision_function(features(rows[possible]))
    return log_odds
