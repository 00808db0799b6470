"""The benchmark graphs, from a data folder or generated in the same shapes."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pykeen.datasets import EagerDataset, get_dataset
from pykeen.triples import TriplesFactory

from pykeen_transa.graph.labels import distinct_triples
from pykeen_transa.training.experiments import read_folder

#: Entities, relations, training triples and test triples.
SHAPES = {
    "wn18": (40_943, 18, 141_442, 5_000),
    "wn18rr": (40_943, 11, 86_835, 3_134),
    "fb15k": (14_951, 1_345, 483_142, 59_071),
    "fb15k237": (14_541, 237, 272_115, 20_466),
    "codex-s": (2_034, 42, 32_888, 1_828),
}


@dataclass(frozen=True)
class Graph:
    """A graph by name. Each timed process loads it for itself."""

    name: str
    data: Path | None

    def load(self) -> EagerDataset:
        if self.name not in SHAPES:
            return get_dataset(dataset=self.name)
        if self.data is None:
            entities, relations, training, testing = SHAPES[self.name]
            triples = generate(entities, relations, training + 2 * testing)
            labels = [{f"{kind}{i}": i for i in range(count)} for kind, count in (("e", entities), ("r", relations))]
            parts = triples[2 * testing :], triples[:testing], triples[testing : 2 * testing]
            return EagerDataset(*(TriplesFactory(part, *labels) for part in parts))
        splits = read_folder(self.data, self.name)[0]
        return EagerDataset(*map(splits.labels.factory, (splits.training, splits.testing, splits.validation)))


def generate(entities: int, relations: int, count: int) -> torch.Tensor:
    """Return shuffled triples that a model can learn: each relation is a noisy shift. Degrees are skewed."""
    generator = torch.Generator().manual_seed(0)
    drawn = 2 * count
    relation = (relations * torch.rand(drawn, generator=generator) ** 3).long()
    head = (entities * torch.rand(drawn, generator=generator) ** 2).long()
    noise = torch.randint(2 + 4 * count // entities // relations, (drawn,), generator=generator)
    triples = distinct_triples(torch.stack([head, relation, (head + 3 * relation + 1 + noise) % entities], dim=1))
    return triples[torch.randperm(len(triples), generator=generator)[:count]]
