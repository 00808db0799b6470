"""Gradient descent on the softmax over each query's sampled candidates."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..core.inverses import opposite, relation_of
from ..features.extractor import Extractor
from ..graph.index import GraphIndex
from .sampling import Sample
from .weights import HIDDEN, Weights

#: Adam's batch and first rate; its passes over the queries, and the fewest and most steps.
_BATCH, _RATE, _PASSES, _STEPS = 256, 0.03, 8, (40, 600)
#: The most that the rate times the steps may be. Weights that travel further fit the sampled candidates too closely.
_TRAVEL = 5.0
#: What a squared change of a shared weight costs, in units of one query's loss.
_SHARED_PENALTY = 2.0
#: What that of a relation's own bias in the network costs.
_BIAS_PENALTY = 6.0
#: One in this many triples judges whether the texts help.
_JUDGES = 4


@dataclass(frozen=True)
class Descent:
    """Fits weights to the queries of a sample."""

    extractor: Extractor
    graph: GraphIndex
    sample: Sample

    def fit(self, queries: Tensor | None = None, with_texts: bool = True) -> Weights:
        """Fit all weights, on the queries at these places or on all. Those for the texts may be held at zero."""
        start = Weights.start(self.extractor)
        is_model = torch.arange(len(start.hidden)) == self.extractor.columns.model
        is_used = ~self.extractor.from_texts | with_texts

        def constrained(weights: Weights) -> Weights:
            linear = start.linear + weights.linear
            # A longer distance never makes a triple likelier, so the search can go by the nearest candidates.
            linear = softplus(linear, beta=8).where(is_model, linear)
            return replace(weights, linear=linear * is_used, hidden=weights.hidden * is_used[:, None])

        return self._descend(constrained, queries)

    def fit_newcomers(self, weights: Weights) -> Weights:
        """Keep these weights, and fit their correction for entities without facts."""
        return self._descend(lambda correction: replace(weights, newcomers=correction))

    def texts_help(self) -> bool:
        """Say whether the texts lower the loss of queries that were not fitted on, by two standard errors."""
        is_judge = self.sample.numbers // 2 % _JUDGES == 0  # A triple's two queries stay together.
        judges, others = is_judge.nonzero()[:, 0], (~is_judge).nonzero()[:, 0]
        if not (self.extractor.from_texts.any() and len(others)):
            return False
        without, with_texts = (self._losses(self.fit(others, each), judges) for each in (False, True))
        gains = without - with_texts
        return bool(gains.mean() > 2 * gains.std() / len(gains) ** 0.5)

    def _losses(self, weights: Weights, queries: Tensor) -> Tensor:
        _, rows, features, log_counts = (part[queries] for part in self.sample)
        scores = weights.scores(features, relation_of(rows), self.extractor.columns) + log_counts
        return scores.logsumexp(dim=1) - scores[:, 0]

    @torch.enable_grad()
    def _descend(self, finish: Callable[[Weights], Weights], queries: Tensor | None = None) -> Weights:
        """A relation's weights are the sum of shared ones, ones by its traits, and its own. `finish` completes them."""
        queries = torch.arange(len(self.sample.rows)) if queries is None else queries
        start, traits = Weights.start(self.extractor), _traits(self.graph, self.extractor.leading_rows)
        costs = [feature.penalty for feature in self.extractor.features] + [_BIAS_PENALTY] * HIDDEN
        penalties, width = start.linear.new_tensor(costs), len(costs)
        shapes = (width,), (traits.shape[1], width), start.hidden.shape, start.output.shape, (len(traits), width)
        changes = [start.linear.new_zeros(shape, requires_grad=True) for shape in shapes]
        shared, by_traits, hidden, output, own = changes

        def weights() -> Weights:
            linear, biases = (shared + traits @ by_traits + own).split([width - HIDDEN, HIDDEN], dim=1)
            return finish(replace(start, linear=linear, biases=biases, hidden=start.hidden + hidden, output=output))

        steps = int(np.clip(_PASSES * len(queries) / _BATCH, *_STEPS))
        rate = min(_RATE, _TRAVEL / steps)
        optimizer = torch.optim.Adam(changes, rate, fused=True)
        generator = torch.Generator().manual_seed(0)
        for step in range(steps):
            batch = queries[torch.randint(len(queries), (_BATCH,), generator=generator)]
            loss = self._losses(weights(), batch).mean()
            penalty = (penalties * own.square()).sum() + _SHARED_PENALTY * sum(x.square().sum() for x in changes[:-1])
            optimizer.zero_grad()
            (loss + penalty / len(queries)).backward()
            optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
            optimizer.step()
        return Weights.from_tensors({name: tensor.detach().clone() for name, tensor in weights().tensors().items()})


def _traits(graph: GraphIndex, leading: Tensor) -> Tensor:
    """Describe each relation by its size and its mean numbers of partners, so that similar ones can share weights."""
    sizes, holders = (torch.from_numpy(each).float() + 1 for each in (graph.row_sizes(), np.diff(graph.row_starts)))
    partners = sizes / holders
    traits = torch.stack([sizes[leading], partners[leading], partners[opposite(leading)]], dim=1).log()
    shares = sizes[leading] / sizes[leading].sum()
    return 0.25 * (traits - shares @ traits)
