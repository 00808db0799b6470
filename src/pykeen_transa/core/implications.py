"""Answers that other relations imply: if most pairs of `has_part` are in `part_of` reversed, so may the rest be."""

import numpy as np
import torch
from torch import Tensor
lazy from scipy import sparse

#: A relation implies another if the other has over this share of its pairs, with `_SMOOTHING` added to their number.
_CONFIDENCE, _SMOOTHING = 0.5, 5


def implied_answers(anchors: Tensor, kinds: Tensor, answers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the anchors, kinds and answers of the edges that the given ones imply, and do not hold themselves.

    A kind is a relation in one direction, so give each triple both ways.
    """
    keys, pairs = (anchors << 32 | answers).cpu().unique(return_inverse=True)
    edges = sparse.csr_array((np.ones(len(pairs), np.int64), (pairs.numpy(), kinds.cpu().numpy()))).sign()
    overlaps = (edges.T @ edges).tocoo()
    sure = overlaps.data > _CONFIDENCE * (edges.sum(axis=0)[overlaps.row] + _SMOOTHING)
    rules = sparse.csr_array((overlaps.data[sure], (overlaps.row[sure], overlaps.col[sure])), shape=overlaps.shape)
    implied = ((edges @ rules).sign() > edges).tocoo()
    keys = keys[torch.from_numpy(implied.row).long()].to(anchors.device)
    return keys >> 32, torch.from_numpy(implied.col).to(kinds), keys & (2**32 - 1)
