"""False triples, made by corrupting true ones, that thresholds are chosen and tested on."""

import torch
from torch import Tensor

from ..core.inverses import both_directions, row_of
from ..graph.labels import is_among, only_seen
from ..graph.splits import Splits

#: The replacements that are tried for each true triple, first of the right type and then of any.
_TRIES = 16
#: The most training triples that thresholds are chosen on, where there are no validation triples.
_FROM_TRAINING = 20_000


def threshold_triples(splits: Splits) -> tuple[Tensor, Tensor]:
    """Return true triples, and about as many false ones: the user's for the relations that have any, else drawn ones.

    The true ones are the validation triples or, for want of those, training triples.
    """
    true = only_seen(splits.validation)
    if not len(true):
        true = sample(splits.training, _FROM_TRAINING)
    given = only_seen(splits.false_validation)
    covered = torch.isin(true[:, 1], given[:, 1])
    # Repeated, a few false triples weigh as much as the true ones. Otherwise it would pay to call everything true.
    repeats = max(1, round(int(covered.sum()) / max(1, len(given))))
    drawn = draw_negatives(true[~covered], splits.known, len(splits.labels.entities))
    return true, torch.cat([given.repeat(repeats, 1), drawn])


def draw_negatives(positives: Tensor, known: Tensor, entities: int, seed: int = 0) -> Tensor:
    """Return a false triple for each true one, unless the graph is so dense that none turns up.

    The head or the tail is replaced by an entity seen on that side of the relation. Where that keeps giving `known`
    triples, any entity will do. Torch's global generator is left alone, as another thread may be training from it.
    """
    pending, found = only_seen(positives), []
    known = torch.cat([known, pending])
    generator = torch.Generator().manual_seed(seed)
    for typed_by in (known, None):
        drawn = _corrupt(pending, entities, typed_by, generator)
        is_new = ~is_among(drawn.flatten(0, 1), known).view(drawn.shape[:2])
        done = is_new.any(dim=1)
        found.append(drawn[done, is_new[done].int().argmax(dim=1)])
        pending = pending[~done]
    return torch.cat(found)


def sample(triples: Tensor, count: int) -> Tensor:
    """Return at most `count` of the triples, and the same ones each time."""
    return triples[torch.randperm(len(triples), generator=torch.Generator().manual_seed(0))[:count]]


def draw_answers(rows: Tensor, known: Tensor, generator: torch.Generator, evenly: bool = True) -> Tensor:
    """Draw for each directed relation id an entity that it leads to in the `known` triples: evenly, or by frequency."""
    facts = both_directions(known)
    pool = (facts[:, 1] << 32 | facts[:, 2]).sort().values
    pool = pool.unique_consecutive() if evenly else pool
    starts, stops = torch.searchsorted(pool, torch.stack([rows, rows + 1]) << 32)
    return pool[starts + torch.randint(2**62, rows.shape, generator=generator) % (stops - starts)] % 2**32


def _corrupt(triples: Tensor, entities: int, typed_by: Tensor | None, generator: torch.Generator) -> Tensor:
    """Return (n, tries, 3) triples with one entity replaced, if possible by one that `typed_by` has in that place."""
    shape = len(triples), _TRIES
    heads, relations, tails = triples[:, None].expand(*shape, 3).unbind(dim=2)
    at_head = torch.rand(shape, generator=generator) < 0.5
    old = torch.where(at_head, heads, tails)
    new = (old + torch.randint(1, max(2, entities), shape, generator=generator)) % entities
    if typed_by is not None:
        typed = draw_answers(row_of(relations) + at_head, typed_by, generator)
        new = torch.where(typed != old, typed, new)
    return torch.stack([torch.where(at_head, new, heads), relations, torch.where(at_head, tails, new)], dim=2)
