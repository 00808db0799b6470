"""Kernels for a batch of triples: their distances and, under full matrices, their gradients.

The triples are sorted by relation and cut into blocks, so that a matrix is read once for many of them. Every output
has a single writer and a fixed order of additions, so results do not depend on the number of threads.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import simd
from .memory import empty
from .simd import LANES, ROWS, at, block_product, kernel, load, load_within, multiply_add, prefetch_row, splat, store
from .threads import arrays, run_in_parts, written

#: Triples in a block; a multiple of ROWS.
_BLOCK = 48


class _Tables(NamedTuple):
    entities: ndarray
    relations: ndarray
    metric: ndarray


class _Sorted(NamedTuple):
    """The triples in the order of their relations."""

    #: (3, n): the heads, the relations and the tails.
    ids: ndarray
    #: Where each triple stood before, and where each block starts.
    order: ndarray
    starts: ndarray
    #: a = |x| and df/dx, padded to whole vectors. The forward pass writes them for the backward pass.
    magnitudes: ndarray
    slopes: ndarray


def diagonal_distances(entities: Tensor, relations: Tensor, weights: Tensor, triples: Tensor) -> Tensor:
    """Return f for (n, 3) triples under the (R, d) weights, without a gradient."""
    tables, out = _Tables(*arrays(entities, relations, weights)), empty(len(triples))
    run_in_parts(_score_diagonal, tables, _checked(triples, tables), out, work=16 * len(out) * entities.shape[1])
    return out


class FullDistances(torch.autograd.Function):
    """f for (n, 3) triples under full matrices. With `sparse`, the tables get row-sparse gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        entities: Tensor,
        relations: Tensor,
        matrices: Tensor,
        triples: Tensor,
        metric_gradient: Tensor | None,
        sparse: bool,
    ) -> Tensor:
        tables, count, dim = _Tables(*arrays(entities, relations, matrices)), len(triples), entities.shape[1]
        width, out = simd.round_up(dim, LANES), empty(count)
        # The spare rows let a block's last product read past its end.
        buffers = empty(2, count + ROWS, width)
        buffers[:, count:] = 0
        ctx.batch = _Sorted(*_sort(_checked(triples, tables), len(relations)), *arrays(*buffers))
        ctx.metric_gradient, ctx.sparse, ctx.sizes = metric_gradient, sparse, (len(entities), len(relations))
        ctx.dim, ctx.work = dim, count * width * (dim + 64)
        run_in_parts(_score_full, tables, ctx.batch, out, work=ctx.work, scratch=(dim + _BLOCK) * width)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        batch, (entities, relations) = ctx.batch, ctx.sizes
        weights = weights.numpy().take(batch.order)
        if ctx.metric_gradient is not None:
            totals, scratch = written(ctx.metric_gradient), _BLOCK * batch.slopes.shape[1]
            run_in_parts(_add_outer_products, batch, weights, totals, work=ctx.work, scratch=scratch)

        # One pass fills both gradients, as one table in which the relations follow the entities.
        targets = batch.ids + np.array([[0], [entities], [0]])
        rows: Any = _renumber(targets.ravel(), entities + relations) if ctx.sparse else range(entities + relations)
        out = empty(len(rows), ctx.dim)
        run_in_parts(_scatter, out, targets, weights, batch.slopes, work=16 * (out.numel() + 3 * batch.slopes.size))
        cut = bisect_left(rows, entities)
        gradients = out[:cut], out[cut:]
        if ctx.sparse:
            gradients = _sparse(rows[:cut], out[:cut], entities), _sparse(rows[cut:] - entities, out[cut:], relations)
        return *gradients, None, None, None, None


def _checked(triples: Tensor, tables: _Tables) -> ndarray:
    """Return the ids as a (3, n) array. The kernels check no bounds."""
    ids = np.ascontiguousarray(triples.numpy().T, np.int64)
    entities, relations = len(tables.entities), len(tables.relations)
    if ids.size and (ids.min() < 0 or (ids.max(axis=1) >= (entities, relations, entities)).any()):
        raise IndexError(f"A triple has an id outside {entities} entities and {relations} relations")
    return ids


def _sparse(rows: ndarray, values: Tensor, height: int) -> Tensor:
    indices, shape = torch.from_numpy(rows)[None], (height, values.shape[1])
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=True, check_invariants=False)


