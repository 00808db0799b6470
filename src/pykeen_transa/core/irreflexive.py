"""Relations that do not link an entity to itself.

f(h, r, h) is one constant for each relation, and for a symmetric relation it beats every true answer. So for these
relations a query's own entity comes last, and is no negative in training.
"""

from torch import Tensor

#: Real graphs have stray self-loops, so a relation may have this share of them.
_STRAY_LOOPS = 0.02


def irreflexive_relations(triples: Tensor, relations: int) -> Tensor:
    """Say for each relation whether next to none of its (n, 3) triples is a self-loop."""
    counts = triples[:, 1].bincount(minlength=relations)
    loops = triples[triples[:, 0] == triples[:, 2], 1].bincount(minlength=relations)
    return loops < _STRAY_LOOPS * counts.clamp_min(1)


def is_forbidden(triples: Tensor, irreflexive: Tensor) -> Tensor:
    """Say which triples are self-loops of an irreflexive relation."""
    return (triples[:, 0] == triples[:, 2]) & irreflexive[triples[:, 1]]
