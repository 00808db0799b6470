"""A vector of 16 floats for Numba, and the one matrix product that all kernels are built on.

LLVM's auto-vectoriser does not keep a block of sums in registers, so the kernels spell their vectors out. LLVM then
maps each one to what the CPU has: one AVX-512 register, two of AVX2 or four of NEON. Nothing here checks bounds.
"""

import hashlib
import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, models, overload, register_model
from numpy import ndarray

LANES = 16
#: Rows of `block_product`: 6 x 16 sums fill 12 of AVX2's 16 registers.
ROWS = 6
#: How many turns of a loop ahead its rows are prefetched.
_AHEAD = 8
#: A kernel is built from this folder and its own.
_SOURCES = Path(__file__).parent

type Pointer = Any
type Vector = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_ZEROS = ir.Constant(_FLOATS, None)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="pykeen_transa.Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _FLOATS)


_vector = _VectorType()
_pointer = types.CPointer(types.float32)


class _DispensableCache(FunctionCache):
    """Numba's own raises in every run once a crash or a full disk has cut a file short. This one compiles anew."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk if there is a place to write."""
    # Numba notices edits only to the function's own file. But it names the cache after the function.
    for folder in (_SOURCES, Path(inspect.getfile(function)).parent):
        function.__qualname__ += f"_{_digest_of_sources(folder)}"
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):
        compiled._cache = _DispensableCache(function)  # In place of the one that `cache=True` sets.
    return compiled


@cache
def _digest_of_sources(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, error_model="numpy", **options)


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a Numba function of `emit(builder, *arguments)`, which writes LLVM code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        typed = signature, lambda context, builder, _, arguments: emit(builder, *arguments)
        # Numba reads the number of arguments from the function's own signature.
        by_arity = {1: lambda _, a: typed, 2: lambda _, a, b: typed, 3: lambda _, a, b, c: typed}
        return intrinsic(by_arity[len(signature.args)])

    return decorate


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, ir.IntType(32)(0)), empty, _INTS(None))


def _address(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _FLOATS.as_pointer())


def _at(_: Any, array: Any, offset: Any) -> Any:
    """Point `offset` floats into a contiguous array or past a pointer. The caller keeps the array alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base, step = arguments
        if isinstance(array, types.Array):
            base = context.make_array(array)(context, builder, base).data
        return builder.gep(base, [step])

    return _pointer(array, types.intp), emit


at: Any = intrinsic(_at)


@_instruction(_vector(_pointer, types.intp))
def load(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.load(_address(builder, pointer, offset), align=4, typ=_FLOATS)


@_instruction(types.void(_pointer, types.intp, _vector))
def store(builder: Any, pointer: Any, offset: Any, value: Any) -> None:
    builder.store(value, _address(builder, pointer, offset), align=4)


@_instruction(_vector(types.float32))
def splat(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value)


@_instruction(types.float32(_vector, types.intp))
def lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, index)


@_instruction(_vector(_vector, _vector, _vector))
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@_instruction(_vector(_vector))
def absolute(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, vector)


@_instruction(_vector(_vector, _vector))
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Take the larger of each pair of lanes. A NaN in `a` stays."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@_instruction(_vector(_vector, _vector))
def times_sign(builder: Any, vector: Any, signs: Any) -> Any:
    """Multiply by the sign of `signs`, which is 0 at 0, as in torch."""
    negated = builder.select(builder.fcmp_ordered("<", signs, _ZEROS), builder.fneg(vector), _ZEROS)
    return builder.select(builder.fcmp_ordered(">", signs, _ZEROS), vector, negated)


@_instruction(types.float32(_vector))
def total(builder: Any, vector: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), ir.FloatType()(0), vector, fastmath=("reassoc",))


@_instruction(types.intp(_vector, _vector))
def lanes_below(builder: Any, a: Any, b: Any) -> Any:
    """Return a bit for each lane, set where a < b."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES)), ir.IntType(64))


