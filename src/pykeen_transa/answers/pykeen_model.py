"""A scorer as a PyKEEN model, for its evaluators and for `pykeen.predict`."""

from typing import Any

import torch
from pykeen.models import Model
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from ..core.inverses import directed
from .scorer import Scorer


class CombinedModel(Model):
    """Scores by an embedding model and the graph's evidence together. It cannot be trained."""

    def __init__(self, scorer: Scorer) -> None:
        sizes = KGInfo(scorer.model.num_entities, scorer.model.num_real_relations, create_inverse_triples=False)
        super().__init__(triples_factory=sizes, random_seed=NoRandomSeedNecessary)  # type: ignore[arg-type]
        self._scorer, self._engine = scorer, scorer.engine(None)
        # PyKEEN finds a model's device by its tensors.
        self.register_buffer("_place", torch.empty(0), persistent=False)

    def score_hrt(self, hrt_batch: Tensor, **_: Any) -> Tensor:
        """Score (n, 3) triples, as (n, 1)."""
        return self._finished(self._scorer.scores(hrt_batch))[:, None]

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **_: Any) -> Tensor:
        """Score (b, 2) pairs with all tails, or with the ids ``tails`` of shape (n,) or (b, n)."""
        queries = directed(hr_batch.cpu()[:, [0, 1, 0]])
        return self._chosen(self._scorer.all_scores(self._engine, queries), tails)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **_: Any) -> Tensor:
        """Score (b, 2) pairs with all heads, or with the ids ``heads`` of shape (n,) or (b, n)."""
        queries = directed(rt_batch.cpu()[:, [1, 0, 1]], inverse=True)
        return self._chosen(self._scorer.all_scores(self._engine, queries), heads)

    def score_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **_: Any) -> Tensor:
        """Score (b, 2) pairs with all relations, or with the ids ``relations`` of shape (n,) or (b, n)."""
        triples = ht_batch.cpu()[:, [0, 0, 1]].repeat_interleave(self.num_relations, dim=0)
        triples[:, 1] = torch.arange(self.num_relations).repeat(len(ht_batch))
        return self._chosen(self._scorer.scores(triples).view(len(ht_batch), self.num_relations), relations)

    def collect_regularization_term(self) -> Tensor:
        """Refuse to train. Every training step asks for this."""
        raise TypeError("The combined score cannot be trained. Train its embedding model, and call from_pipeline.")

    def _chosen(self, scores: Tensor, ids: Tensor | None) -> Tensor:
        return self._finished(scores if ids is None else scores.gather(1, ids.cpu().expand(len(scores), -1)))

    def _finished(self, scores: Tensor) -> Tensor:
        # Not -inf, which PyKEEN's evaluator would leave out of the number of candidates.
        return scores.clamp_min(torch.finfo(scores.dtype).min).to(self.device)

    def _reset_parameters_(self) -> None:
        pass

    def _get_entity_len(self, *, mode: object) -> int:
        return self.num_entities
