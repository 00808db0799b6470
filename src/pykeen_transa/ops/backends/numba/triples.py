"""Kernels for a batch of triples: distances, gradients and the outer products a a'.

The triples are sorted by relation and cut into blocks, so that a matrix is read once for many of them. Every output
has a single writer and a fixed order of additions, so results do not depend on the number of threads.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .memory import empty
from .simd import (
    LANES,
    ROWS,
    Pointer,
    Vector,
    absolute,
    add_within,
    at,
    block_product,
    count_bits,
    inline,
    kernel,
    load,
    load_within,
    multiply_add,
    prefetch,
    round_up,
    splat,
    store,
    times_sign,
    total,
)
from .threads import run_in_parts, written

#: Triples in a block; a multiple of ROWS.
_BLOCK = 96
#: How many triples ahead rows are prefetched.
_AHEAD = 6


class ScoredTriples:
    """The distances of (n, 3) triples, with what their backward pass needs."""

    def __init__(self, entities: Tensor, relations: Tensor, matrices: Tensor, triples: Tensor) -> None:
        count, self.dim = len(triples), entities.shape[1]
        self.num_entities, self.num_relations = len(entities), len(relations)
        self.order, self.sorted = np.empty(count, np.int64), np.empty((3, count), np.int64)
        starts = np.empty(count + 1, np.int64)
        offsets = np.zeros(len(relations) + 1, np.int64)
        blocks = _sort(triples.contiguous().long().numpy(), len(entities), offsets, self.order, self.sorted, starts)
        if blocks < 0:
            raise IndexError(f"A triple has an id outside {len(entities)} entities and {len(relations)} relations")
        self.starts = starts[: blocks + 1]
        self.width = round_up(self.dim, LANES)
        self.distances = empty(count)
        # |x| and df/dx in sorted order. The spare rows let a block's last product read past its end.
        self.magnitudes = empty(count + ROWS, self.width)
        self.magnitudes[count:] = 0
        self.slopes = empty(count, self.width)
        self.work = count * self.width * (self.dim + 64)
        run_in_parts(
            _score,
            *(entities, relations, matrices, self.sorted, self.order, self.starts),
            *(self.distances, self.magnitudes, self.slopes),
            work=self.work,
            scratch=(self.dim + 2 * _BLOCK) * self.width,
        )

    def add_outer_products(self, totals: Tensor, weights: Tensor) -> None:
        """Add each triple's weight * a a' to the upper triangle of its relation's total."""
        arguments = written(totals), weights, self.sorted[1], self.order, self.starts, self.magnitudes
        run_in_parts(_add_outer_products, *arguments, work=self.work, scratch=_BLOCK * self.width)

    def entity_gradient(self, weights: Tensor, sparse: bool) -> Tensor:
        """Return the weighted distances' gradient for the table of entities."""
        return self._table_gradient(self.sorted[::2].copy(), self.num_entities, weights, sparse)

    def relation_gradient(self, weights: Tensor, sparse: bool) -> Tensor:
        """Return the weighted distances' gradient for the table of relations."""
        return self._table_gradient(self.sorted[1:2].copy(), self.num_relations, weights, sparse)

    def _table_gradient(self, targets: ndarray, rows: int, weights: Tensor, sparse: bool) -> Tensor:
        if not sparse:
            return self._sum_slopes(targets, rows, weights)
        used = np.empty(targets.size, np.int64)
        used = used[: _renumber(targets.ravel(), rows, used)]
        indices, values = torch.from_numpy(used)[None], self._sum_slopes(targets, len(used), weights)
        return torch.sparse_coo_tensor(indices, values, (rows, self.dim), is_coalesced=True, check_invariants=False)

    def _sum_slopes(self, targets: ndarray, rows: int, weights: Tensor) -> Tensor:
        out = empty(rows, self.dim)
        work = 16 * (out.numel() + len(targets) * self.slopes.numel())
        run_in_parts(_scatter, out, targets, weights, self.order, self.slopes, work=work)
        return out


@kernel
def _sort(triples: ndarray, entities: int, offsets: ndarray, order: ndarray, columns: ndarray, starts: ndarray) -> int:
    """Counting-sort by relation into `columns`. Return the number of blocks, or -1 for an id out of range."""
    relations = len(offsets) - 1
    for i in range(len(triples)):
        head, relation, tail = triples[i, 0], triples[i, 1], triples[i, 2]
        if not (0 <= head < entities and 0 <= relation < relations and 0 <= tail < entities):
            return -1
        offsets[relation + 1] += 1
    blocks = 0
    for relation in range(relations):
        offsets[relation + 1] += offsets[relation]
        for start in range(offsets[relation], offsets[relation + 1], _BLOCK):
            starts[blocks] = start
            blocks += 1
    starts[blocks] = len(triples)
    for i in range(len(triples)):
        position = offsets[triples[i, 1]]
        offsets[triples[i, 1]] += 1
        order[position] = i
        for column in range(3):
            columns[column, position] = triples[i, column]
    return blocks