@_instruction(types.intp(types.intp))
def opaque(builder: Any, value: Any) -> Any:
    """Return `value`, hidden from the optimiser. As a loop's step, it keeps LLVM from unrolling and then spilling."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


@_instruction(types.void(_pointer, types.intp))
def _prefetch(builder: Any, pointer: Any, offset: Any) -> None:
    read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(pointer, [offset]), read, keep, data)


@_instruction(_vector(_vector))
def square_root(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, vector)


@_instruction(types.int64(types.int64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_instruction(types.int64(types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.false_bit)


@_instruction(_vector(_pointer, types.intp, types.int32))
def _load_first(builder: Any, pointer: Any, offset: Any, count: Any) -> Any:
    mask = builder.icmp_signed("<", _INTS(list(range(LANES))), _broadcast(builder, count))
    address = _address(builder, pointer, offset)
    return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", _FLOATS, address, ir.IntType(32)(4), mask, _ZEROS)


@_instruction(types.void(_pointer))
def transpose(builder: Any, block: Any) -> None:
    """Transpose LANES x LANES floats in place: each round interleaves the upper rows with the lower ones."""
    half = LANES // 2
    addresses = [_address(builder, block, _INTS.element(i * LANES)) for i in range(LANES)]
    rows = [builder.load(address, align=4) for address in addresses]
    zips = [_INTS([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [builder.shuffle_vector(rows[i], rows[half + i], lanes) for i in range(half) for lanes in zips]
    for row, address in zip(rows, addresses, strict=True):
        builder.store(row, address, align=4)


def _define_operator(symbol: Callable[[Any, Any], Any], name: str) -> None:
    instruction = _instruction(_vector(_vector, _vector))(lambda builder, a, b: getattr(builder, name)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: instruction(a, b)) if a == b == _vector else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@inline
def prefetch_row(table: ndarray, rows: ndarray, current: int) -> None:
    """Start fetching the row that a loop over `rows` will need a few turns after the `current` one."""
    dim = table.shape[1]
    row = at(table, rows[min(current + _AHEAD, len(rows) - 1)] * dim)
    for start in range(0, dim + LANES - 1, LANES):
        _prefetch(row, start)


@inline
def load_within(row: Pointer, start: int, length: int) -> Vector:
    """Load from a row of `length` floats, with zeros past its end."""
    return load(row, start) if start + LANES <= length else _load_first(row, start, length - start)


@inline
def add_within(row: Pointer, start: int, length: int, vector: Vector) -> None:
    """Add to a row of `length` floats, touching nothing past its end."""
    if start + LANES <= length:
        store(row, start, load(row, start) + vector)
    else:
        for index in range(length - start):
            row[start + index] += lane(vector, index)


@inline
def store_within(row: Pointer, start: int, length: int, vector: Vector) -> None:
    """Store to a row of `length` floats, touching nothing past its end."""
    if start + LANES <= length:
        store(row, start, vector)
    else:  # A masked store is slow on AMD.
        for index in range(length - start):
            row[start + index] = lane(vector, index)


@inline
def block_product(
    left: Pointer, row_step: int, inner_step: int, right: Pointer, right_step: int, depth: int
) -> tuple[Vector, ...]:
    """Multiply a ROWS x depth matrix by a depth x LANES one. The steps are their strides in floats."""
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = splat(0)
    for k in range(depth):
        column, row = at(left, k * inner_step), load(right, k * right_step)
        sum0 = multiply_add(splat(column[0]), row, sum0)
        sum1 = multiply_add(splat(column[row_step]), row, sum1)
        sum2 = multiply_add(splat(column[2 * row_step]), row, sum2)
        sum3 = multiply_add(splat(column[3 * row_step]), row, sum3)
        sum4 = multiply_add(splat(column[4 * row_step]), row, sum4)
        sum5 = multiply_add(splat(column[5 * row_step]), row, sum5)
    return sum0, sum1, sum2, sum3, sum4, sum5


@inline
def multiply(
    left: Pointer, left_step: int, rows: int, panels: Pointer, depth: int, width: int, out: Pointer, out_step: int
) -> None:
    """Multiply a rows x depth matrix by a depth x width one, given in panels of LANES columns. Rows go by ROWS."""
    for j in range(0, width, LANES):
        for i in range(0, rows, ROWS):
            products = block_product(at(left, i * left_step), left_step, 1, at(panels, j * depth), LANES, depth)
            for k in range(ROWS):
                store(out, (i + k) * out_step + j, products[k])


def round_up(count: int, multiple: int) -> int:
    """Return the first multiple at or above `count`."""
    return -(-count // multiple) * multiple
