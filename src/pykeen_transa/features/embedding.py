"""The embedding model's score as a feature. It may be any PyKEEN model. Ids are the triples factory's.

A model with inverse triples has two scores for (h, r, t): its own, and that of (t, inverse of r, h). The triple's score
is their mean, whichever of its parts was asked for. A *distance* is minus that score.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..core.formula import to_scores
from ..core.inverses import directed
from ..core.tables import AnyModel, Tables
from ..graph.index import GraphIndex
from ..ops.triples import triple_distances
from .family import Feature

#: Scores are standardised on this many pairs for each relation, and on this many in all.
_PAIRS, _ALL_PAIRS = 1024, 2**18
#: Another model scores this many triples at a time.
_CHUNK = 2048


@dataclass(frozen=True)
class ModelScore:
    """Standardises the score by that of heads and tails of the right types. So weights can serve another model too."""

    name, version = "model", 1
    features = (Feature("score", start=1.0, penalty=3.0),)

    #: Each relation's mean distance, and the standard deviation around those.
    centres: Tensor
    spread: Tensor

    @classmethod
    def measure(cls, model: AnyModel, graph: GraphIndex) -> Self:
        """Measure the distances of random heads and tails of each relation's triples."""
        relations, generator = graph.row_count // 2, np.random.default_rng(0)
        count = int(np.clip(_ALL_PAIRS // relations, 16, _PAIRS))
        ends = np.zeros((graph.row_count, count), np.int64)
        for row in range(graph.row_count):
            sources, sizes = graph.sources_of(row)
            if len(sources):
                ends[row] = generator.choice(sources, count, p=sizes / sizes.sum())
        heads, tails = torch.from_numpy(ends).view(relations, 2, count).unbind(dim=1)
        triples = torch.stack([heads, torch.arange(relations)[:, None].expand_as(heads), tails], dim=2)
        found = distances(model, triples.flatten(0, 1)).float().view(relations, count)
        centres = found.mean(dim=1)
        spread = (found - centres[:, None]).std()
        return cls(centres, spread if spread > 1e-6 * centres.abs().mean() else torch.ones_like(spread))

    def of(self, model: AnyModel, triples: Tensor) -> Tensor:
        """Return the standardised scores of (n, 3) triples."""
        return (self.centres[triples[:, 1]] - distances(model, triples)) / self.spread


def directions(model: AnyModel, triples: Tensor) -> list[Tensor]:
    """Return the one or two forms in which the model scores these triples, by its own relation rows."""
    triples = triples.to(model.device)
    return [directed(triples), directed(triples, inverse=True)] if model.use_inverse_triples else [triples]


@torch.no_grad()
def distances(model: AnyModel, triples: Tensor) -> Tensor:
    """Return the distances of (n, 3) triples, on the CPU, and before the irreflexive rule."""
    model = Tables.of(model) or model
    return -torch.stack([_scores(model, form) for form in directions(model, triples)]).mean(dim=0).cpu()


def _scores(model: AnyModel, triples: Tensor) -> Tensor:
    if isinstance(model, Tables):
        tables = model.entity_vectors, model.relation_vectors, model.metric_weights
        return to_scores(triple_distances(*tables, triples), model.power_norm)
    if not len(triples):
        return torch.empty(0)
    return torch.cat([model.eval().score_hrt(part)[:, 0].float() for part in triples.split(_CHUNK)])
