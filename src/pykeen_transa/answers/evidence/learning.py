"""Fitting the weights, by a softmax over the candidates of held-out queries."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...core.inverses import both_directions, opposite, relation_of
from ...graph.index import GraphIndex
from ...plugin.model import TransA
from ..negatives import sample
from .calibration import calibrate
from .evidence import Evidence, Weighing
from .features import FEATURES, MODEL, Standard, leading_rows
from .rules import Rules
from .sampling import Sample, Sampler
from .signs import Reach
from .weights import HIDDEN, Weights

#: The most triples that the weights are fitted on, and the most that their number times the entities' may be.
_TRIPLES, _SCORES = 15_000, 500_000_000
#: Adam's batch and first rate; its passes over the queries, and the fewest and most steps.
_BATCH, _RATE, _PASSES, _STEPS = 256, 0.03, 8, (40, 600)
#: What a squared change costs, in units of one query's loss: of a relation's own weight, and of a shared one.
_OWN_PENALTY, _SHARED_PENALTY = 3.0, 1.0


@torch.no_grad()
def learn(model: TransA, graph: GraphIndex, training: Tensor, validation: Tensor, irreflexive: Tensor) -> Weighing:
    """Count the rules of the training triples' graph, and weigh its evidence on the validation triples."""
    rules = Rules.count(graph, Reach.suiting(graph))
    weighing = Weighing(rules, Standard.of(model, graph), Weights.default(leading_rows(graph)))
    known = torch.cat([training, validation])
    chosen = sample(validation, min(_TRIPLES, max(100, _SCORES // graph.entity_count)))

    queries = both_directions(chosen)
    sampler = Sampler(Evidence(model, graph, weighing), known, irreflexive)
    examples = Sample(*(torch.cat(parts) for parts in zip(*sampler.sample(queries), strict=True)))
    queries = queries[examples.numbers]
    relations = relation_of(queries[:, 1])
    weights = _fit(weighing.weights, _traits(graph, weighing.weights.leading_rows), examples, relations)

    scores = weights.weigh(examples.features[:, :1], relations)[:, 0]
    evidence = Evidence(model, graph, replace(weighing, weights=weights))
    slope, intercepts = calibrate(evidence, sampler, queries, scores, len(chosen) / len(validation))
    return replace(weighing, weights=weights.rescaled(slope, intercepts))


def carry(weighing: Weighing, sources: Tensor, model: TransA, graph: GraphIndex) -> Weighing:
    """Keep the weights for another model and graph, whose relation r was `sources[r]`, or is new where that is -1."""
    weights = weighing.weights.renumbered(sources, leading_rows(graph))
    return Weighing(weighing.rules, Standard.of(model, graph), weights).recounted(graph)


def _traits(graph: GraphIndex, leading: Tensor) -> Tensor:
    """Describe each relation by its size and its mean numbers of partners, so that similar ones can share weights."""
    sizes, holders = (torch.from_numpy(each).float() + 1 for each in (graph.row_sizes(), np.diff(graph.row_starts)))
    partners = sizes / holders
    traits = torch.stack([sizes[leading], partners[leading], partners[opposite(leading)]], dim=1).log()
    shares = sizes[leading] / sizes[leading].sum()
    return 0.25 * (traits - shares @ traits)


@torch.enable_grad()
def _fit(start: Weights, traits: Tensor, examples: Sample, relations: Tensor) -> Weights:
    """A relation's weights are the start's, plus shared changes, changes by its traits, and changes of its own."""
    width, count = FEATURES + HIDDEN, len(relations)
    shapes = (width,), (traits.shape[1], width), start.hidden.shape, start.output.shape, (len(traits), width)
    changes = [start.linear.new_zeros(shape, requires_grad=True) for shape in shapes]
    shared, by_traits, hidden, output, own = changes

    def weights() -> Weights:
        linear, biases = (shared + traits @ by_traits + own).split([FEATURES, HIDDEN], dim=1)
        # A longer distance never makes a triple likelier. That bounds the scores, and lets `discover` skip queries.
        scales = start.linear[:, MODEL:] * linear[:, MODEL:].exp()
        linear = torch.cat([start.linear[:, :MODEL] + linear[:, :MODEL], scales], dim=1)
        return replace(start, linear=linear, biases=biases, hidden=start.hidden + hidden, output=output)

    steps = int(np.clip(_PASSES * count / _BATCH, *_STEPS))
    optimizer = torch.optim.Adam(changes, _RATE, fused=True)
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        batch = torch.randperm(count, generator=generator)[:_BATCH]
        scores = weights().weigh(examples.features[batch], relations[batch]) + examples.log_weights[batch]
        penalty = _OWN_PENALTY * own.square().sum() + _SHARED_PENALTY * sum(x.square().sum() for x in changes[:-1])
        optimizer.zero_grad()
        ((scores.logsumexp(dim=1) - scores[:, 0]).mean() + penalty / count).backward()
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimizer.step()
    return Weights(**{name: tensor.detach().clone() for name, tensor in vars(weights()).items()})
