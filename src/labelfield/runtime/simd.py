"""Arithmetic on eight float32 values at once, for kernels whose rows are too short to vectorise."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic as numba_intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)
# A kernel calls an intrinsic without its first parameter, which Numba's own annotation does not allow for.
intrinsic: Any = numba_intrinsic


def padded(rows: np.ndarray) -> np.ndarray:
    """A float32 copy of (N, D) `rows`, widened with zeros to a whole number of lanes."""
    wide = np.zeros((len(rows), -(-rows.shape[1] // LANES) * LANES), np.float32)
    wide[:, : rows.shape[1]] = rows
    return wide


@intrinsic
def add_scaled(typing: Any, out: Any, at: Any, scale: Any, values: Any, plus: Any, source: Any) -> Any:
    """`out[at:] += scale * values[source:] + plus[source:]`, on eight entries of flattened arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, scaled, added = (
            _address(context, builder, signature, arguments, *pair) for pair in ((0, 1), (3, 5), (4, 5))
        )
        scales = builder.insert_element(_VECTOR(None), arguments[2], ir.IntType(32)(0))
        scales = builder.shuffle_vector(scales, scales, ir.VectorType(ir.IntType(32), LANES)(None))
        change = builder.fmul(scales, builder.load(scaled, align=4), flags=_FUSE)
        change = builder.fadd(change, builder.load(added, align=4), flags=_FUSE)
        builder.store(builder.fadd(builder.load(target, align=4), change), target, align=4)

    return types.none(out, types.intp, types.float32, values, plus, types.intp), generate


@intrinsic
def squared_distance(typing: Any, values: Any, first: Any, second: Any) -> Any:
    """Between the eight entries of a flattened array at `first` and those at `second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ends = [
            builder.load(_address(context, builder, signature, arguments, 0, end), align=4) for end in (1, 2)
        ]
        difference = builder.fsub(*ends)
        squares = builder.fmul(difference, difference)
        for step in (4, 2, 1):
            partners = ir.VectorType(ir.IntType(32), LANES)([lane ^ step for lane in range(LANES)])
            squares = builder.fadd(squares, builder.shuffle_vector(squares, squares, partners))
        return builder.extract_element(squares, ir.IntType(32)(0))

    return types.float32(values, types.intp, types.intp), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any, array: int, index: int) -> Any:
    kind = signature.args[array]
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"lanes need a C-ordered float32 array, not {kind}")
    start = context.make_array(kind)(context, builder, arguments[array]).data
    return builder.bitcast(builder.gep(start, [arguments[index]]), _VECTOR.as_pointer())
