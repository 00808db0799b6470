"""The simple rivals: what one would write in a few lines of torch."""

from collections.abc import Callable

import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from pykeen_transa import TransA

#: From (head, relation) pairs to a value for each entity, in which lower is better.
Distances = Callable[[Tensor], Tensor]


def by_cdist(model: TransA) -> Distances:
    """The Euclidean distance between the model's vectors. It is spared W."""
    entities, relations = model.entity_vectors, model.relation_vectors
    return lambda pairs: torch.cdist(entities[pairs[:, 0]] + relations[pairs[:, 1]], entities)


def by_product(model: TransA) -> Distances:
    """The same order from a bare matrix product."""
    entities, relations = model.entity_vectors, model.relation_vectors
    squares = entities.square().sum(dim=1)
    return lambda pairs: torch.addmm(squares, entities[pairs[:, 0]] + relations[pairs[:, 1]], entities.T, alpha=-2)


def by_score_t(model: TransA) -> Distances:
    """The model's own scores of all entities: the only one of the three that gives its answers."""
    return lambda pairs: model.score_t(pairs).neg_()


DISTANCES = {"cdist": by_cdist, "matrix product": by_product, "score_t": by_score_t}


class SharedTrainer:
    """A diagonal TransA with shared negatives, outside PyKEEN."""

    def __init__(self, training: CoreTriplesFactory, dim: int, negatives: int, batch: int) -> None:
        self.triples, self.negatives, self.batch = training.mapped_triples, negatives, batch
        self.entities = (0.1 * torch.randn(training.num_entities, dim)).requires_grad_()
        self.relations = (0.1 * torch.randn(training.num_relations, dim)).requires_grad_()
        self.weights = torch.ones(training.num_relations, dim).requires_grad_()
        self.optimizer = torch.optim.Adam([self.entities, self.relations, self.weights], fused=True)

    def run_epoch(self) -> None:
        for triples in self.triples[torch.randperm(len(self.triples))].split(self.batch):
            self.optimizer.zero_grad()
            self._loss(triples).backward()
            self.optimizer.step()

    def _loss(self, triples: Tensor) -> Tensor:
        ids = torch.cat([triples[:, 0], triples[:, 2], torch.randint(len(self.entities), (self.negatives,))])
        heads, tails, pool = embedding(ids, self.entities).split([len(triples), len(triples), self.negatives])
        translations, w = embedding(triples[:, 1], self.relations), embedding(triples[:, 1].repeat(2), self.weights)
        queries = torch.cat([heads + translations, tails - translations])
        true = (w * (queries - torch.cat([tails, heads])).square()).sum(dim=1, keepdim=True)
        products = torch.cat([w, -2 * w * queries], dim=1) @ torch.cat([pool.square(), pool], dim=1).T
        false = products + (w * queries.square()).sum(dim=1, keepdim=True)
        scores = -torch.cat([true, false], dim=1).clamp_min(1e-9).sqrt()
        return cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long))
