"""The kernel for a diagonal model's step with shared negatives: the loss and all gradients, while a block is in cache.

With u = w q, a query's distance to a pool entity c is f = u . q - 2 u . c + w . c^2. The last term depends only on
the relation, so it and its gradients are small products outside the kernel. With g = dLoss/df, three products are
left: u C', g C and u' g. A query's own candidates are scored directly, as the expansion cancels for near pairs.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from ...negatives import SharedBatch
from . import simd
from .memory import empty
from .simd import LANES, ROWS, Pointer, Vector, at, inline, load, load_within, multiply_add, splat, store, total
from .threads import arrays, run_in_parts

#: Queries in a block; a multiple of ROWS.
_BLOCK = 96
#: The logit of a candidate that does not count.
_EXCLUDED = -1e30


class _Queries(NamedTuple):
    #: The queries from this one on ask for heads, and so subtract their translation.
    first_head: int
    vectors: ndarray
    #: The rows of `vectors` that hold each query's anchor, and its own candidates.
    anchors: ndarray
    own: ndarray
    translations: ndarray
    #: Each query's row in `weights`, and in the other tables by relation.
    slots: ndarray
    weights: ndarray
    own_excluded: ndarray
    #: The ids of the two entities that do not count in the query's pool.
    not_in_pool: ndarray


class _Pool(NamedTuple):
    #: The pool's vectors in panels: (n / LANES, d, LANES) and (d / LANES, n, LANES).
    by_entity: ndarray
    by_dimension: ndarray
    #: w . c^2, by relation.
    squares: ndarray
    ids: ndarray
    offsets: ndarray


class _Results(NamedTuple):
    losses: ndarray
    #: For each query: its q, and the g of its own candidates.
    points: ndarray
    own_slopes: ndarray
    translations: ndarray
    #: For each part: the sums of g and of dLoss/dw by relation, and u' g.
    slopes: ndarray
    weights: ndarray
    pool: ndarray


class CrossEntropy(torch.autograd.Function):
    """The forward pass makes the gradients too, and the backward pass only scales them."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, translations: Tensor, metric_gradient: Tensor | None, *rest: Any) -> Tensor:
        ctx.metric_gradient = metric_gradient
        loss, ctx.rows, *ctx.gradients = _loss_and_gradients(vectors, translations, *rest)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # Autograd would copy a gradient that is still held here.
        gradients, ctx.gradients = ctx.gradients, None
        if upstream != 1:  # It hardly ever is, and these tensors are large.
            gradients = [upstream * gradient for gradient in gradients]
        for_vectors, for_translations, for_weights = gradients
        if ctx.metric_gradient is not None:
            ctx.metric_gradient.index_add_(0, ctx.rows, for_weights)
        return for_vectors, for_translations, None, None, None, None, None, None


def _loss_and_gradients(
    vectors: Tensor,
    translations: Tensor,
    places: list[Tensor],
    batch: SharedBatch,
    weights: Tensor,
    power_norm: bool,
    factor: float,
) -> tuple[Tensor, ...]:
    """Return the loss, the batch's distinct relations, and the gradients of vectors, translations and their weights.

    `places` holds the rows of `vectors` for the batch's anchors, its own candidates and its pool.
    """
    if any(rows.min() < 0 or rows.max() >= len(vectors) for rows in places):  # The kernel checks no bounds.
        raise IndexError(f"The triples have an entity id outside the model's 0 to {len(vectors) - 1}")
    anchors, own, pool_rows = places
    count, size, dim = len(anchors), len(pool_rows), vectors.shape[1]
    width, span = simd.round_up(dim, LANES), simd.round_up(size, LANES)
    rows, slots = batch.rows.flatten().unique(return_inverse=True)
    weights = weights[rows]
    pool = pad(vectors[pool_rows], (0, 0, 0, span - size))
    squares = pool.square()

    excluded = batch.own_excluded.flatten(0, 1), torch.stack([batch.barred, batch.own[..., 0]], dim=2).flatten(0, 1)
    by_query = arrays(vectors, anchors, own.view(count, -1), translations, slots, weights, *excluded)
    queries = _Queries(batch.anchors.shape[1], *by_query)
    by_entity = pool.view(-1, LANES, dim).mT
    by_dimension = pad(pool, (0, width - dim)).view(span, -1, LANES).transpose(0, 1)
    packed = _Pool(*arrays(by_entity, by_dimension, weights @ squares.T, batch.pool, batch.offsets.float()))
    losses, translation_gradient = empty(count), empty(*translations.shape)
    outputs = losses, empty(count, dim), empty(*queries.own.shape), translation_gradient
    shapes = (len(rows), span), (len(rows), dim), (dim, span)
    by_part = [empty(torch.get_num_threads(), *shape).zero_() for shape in shapes]
    results = _Results(*arrays(*outputs, *by_part))
    run_in_parts(
        _step,
        queries,
        packed,
        results,
        power_norm,
        np.float32(factor),
        work=3 * count * span * dim,
        scratch=_BLOCK * (3 * (width + LANES) + span + LANES),
    )

    vector_gradient = empty(*vectors.shape)
    run_in_parts(_gather_gradients, queries, results, vector_gradient, work=16 * queries.own.size * dim)
    slopes, weight_gradient, products = (parts.sum(dim=0) for parts in by_part)
    vector_gradient.index_add_(0, pool_rows, 2 * (pool * (slopes.T @ weights) - products.T)[:size])
    weight_gradient.addmm_(slopes, squares)
    return factor * losses.sum(), rows, vector_gradient, translation_gradient, weight_gradient


