"""Sparse rows times a table of weights, which is most of the work of the shipped models.

numba keeps an array of sums in memory, and loading and storing it bounds the loop. Here a strip of sums stays
in vector registers for a whole row. LLVM lowers the vectors to whatever the processor has.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..compute import kernel

LANES = 16


def _strip_writer(n_vectors: int) -> Any:
    """Make the function that sets out[j] to the sum over k of values[k] * weights[rows[k] * width + j]."""
    floats, lanes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, rows, weights, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 2, 4)
        )
        stored = ir.VectorType(context.get_data_type(signature.args[2].dtype), LANES)
        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(n_vectors)]
        with cgutils.for_range(builder, values.nitems) as loop:
            value, row = (builder.load(builder.gep(array.data, [loop.index])) for array in (values, rows))
            value = builder.insert_element(floats(None), value, cgutils.int32_t(0))
            value = builder.shuffle_vector(value, floats(None), lanes(None))
            offset = builder.mul(builder.zext(row, arguments[3].type), arguments[3])
            strip = builder.bitcast(builder.gep(weights.data, [offset]), stored.as_pointer())
            for i, total in enumerate(sums):
                weight = builder.load(builder.gep(strip, [cgutils.int32_t(i)]), align=1)
                weight = weight if stored == floats else builder.sitofp(weight, floats)
                term = builder.fmul(weight, value, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        target = builder.bitcast(out.data, floats.as_pointer())
        for i, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(target, [cgutils.int32_t(i)]), align=4)

    @intrinsic
    def write(_: Any, values: Any, rows: Any, weights: Any, width: Any, out: Any) -> Any:
        return numba.void(values, rows, weights, numba.int64, out), emit

    return write


_write_80, _write_32, _write_16 = _strip_writer(5), _strip_writer(2), _strip_writer(1)


@kernel
def write_products(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    weights: NDArray[np.int8 | np.float32],
    out: NDArray[np.float32],
) -> None:
    """A strip of 80 fills the registers of AVX2. Widths that are sums of 80 and 32 are the quickest."""
    width, flat = weights.shape[1], weights.reshape(-1)
    for row in range(len(indptr) - 1):
        values, at = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        sums, done = out[row], 0
        while width - done >= 80:
            _write_80(values, at, flat[done:], width, sums[done:])
            done += 80
        while width - done >= 32:
            _write_32(values, at, flat[done:], width, sums[done:])
            done += 32
        while done < width >= LANES:
            done = min(done, width - LANES)  # The last strip may overlap the one before.
            _write_16(values, at, flat[done:], width, sums[done:])
            done += LANES
        for unit in range(done, width):
            total = np.float32(0)
            for k in range(len(values)):
                total += values[k] * weights[np.uint32(at[k]), unit]
            sums[unit] = total
