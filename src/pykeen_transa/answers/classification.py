"""Triple classification: is this triple true?"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.metrics import roc_auc_score

from ..core.tables import AnyModel
from ..graph.labels import Labels
from .scorer import Scorer


@dataclass(frozen=True)
class Classifier:
    """Calls a triple true if its score reaches its relation's threshold."""

    #: One per relation.
    thresholds: Tensor
    #: The log-odds that each unit of score above the threshold adds.
    slope: float
    #: Each relation's own factor on the slope, as some are told apart more sharply. None is 1 for all.
    sharpness: Tensor | None = None

    @classmethod
    def fit(cls, model: AnyModel | Scorer, positives: Tensor, negatives: Tensor) -> Self:
        """Choose the most accurate thresholds on validation triples, and calibrate the probabilities there.

        A relation without both a true and a false triple gets the threshold that is best for all relations together.

        :param model: The trained model.
        :param positives: The (n, 3) ids of true triples. Rows with an id of -1 are passed over.
        :param negatives: Those of false triples, given or drawn.
        """
        scorer = Scorer.of(model)
        triples = torch.cat([positives, negatives])
        scores, true = scorer.scores(triples).double().numpy(), np.arange(len(triples)) < len(positives)
        # An irreflexive relation's self-loops are false at any threshold, and their score would swamp all others.
        rows = pd.DataFrame({"relation": triples[:, 1].numpy(), "score": scores, "true": true})[np.isfinite(scores)]
        if rows["true"].nunique() < 2:
            raise ValueError("Choosing thresholds needs at least one true and one false triple with known labels")
        thresholds = np.full(scorer.model.num_real_relations, _best_threshold(rows))
        for relation, own in rows.groupby("relation"):
            if own["true"].nunique() == 2:
                thresholds[relation] = _best_threshold(own)
        margins = rows["score"].to_numpy() - thresholds[rows["relation"]]
        spread = margins.std() or 1.0
        # With no intercept, a probability of one half falls on the threshold, and never contradicts the verdict.
        regression = LogisticRegression(fit_intercept=False).fit(margins[:, None] / spread, rows["true"])
        slope = float(max(regression.coef_.item(), 1e-6) / spread)
        return cls(torch.from_numpy(thresholds), slope, _sharpness(rows, slope * margins, len(thresholds)))

    def judge(self, model: AnyModel | Scorer, triples: Tensor, true_share: float = 0.5) -> pd.DataFrame:
        """Return each triple's score, probability and verdict. All three are missing where an id is -1.

        :param true_share: The share of true triples that is expected among such questions. The verdict is true from a
            probability of one half, which is the threshold if half are.
        """
        if not 0 < true_share < 1:
            raise ValueError(f"true_share must lie between 0 and 1, but got {true_share!r}")
        scores = Scorer.of(model).scores(triples).double()
        log_odds = self.log_odds(triples[:, 1].cpu(), scores) + math.log(true_share / (1 - true_share))
        verdicts = pd.arrays.BooleanArray((log_odds >= 0).numpy(), scores.isnan().numpy())
        return pd.DataFrame({"score": scores.numpy(), "probability": log_odds.sigmoid().numpy(), "verdict": verdicts})

    def log_odds(self, relations: Tensor, scores: Tensor) -> Tensor:
        """Return the log-odds that triples with these scores are true, if half of all that are asked about are."""
        slopes = self.slope if self.sharpness is None else self.slope * self.sharpness[relations]
        return (slopes * (scores - self.thresholds[relations])).masked_fill(scores.isneginf(), -torch.inf)

    def report(self, model: AnyModel | Scorer, positives: Tensor, negatives: Tensor, labels: Labels) -> pd.DataFrame:
        """Return accuracy, F1 and AUC: first over all triples, with no relation named, and then per relation.

        A triple with an unknown label is counted in ``unseen`` and taken as called false, with probability 0.
        ``accuracy_seen`` leaves those out.
        """
        triples = torch.cat([positives, negatives])
        rows = self.judge(model, triples).assign(true=np.arange(len(triples)) < len(positives))
        groups = [(labels.relations[r], own) for r, own in rows.groupby(triples[:, 1].numpy()) if r >= 0]
        return pd.DataFrame([{"relation": name, **_measure(own)} for name, own in [(None, rows), *groups]])


def _sharpness(rows: pd.DataFrame, log_odds: np.ndarray, relations: int) -> Tensor:
    """Return each relation's likeliest factor on these log-odds. Few triples leave it near 1."""
    factors, for_truth = np.exp(np.linspace(-2, 2, 41)), np.where(rows["true"], log_odds, -log_odds)
    losses = [
        np.bincount(rows["relation"], np.logaddexp(0, -factor * for_truth), relations) + 2 * np.log(factor) ** 2
        for factor in factors
    ]
    return torch.from_numpy(factors[np.argmin(losses, axis=0)])


def _best_threshold(rows: pd.DataFrame) -> float:
    """Return the most accurate cut, halfway between two scores. Of equally good ones, take the middle one."""
    scores, places = np.unique(rows["score"], return_inverse=True)
    # Moving the cut above a score gains its false triples and loses its true ones.
    gains = np.concatenate([[0], np.bincount(places, np.where(rows["true"], -1, 1)).cumsum()])
    room = 1e-3 * (1 + np.abs(scores).max())
    cuts = np.concatenate([scores[:1] - room, (scores[1:] + scores[:-1]) / 2, scores[-1:] + room])
    best = cuts[gains == gains.max()]
    return float(best[len(best) // 2])


def _measure(rows: pd.DataFrame) -> dict[str, float]:
    seen, true, called = rows["verdict"].notna(), rows["true"], rows["verdict"].fillna(False).astype(bool)
    return {
        "triples": len(rows),
        "unseen": int((~seen).sum()),
        "accuracy": (called == true).mean(),
        "accuracy_seen": (called == true)[seen].mean(),
        "f1": 2 * (called & true).sum() / max(1, called.sum() + true.sum()),
        "auc": roc_auc_score(true, rows["probability"].fillna(0)) if true.nunique() == 2 else np.nan,
    }