@simd.kernel
def _step(
    part: int, parts: int, scratch: ndarray, queries: _Queries, pool: _Pool, out: _Results, squared: bool, factor: float
) -> None:
    count, dim, span = len(queries.slots), queries.weights.shape[1], pool.squares.shape[1]
    width = len(pool.by_dimension) * LANES
    # A spare vector in each row keeps the rows from sharing the cache's sets.
    q_step, g_step = width + LANES, span + LANES
    q, u = at(scratch, 0), at(scratch, _BLOCK * q_step)
    pulls, g = at(scratch, 2 * _BLOCK * q_step), at(scratch, 3 * _BLOCK * q_step)
    scratch[:] = 0  # The last block's products read whole groups of rows.
    own_slopes, pool_slopes = out.own_slopes, np.empty(_BLOCK, np.float32)
    logits = np.full(span + (own_slopes.shape[1] // LANES + 1) * LANES, _EXCLUDED, np.float32)

    for first in range(part * _BLOCK, count, parts * _BLOCK):
        size = min(_BLOCK, count - first)
        for i in range(size):
            _translate(queries, first + i, at(q, i * q_step), at(u, i * q_step))
        simd.multiply(u, q_step, size, at(pool.by_entity, 0), dim, span, g, g_step)

        for i in range(size):
            query, row, slot = first + i, at(g, i * g_step), queries.slots[first + i]
            _score_pool(queries, pool, query, at(q, i * q_step), at(u, i * q_step), squared, row, logits)
            _score_own(queries, query, at(q, i * q_step), squared, own_slopes[query], logits[span:])
            out.losses[query], scale = _softmax(logits, span, row, own_slopes[query], factor)
            relation_slopes, summed = at(out.slopes, (part * len(queries.weights) + slot) * span), splat(0)
            for j in range(0, span, LANES):
                slope = load(row, j) * splat(scale)
                store(row, j, slope)
                store(relation_slopes, j, load(relation_slopes, j) + slope)
                summed = summed + slope
            pool_slopes[i] = total(summed)

        simd.multiply(g, g_step, size, at(pool.by_dimension, 0), span, width, pulls, q_step)
        for j in range(0, span, LANES):
            for k in range(0, dim, ROWS):
                products = simd.block_product(at(u, k), 1, q_step, at(g, j), g_step, size)
                for i in range(min(ROWS, dim - k)):
                    target = at(out.pool, (part * dim + k + i) * span)
                    store(target, j, load(target, j) + products[i])
        for i in range(size):
            point, pull = at(q, i * q_step), at(pulls, i * q_step)
            _write_gradients(queries, out, part, first + i, point, pull, pool_slopes[i])


@inline
def _translate(queries: _Queries, query: int, q: Pointer, u: Pointer) -> None:
    dim = queries.weights.shape[1]
    anchor, translation = at(queries.vectors, queries.anchors[query] * dim), at(queries.translations, query * dim)
    w, sign = at(queries.weights, queries.slots[query] * dim), splat(1 if query < queries.first_head else -1)
    for j in range(0, dim, LANES):
        point = multiply_add(sign, load_within(translation, j, dim), load_within(anchor, j, dim))
        store(q, j, point)
        store(u, j, point * load_within(w, j, dim))


@inline
def _score_pool(
    queries: _Queries, pool: _Pool, query: int, q: Pointer, u: Pointer, squared: bool, row: Pointer, logits: ndarray
) -> None:
    """Turn the row's u . c into dScore/df, and write the pool's logits."""
    size, span, own_term = len(pool.offsets), pool.squares.shape[1], splat(0)
    for j in range(0, queries.weights.shape[1], LANES):
        own_term = multiply_add(load(q, j), load(u, j), own_term)
    own_term = splat(total(own_term))
    # Below this, f is only rounding, which the root's slope would blow up.
    floor = multiply_add(own_term, splat(1e-6), splat(1e-20))
    barred, answer = queries.not_in_pool[query, 0], queries.not_in_pool[query, 1]
    ids, offsets = pool.ids, pool.offsets
    for j in range(size):
        offset = offsets[j]
        logits[j] = np.float32(_EXCLUDED) if (ids[j] == barred) | (ids[j] == answer) else offset
    for j in range(size, span):
        logits[j] = _EXCLUDED
    squares, scores = at(pool.squares, queries.slots[query] * span), at(logits, 0)
    for j in range(0, span, LANES):
        f = simd.maximum(multiply_add(splat(-2), load(row, j), own_term + load(squares, j)), floor)
        distance = f if squared else simd.square_root(f)
        store(scores, j, load(scores, j) - distance)
        store(row, j, splat(-1) if squared else splat(-0.5) / distance)


@inline
def _score_own(queries: _Queries, query: int, q: Pointer, squared: bool, slopes: ndarray, logits: ndarray) -> None:
    """Write dScore/df and the logit for the true answer and for each of the query's own negatives."""
    dim = queries.weights.shape[1]
    w = at(queries.weights, queries.slots[query] * dim)
    for k in range(len(slopes)):
        simd.prefetch_row(queries.vectors, queries.own[:, k], query)
        if k and queries.own_excluded[query, k - 1]:
            logits[k], slopes[k] = _EXCLUDED, 0
            continue
        candidate, terms = at(queries.vectors, queries.own[query, k] * dim), splat(0)
        for j in range(0, dim, LANES):
            x = load(q, j) - load_within(candidate, j, dim)
            terms = multiply_add(x * x, load_within(w, j, dim), terms)
        distance = total(terms) if squared else np.sqrt(total(terms))
        logits[k] = -distance
        slopes[k] = -1 if squared else -0.5 / distance if distance else 0


@inline
def _softmax(logits: ndarray, span: int, row: Pointer, own_slopes: ndarray, factor: float) -> tuple[float, float]:
    """Turn the own slopes into g. Return the loss, and the factor that is left to turn the pool's row into g."""
    scores, highest = at(logits, 0), splat(_EXCLUDED)
    for j in range(0, len(logits), LANES):
        highest = simd.maximum(highest, load(scores, j))
    top = simd.lane(highest, 0)
    for j in range(1, LANES):
        top = max(top, simd.lane(highest, j))

    summed = splat(0)
    for j in range(0, span, LANES):
        weight = _exp(load(scores, j) - splat(top))
        store(row, j, load(row, j) * weight)
        summed = summed + weight
    mass, true_logit = total(summed), logits[span]
    for k in range(len(own_slopes)):
        logits[span + k] = np.exp(max(logits[span + k] - top, np.float32(-32)))
        mass += logits[span + k]
    for k in range(len(own_slopes)):
        own_slopes[k] *= factor * (logits[span + k] / mass - (k == 0))
    return np.log(mass) + top - true_logit, factor / mass


@inline
def _exp(x: Vector) -> Vector:
    """Return e^x for x <= 0, as (e^(x / 32))^32 by Taylor's series. It stops at e^-32, well above the subnormals."""
    y, series = simd.maximum(x, splat(-32)) * splat(1 / 32), splat(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, y, splat(coefficient))
    for _ in range(5):
        series = series * series
    return series


@inline
def _write_gradients(
    queries: _Queries, out: _Results, part: int, query: int, q: Pointer, pull: Pointer, pool_slope: float
) -> None:
    """`pull` is the query's g C, and `pool_slope` the sum of its g."""
    dim, slot = queries.weights.shape[1], queries.slots[query]
    own, own_slopes = queries.own[query], out.own_slopes[query]
    weight_gradient = at(out.weights, (part * len(queries.weights) + slot) * dim)
    sign = splat(1 if query < queries.first_head else -1)
    for j in range(0, dim, LANES):
        point, twice_w = load(q, j), splat(2) * load_within(at(queries.weights, slot * dim), j, dim)
        # The sums of g x and of g x^2 over the candidates, but for the pool's g c^2.
        first_moment = splat(pool_slope) * point - load(pull, j)
        second_moment = point * (first_moment - load(pull, j))
        for k in range(len(own_slopes)):
            x = point - load_within(at(queries.vectors, own[k] * dim), j, dim)
            weighted = splat(own_slopes[k]) * x
            first_moment, second_moment = first_moment + weighted, multiply_add(weighted, x, second_moment)
        simd.store_within(at(out.points, query * dim), j, dim, point)
        simd.store_within(at(out.translations, query * dim), j, dim, sign * twice_w * first_moment)
        simd.add_within(weight_gradient, j, dim, second_moment)


@simd.kernel
def _gather_gradients(part: int, parts: int, _: ndarray, queries: _Queries, results: _Results, out: ndarray) -> None:
    """Add up the gradients of the anchors and the own candidates. Each part has its own rows, so none collide."""
    dim, low, high = out.shape[1], len(out) * part // parts, len(out) * (part + 1) // parts
    out[low:high] = 0
    for query, anchor in enumerate(queries.anchors):
        if low <= anchor < high:
            sign, translation = splat(1 if query < queries.first_head else -1), at(results.translations, query * dim)
            for j in range(0, dim, LANES):
                simd.add_within(at(out, anchor * dim), j, dim, sign * load_within(translation, j, dim))
        q, w = at(results.points, query * dim), at(queries.weights, queries.slots[query] * dim)
        for k in range(queries.own.shape[1]):
            row, slope = queries.own[query, k], results.own_slopes[query, k]
            if low <= row < high and slope != 0:
                for j in range(0, dim, LANES):
                    x = load_within(q, j, dim) - load_within(at(queries.vectors, row * dim), j, dim)
                    simd.add_within(at(out, row * dim), j, dim, splat(-2 * slope) * load_within(w, j, dim) * x)