@kernel
def _score(
    part: int,
    parts: int,
    scratch: ndarray,
    entities: ndarray,
    relations: ndarray,
    matrices: ndarray,
    triples: ndarray,
    order: ndarray,
    starts: ndarray,
    distances: ndarray,
    magnitudes: ndarray,
    slopes: ndarray,
) -> None:
    dim, width = entities.shape[1], slopes.shape[1]
    panels, residuals, products = at(scratch, 0), at(scratch, dim * width), at(scratch, (dim + _BLOCK) * width)
    packed = -1
    for block in range(part, len(starts) - 1, parts):
        first, count = starts[block], starts[block + 1] - starts[block]
        relation = triples[1, first]
        if relation != packed:
            packed = relation
            for i in range(dim):
                row = at(matrices, (relation * dim + i) * dim)
                for j in range(0, width, LANES):
                    store(panels, j * dim + i * LANES, load_within(row, j, dim))

        a, r = at(magnitudes, first * width), at(relations, relation * dim)
        for i in range(count):
            prefetch(at(entities, triples[0, min(first + i + _AHEAD, len(order) - 1)] * dim), dim)
            prefetch(at(entities, triples[2, min(first + i + _AHEAD, len(order) - 1)] * dim), dim)
            h, t = at(entities, triples[0, first + i] * dim), at(entities, triples[2, first + i] * dim)
            for j in range(0, width, LANES):
                x = load_within(h, j, dim) + load_within(r, j, dim) - load_within(t, j, dim)
                store(residuals, i * width + j, x)
                store(a, i * width + j, absolute(x))

        for j in range(0, width, LANES):
            for i in range(0, count, ROWS):
                rows = block_product(at(a, i * width), width, 1, at(panels, j * dim), LANES, dim)
                for k in range(ROWS):
                    store(products, (i + k) * width + j, rows[k])

        for i in range(count):
            f = splat(0)
            for j in range(i * width, (i + 1) * width, LANES):
                y = load(products, j)
                f = multiply_add(y, load(a, j), f)
                store(at(slopes, first * width), j, times_sign(y + y, load(residuals, j)))
            distances[order[first + i]] = total(f)


@kernel
def _add_outer_products(
    part: int,
    parts: int,
    scratch: ndarray,
    totals: ndarray,
    weights: ndarray,
    relations: ndarray,
    order: ndarray,
    starts: ndarray,
    magnitudes: ndarray,
) -> None:
    dim, width = totals.shape[1], magnitudes.shape[1]
    weighted = at(scratch, 0)
    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        relation, a = relations[first], at(magnitudes, first * width)
        for i in range(count):
            weight = splat(weights[order[first + i]])
            for j in range(0, width, LANES):
                store(weighted, j * _BLOCK + i * LANES, weight * load(a, i * width + j))
        # The parts share out each matrix's rows, which balances them even if there is one relation.
        for i in range((part + relation) % parts * ROWS, dim, parts * ROWS):
            for j in range(i // LANES * LANES, dim, LANES):
                rows = block_product(at(a, i), 1, width, at(weighted, j * _BLOCK), LANES, count)
                for k in range(min(ROWS, dim - i)):
                    add_within(at(totals, (relation * dim + i + k) * dim), j, dim, rows[k])


@kernel
def _scatter(
    part: int,
    parts: int,
    _: ndarray,
    out: ndarray,
    targets: ndarray,
    weights: ndarray,
    order: ndarray,
    slopes: ndarray,
) -> None:
    """Sum the weighted slopes into the rows `targets[0]`, and subtract them from `targets[1]`."""
    dim, width = out.shape[1], slopes.shape[1]
    low, high = len(out) * part // parts, len(out) * (part + 1) // parts
    own = at(out, low * dim)
    for j in range((high - low) * dim):
        own[j] = 0
    for i in range(len(order)):
        weight = weights[order[i]]
        for side in range(len(targets)):
            ahead = targets[side, min(i + _AHEAD, len(order) - 1)]
            prefetch(at(out, (ahead if low <= ahead < high else low) * dim), dim)
            if weight != 0 and low <= targets[side, i] < high:
                row, factor = at(out, targets[side, i] * dim), splat(-weight if side else weight)
                _add_scaled(row, at(slopes, i * width), dim, factor)


@inline
def _add_scaled(row: Pointer, other: Pointer, dim: int, factor: Vector) -> None:
    if dim < LANES:
        add_within(row, 0, dim, factor * load(other, 0))
        return
    # The last vector overlaps the one before it, which is quicker than adding its lanes one by one.
    last = multiply_add(factor, load(other, dim - LANES), load(row, dim - LANES))
    for j in range(0, dim - LANES, LANES):
        store(row, j, multiply_add(factor, load(other, j), load(row, j)))
    store(row, dim - LANES, last)


@kernel
def _renumber(ids: ndarray, rows: int, used: ndarray) -> int:
    """Write the distinct ids to `used` in order, replace each id by its position there, and return their number."""
    # A bit per row is several times quicker than sorting, up to many millions of rows.
    words, before = np.zeros(rows // 64 + 1, np.int64), np.empty(rows // 64 + 1, np.int64)
    for row in ids:
        words[row >> 6] |= 1 << (row & 63)
    count = 0
    for word in range(len(words)):
        before[word] = count
        count += count_bits(words[word])
    for i, row in enumerate(ids):
        ids[i] = before[row >> 6] + count_bits(words[row >> 6] & ~(-1 << (row & 63)))
        used[ids[i]] = row
    return count
