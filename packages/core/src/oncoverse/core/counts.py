"""Tables of counts from codes, and shares of them."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def cross_count(codes: tuple[NDArray[np.integer], ...], shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Count the cells that have each combination of codes."""
    joined = codes[0].astype(np.intp)
    for more, size in zip(codes[1:], shape[1:], strict=True):
        joined *= size
        joined += more
    return np.bincount(joined, minlength=math.prod(shape)).reshape(shape)


def ratio(part: ArrayLike, whole: ArrayLike) -> NDArray[np.float64]:
    """Divide, giving NaN where `whole` is not above zero."""
    return np.divide(part, np.where(np.greater(whole, 0), whole, np.nan))
