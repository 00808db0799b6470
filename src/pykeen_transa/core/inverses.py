"""The numbering of relations and their inverses: as in PyKEEN, relation r has row 2r, and its inverse row 2r + 1."""

import numpy as np
import torch
from torch import Tensor


def row_of[Ids: (int, Tensor, np.ndarray)](relations: Ids, inverse: bool = False) -> Ids:
    """Return the rows of relations, or of their inverses."""
    return 2 * relations + inverse


def relation_of[Ids: (int, Tensor, np.ndarray)](rows: Ids) -> Ids:
    """Return the relations that the rows belong to."""
    return rows // 2


def is_inverse(rows: Tensor) -> Tensor:
    """Say which rows belong to an inverse."""
    return rows % 2 == 1


def opposite[Ids: (int, Tensor, np.ndarray)](rows: Ids) -> Ids:
    """Return the rows that point the other way."""
    return rows ^ 1


def directed(triples: Tensor, inverse: bool = False) -> Tensor:
    """Return (n, 3) triples as (h, row of r, t), or as their inverses (t, row of r's inverse, h)."""
    heads, relations, tails = triples.unbind(dim=1)
    if inverse:
        heads, tails = tails, heads
    return torch.stack([heads, row_of(relations, inverse), tails], dim=1)


def both_directions(triples: Tensor) -> Tensor:
    """Return all triples by their relations' rows, and then all their inverses."""
    return torch.cat([directed(triples), directed(triples, inverse=True)])


def undirected(triples: Tensor) -> Tensor:
    """Undo `directed`, whichever way each triple points."""
    starts, rows, ends = triples.unbind(dim=1)
    backward = is_inverse(rows)
    return torch.stack([ends.where(backward, starts), relation_of(rows), starts.where(backward, ends)], dim=1)
