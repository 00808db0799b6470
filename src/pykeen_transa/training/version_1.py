"""What it takes to resume a checkpoint of format 1, which held neither its plan nor its split."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from ..graph.splits import Splits
from .plan import Plan, options_of


def plan_of(identity: Mapping[str, Any]) -> Plan:
    """Rebuild the plan from the description of the run."""
    has_validation = not identity["the set of validation triples"].startswith("0 ")
    return Plan(options_of(identity), identity["random_seed"], hold_out=has_validation, shuffled_split=True)


def with_shuffled_parts(splits: Splits, seed: int, with_testing: bool) -> Splits:
    """Hold out triples as those runs did. Any change here keeps their checkpoints from resuming."""
    triples = splits.training
    order = torch.randperm(len(triples), generator=torch.Generator().manual_seed(seed))
    # Each label's first triple in a random order stays in training.
    spare, places = torch.ones(len(order), dtype=torch.bool), torch.arange(len(order))
    for columns in ((0, 2), (1,)):
        first = torch.full((int(triples.max()) + 1,), len(order))
        for column in columns:
            first.scatter_reduce_(0, triples[order, column], places, "amin")
        spare[first[first < len(order)]] = False
    size = min(round(0.05 * len(triples)), 10_000, int(spare.sum()) // 4)
    if size < 10:
        return splits
    shuffled = order[spare][torch.randperm(int(spare.sum()), generator=torch.Generator().manual_seed(seed + 1))]
    drawn = shuffled[: 2 * size if with_testing else size]
    kept = torch.ones(len(triples), dtype=torch.bool).index_fill_(0, drawn, False)
    testing = triples[drawn[size:]] if with_testing else splits.testing
    return dataclasses.replace(splits, training=triples[kept], validation=triples[drawn[:size]], testing=testing)
