"""Steps on large arrays of ids."""

import numpy as np
from numpy import ndarray


def distinct(ids: ndarray) -> ndarray:
    """Return the distinct ids in order. `np.unique` hashes them first, which takes many times as long."""
    ids = np.sort(ids)
    is_first = np.ones(len(ids), bool)
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    return ids[is_first]


def ranges(starts: ndarray, sizes: ndarray) -> tuple[ndarray, ndarray]:
    """List all numbers in some ranges: each one's range, and the number."""
    owners = np.arange(len(starts)).repeat(sizes)
    return owners, np.arange(len(owners)) + (starts + sizes - sizes.cumsum())[owners]
