"""Search sorted positions many times over. An index of buckets makes it several times faster than NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

from .._blocks import Ints

_MAX_BUCKETS = 2**22


def frozen(values: Any, dtype: type = np.int64) -> NDArray[Any]:
    """numba compiles anew for read-only arrays, which pandas gives at times, so all are made so."""
    view: NDArray[Any] = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


class Positions:
    """Sorted positions, none of them negative."""

    def __init__(self, values: Ints) -> None:
        self.values = frozen(values)
        last = int(values[-1]) if len(values) else 0
        self._shift = (last // (min(2 * len(values), _MAX_BUCKETS) + 1)).bit_length()
        self._firsts = np.zeros((last >> self._shift) + 2, dtype=np.int32)
        _index(self.values, self._shift, self._firsts)

    def __len__(self) -> int:
        return len(self.values)

    def count_below(self, keys: Ints) -> Ints:
        counts = np.empty(len(keys), dtype=np.int64)
        _search(self.values, self._shift, self._firsts, frozen(keys), counts)
        return counts


@kernel
def _index(values: Ints, shift: int, firsts: NDArray[np.int32]) -> None:
    for place in range(len(values)):
        firsts[(values[place] >> shift) + 1] += 1
    for bucket in range(1, len(firsts)):
        firsts[bucket] += firsts[bucket - 1]


@kernel
def _search(values: Ints, shift: int, firsts: NDArray[np.int32], keys: Ints, counts: Ints) -> None:
    for place in range(len(keys)):
        bucket = max(0, min(keys[place] >> shift, len(firsts) - 2))
        low, size = firsts[bucket], firsts[bucket + 1] - firsts[bucket]
        while size > 1:  # No branch depends on the values, so that searches overlap in the processor.
            half = size >> 1
            low += half * (values[low + half - 1] < keys[place])
            size -= half
        counts[place] = low + (size > 0 and values[low] < keys[place])