@kernel
def _score_diagonal(part: int, parts: int, _: ndarray, tables: _Tables, ids: ndarray, out: ndarray) -> None:
    (entities, relations, weights), dim = tables, tables.entities.shape[1]
    heads, rows, tails = ids[0], ids[1], ids[2]
    for i in range(len(out) * part // parts, len(out) * (part + 1) // parts):
        prefetch_row(entities, heads, i)
        prefetch_row(entities, tails, i)
        h, r, t = at(entities, heads[i] * dim), at(relations, rows[i] * dim), at(entities, tails[i] * dim)
        w, f = at(weights, rows[i] * dim), splat(0)
        for j in range(0, dim, LANES):
            x = load_within(h, j, dim) + load_within(r, j, dim) - load_within(t, j, dim)
            f = multiply_add(x * x, load_within(w, j, dim), f)
        out[i] = simd.total(f)


@kernel
def _sort(ids: ndarray, relations: int) -> tuple[ndarray, ndarray, ndarray]:
    """Return the first three fields of `_Sorted`, by a counting sort."""
    count = ids.shape[1]
    firsts = np.zeros(relations + 1, np.int64)
    for relation in ids[1]:
        firsts[relation + 1] += 1
    starts = [0]
    for relation in range(relations):
        firsts[relation + 1] += firsts[relation]
        while starts[-1] < firsts[relation + 1]:
            starts.append(min(starts[-1] + _BLOCK, firsts[relation + 1]))
    in_order, order = np.empty_like(ids), np.empty(count, np.int64)
    for i in range(count):
        position = firsts[ids[1, i]]
        firsts[ids[1, i]] += 1
        order[position] = i
        for column in range(3):
            in_order[column, position] = ids[column, i]
    return in_order, order, np.array(starts)


@kernel
def _score_full(part: int, parts: int, scratch: ndarray, tables: _Tables, batch: _Sorted, out: ndarray) -> None:
    (entities, relations, matrices), starts = tables, batch.starts
    heads, tails, dim, width = batch.ids[0], batch.ids[2], entities.shape[1], batch.slopes.shape[1]
    # The matrix in panels of LANES columns, and its products with a block's magnitudes.
    panels, products, packed = at(scratch, 0), at(scratch, dim * width), -1
    for block in range(part, len(starts) - 1, parts):
        first, count = starts[block], starts[block + 1] - starts[block]
        relation = batch.ids[1, first]
        if relation != packed:
            packed = relation
            for i in range(dim):
                for j in range(0, width, LANES):
                    store(panels, j * dim + i * LANES, load_within(at(matrices, (relation * dim + i) * dim), j, dim))

        # The slopes' place holds the residuals until their signs have been used.
        a, slopes, r = (
            at(batch.magnitudes, first * width),
            at(batch.slopes, first * width),
            at(relations, relation * dim),
        )
        for i in range(count):
            prefetch_row(entities, heads, first + i)
            prefetch_row(entities, tails, first + i)
            h, t = at(entities, heads[first + i] * dim), at(entities, tails[first + i] * dim)
            for j in range(0, width, LANES):
                x = load_within(h, j, dim) + load_within(r, j, dim) - load_within(t, j, dim)
                store(slopes, i * width + j, x)
                store(a, i * width + j, simd.absolute(x))

        simd.multiply(a, width, count, panels, dim, width, products, width)
        for i in range(count):
            f = splat(0)
            for j in range(i * width, (i + 1) * width, LANES):
                y = load(products, j)
                f = multiply_add(y, load(a, j), f)
                store(slopes, j, simd.times_sign(y + y, load(slopes, j)))
            out[batch.order[first + i]] = simd.total(f)


@kernel
def _add_outer_products(
    part: int, parts: int, scratch: ndarray, batch: _Sorted, weights: ndarray, totals: ndarray
) -> None:
    """Add each triple's weight * a a' to the upper triangle of its relation's total."""
    dim, width, starts, weighted = totals.shape[1], batch.magnitudes.shape[1], batch.starts, at(scratch, 0)
    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        relation, a = batch.ids[1, first], at(batch.magnitudes, first * width)
        for i in range(count):
            for j in range(0, width, LANES):
                store(weighted, j * _BLOCK + i * LANES, splat(weights[first + i]) * load(a, i * width + j))
        # The parts share out each matrix's rows, which balances them even if there is one relation.
        for i in range((part + relation) % parts * ROWS, dim, parts * ROWS):
            for j in range(i // LANES * LANES, dim, LANES):
                rows = block_product(at(a, i), 1, width, at(weighted, j * _BLOCK), LANES, count)
                for k in range(min(ROWS, dim - i)):
                    simd.add_within(at(totals, (relation * dim + i + k) * dim), j, dim, rows[k])


@kernel
def _scatter(
    part: int, parts: int, _: ndarray, out: ndarray, targets: ndarray, weights: ndarray, slopes: ndarray
) -> None:
    """Add each weighted slope to the rows of its head and its relation, and subtract it from that of its tail."""
    dim, low, high = out.shape[1], len(out) * part // parts, len(out) * (part + 1) // parts
    out[low:high] = 0
    for i, weight in enumerate(weights):
        slope = at(slopes, i * slopes.shape[1])
        for column in range(3):
            if weight != 0 and low <= targets[column, i] < high:
                prefetch_row(out, targets[column], i)
                row, factor = at(out, targets[column, i] * dim), -weight if column == 2 else weight
                for j in range(dim):
                    row[j] += factor * slope[j]


@kernel
def _renumber(ids: ndarray, rows: int) -> ndarray:
    """Return the distinct ids in order, and replace each id by its position among them."""
    # A bit per row is several times quicker than sorting, up to many millions of rows.
    words, before = np.zeros(rows // 64 + 1, np.int64), np.zeros(rows // 64 + 2, np.int64)
    for row in ids:
        words[row >> 6] |= 1 << (row & 63)
    for word, bits in enumerate(words):
        before[word + 1] = before[word] + simd.count_bits(bits)
    used = np.empty(before[-1], np.int64)
    for i, row in enumerate(ids):
        ids[i] = before[row >> 6] + simd.count_bits(words[row >> 6] & ~(-1 << (row & 63)))
        used[ids[i]] = row
    return used
