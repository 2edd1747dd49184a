"""A numba value that holds one number for each sample of a segment, in vector registers.

numba vectorises long loops, but unrolls a loop of 20 into scalar code. A `Row` is five LLVM
vectors, so `a * b + c` on rows is five fused instructions and needs no memory. Rows and plain
numbers mix in `+ - * /` and in comparisons, which give 1.0 or 0.0 in each place.

numba's cache does not see an edit to this file: delete `__pycache__` after one.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 20

# One vector of 20 would be simpler, but LLVM breaks it into scalars at the head of every loop.
_LANES = 4
_PARTS = range(WIDTH // _LANES)
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)
_ROW = ir.ArrayType(_VECTOR, len(_PARTS))
_INDEX = ir.IntType(32)


class _RowType(types.Type):
    pass


Row = _RowType("Row")


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row_type: Any) -> None:
        super().__init__(manager, row_type, _ROW)


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.gep(matrix.data, [builder.mul(index, index.type(WIDTH))])
    first = builder.bitcast(first, _VECTOR.as_pointer())
    return [builder.gep(first, [_INDEX(part)]) for part in _PARTS]


def _vectors(context: Any, builder: Any, value: Any, value_type: Any) -> list[Any]:
    if value_type == Row:
        return [builder.extract_value(value, part) for part in _PARTS]
    number = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(_INDEX, _LANES)(None))] * len(_PARTS)


@intrinsic
def load(_: Any, matrix: Any, index: Any) -> Any:
    """`matrix[index]`, for a C-ordered float64 matrix of `WIDTH` columns. Nothing is checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return pack_array(builder, [builder.load(address, align=8) for address in addresses])

    return Row(matrix, index), emit


@intrinsic
def store(_: Any, matrix: Any, index: Any, row: Any) -> Any:
    """`matrix[index] = row`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for part, address in enumerate(_addresses(context, builder, signature, arguments)):
            builder.store(builder.extract_value(arguments[2], part), address, align=8)

    return types.void(matrix, index, Row), emit


@intrinsic
def full(_: Any, number: Any) -> Any:
    """A row with the same number in every place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return pack_array(builder, _vectors(context, builder, arguments[0], number))

    return Row(number), emit


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of a row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = reduce(builder.fadd, _vectors(context, builder, arguments[0], Row))
        lanes = [builder.extract_element(sums, _INDEX(lane)) for lane in range(_LANES)]
        return reduce(builder.fadd, lanes)

    return types.float64(Row), emit


def _define(symbol: Callable, instruction: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lefts = _vectors(context, builder, arguments[0], left)
            rights = _vectors(context, builder, arguments[1], right)
            pairs = zip(lefts, rights, strict=True)
            return pack_array(builder, [instruction(builder, a, b) for a, b in pairs])

        return Row(left, right), emit

    @overload(symbol)
    def for_rows(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if Row in (left, right) else None


def _arithmetic(name: str) -> Callable:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(relation: str) -> Callable:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(relation, a, b), _VECTOR([1.0] * _LANES), _VECTOR(None)
    )


for _symbol, _instruction in {
    operator.add: _arithmetic("fadd"),
    operator.iadd: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.isub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
}.items():
    _define(_symbol, _instruction)
