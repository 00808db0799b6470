"""Fitting the weights, by a softmax over the candidates of held-out queries."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...core.inverses import both_directions, opposite, relation_of
from ...graph.index import GraphIndex
from ...plugin.model import TransA
from ..negatives import sample
from .calibration import calibrate
from .evidence import Evidence, Weighing
from .features import FEATURES, MODEL, SOURCE, Standard, leading_rows
from .rules import Rules
from .sampling import Sample, Sampler
from .signs import Reach
from .weights import HIDDEN, Weights

#: The most triples that the weights are fitted on, and the most that their number times the entities' may be.
_TRIPLES, _SCORES = 15_000, 500_000_000
#: From this many triples on, one in so many is fitted on first.
_PILOT_FROM, _PILOT = 1000, 6
#: Adam's batch and first rate; its passes over the queries, and the fewest and most steps.
_BATCH, _RATE, _PASSES, _STEPS = 256, 0.03, 8, (40, 600)
#: What a squared change costs, in units of one query's loss: of a shared weight, and of a relation's own.
_SHARED_PENALTY, _OWN_PENALTY = 2.0, 6.0
#: Relations differ most in how much popularity tells, and then in how much the distance does.
_PROFILE_PENALTY, _MODEL_PENALTY = 1.0, 3.0


@torch.no_grad()
def learn(model: TransA, graph: GraphIndex, training: Tensor, validation: Tensor, irreflexive: Tensor) -> Weighing:
    """Count the rules of the training triples' graph, and weigh its evidence on the validation triples."""
    rules = Rules.count(graph, Reach.suiting(graph))
    weighing = Weighing(rules, Standard.of(model, graph), Weights.default(leading_rows(graph)))
    known = torch.cat([training, validation])
    chosen = sample(validation, min(_TRIPLES, max(100, _SCORES // graph.entity_count)))

    sampler = Sampler(Evidence(model, graph, weighing), known, irreflexive)
    start = weights = weighing.weights
    traits = _traits(graph, start.leading_rows)
    # A sample misses what its weights think unlikely. So a few triples first find better weights to draw it by.
    for triples in (chosen[: len(chosen) // _PILOT], chosen) if len(chosen) >= _PILOT_FROM else (chosen,):
        queries = both_directions(triples)
        examples = Sample(*(torch.cat(parts) for parts in zip(*sampler.sample(queries, weights), strict=True)))
        queries = queries[examples.numbers]
        relations = relation_of(queries[:, 1])
        weights = _fit(start, traits, examples, relations)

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

    penalties = start.linear.new_full((width,), _OWN_PENALTY)
    penalties[SOURCE.start : MODEL], penalties[MODEL] = _PROFILE_PENALTY, _MODEL_PENALTY

    def weights() -> Weights:
        linear, biases = (shared + traits @ by_traits + own).split([FEATURES, HIDDEN], dim=1)
        linear = start.linear + linear
        # A longer distance never makes a triple likelier. That bounds the scores, and lets `discover` skip queries.
        linear = torch.cat([linear[:, :MODEL], softplus(linear[:, MODEL:], beta=8)], dim=1)
        return replace(start, linear=linear, biases=biases, hidden=start.hidden + hidden, output=output)

    steps = int(np.clip(_PASSES * count / _BATCH, *_STEPS))
    optimizer = torch.optim.Adam(changes, _RATE, fused=True)
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        batch = torch.randint(count, (_BATCH,), generator=generator)
        scores = weights().weigh(examples.features[batch], relations[batch]) + examples.log_weights[batch]
        penalty = (penalties * own.square()).sum() + _SHARED_PENALTY * sum(x.square().sum() for x in changes[:-1])
        optimizer.zero_grad()
        ((scores.logsumexp(dim=1) - scores[:, 0]).mean() + penalty / count).backward()
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimizer.step()
    return Weights(**{name: tensor.detach().clone() for name, tensor in vars(weights()).items()})
