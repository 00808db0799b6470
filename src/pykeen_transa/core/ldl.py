"""The paper's reading of a matrix: W = L D L', so that f is a sum of squares with the weights D."""

import numpy as np
lazy from scipy import linalg


def ldl_weights(matrix: np.ndarray) -> np.ndarray:
    """Return one weight per dimension.

    A positive definite matrix gets the paper's plain factorisation. For any other that may not exist, so Bunch and
    Kaufman's pivoting is used, and each 2 x 2 block of D gives its eigenvalues. Either way there are as many positive,
    negative and zero weights as W has such eigenvalues.
    """
    exact = matrix.astype(np.float64)
    noise = len(matrix) * np.finfo(matrix.dtype).eps * np.abs(exact).max()
    if np.linalg.eigvalsh(exact)[0] > noise:
        return np.linalg.cholesky(exact).diagonal() ** 2
    _, blocks, order = linalg.ldl(exact)
    pivots = blocks.diagonal().copy()
    for i in np.flatnonzero(blocks.diagonal(1)):
        pivots[i : i + 2] = np.linalg.eigvalsh(blocks[i : i + 2, i : i + 2])
    weights = np.empty_like(pivots)
    weights[order] = np.where(np.abs(pivots) > noise, pivots, 0)
    return weights


def weight_difference(weights: np.ndarray) -> float:
    """Return (max - median) / median of the weights' sizes: infinite if more than half of them are zero."""
    sizes = np.abs(weights)
    median = np.median(sizes)
    return float((sizes.max() - median) / median) if median else np.inf
