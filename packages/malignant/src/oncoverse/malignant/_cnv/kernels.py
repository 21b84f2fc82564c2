"""Row-wise loops of copy number. Rows hold log expression, and a `Genome` says where each gene lies."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
BINS_A_WINDOW = 10
CLIP = np.float32(3)
N_SUMS = 4  # That `smooth_rows` gives besides those of the arms.


@kernel
def add_moments(
    data: Floats, indices: NDArray, indptr: Integers, rows: Integers, group: Integers, out: NDArray
) -> None:
    """Add each of `rows`, and its square, to `out[group]`, which is genes by 2."""
    for i, row in enumerate(rows):
        sums = out[group[i]]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(indices[k])
            sums[gene, 0] += data[k]
            sums[gene, 1] += data[k] * data[k]


@kernel
def count_marked(indices: NDArray, indptr: Integers, is_marked: NDArray[np.bool_], out: Integers) -> None:
    for row in range(len(out)):
        count = 0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count += is_marked[np.uint32(indices[k])]
        out[row] = count


@kernel
def _difference(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """Values between the lowest and highest reference count as no change."""
    return min(max(value - min(max(value, low), high), -CLIP), CLIP)


@kernel
def _add_values(
    values: Floats, genes: NDArray[np.int32], level: Floats, places: NDArray, bins: Floats, sums: NDArray
) -> None:
    """Add what a cell's stored values change in the bins of an empty cell."""
    n_arms = len(sums) - N_SUMS
    squares = products = 0.0
    for k in range(len(values)):
        gene, value = np.uint32(genes[k]), values[k]
        low, high, mean = level[gene, 0], level[gene, 1], level[gene, 2]
        place, offset, arm = places[gene, 0], places[gene, 1], places[gene, 2]
        change = _difference(value, low, high) + min(low, CLIP)
        bins[0, place] += change
        bins[1, place] += change * np.float32(offset)
        sums[arm] += value
        squares += value * value * np.float32(arm < n_arms)
        products += value * mean
    sums[n_arms], sums[n_arms + 1] = squares, products  # Over the sum of the genes without an arm.


@kernel
def _fill_windows(bins: Floats, chromosomes: Integers, step: int, out: Floats) -> None:
    """A triangle's weights are linear within a bin, so two sums a bin stand in for its genes."""
    size, plain, by_offset = step * BINS_A_WINDOW, bins[0], bins[1]
    unit, by_first_bin = np.float32(1 / (size // 2 * (size // 2 + 1))), np.empty_like(plain)
    # One long loop vectorises best. The windows that span two chromosomes are then left behind.
    for w in range(np.uint64(max(len(plain) - BINS_A_WINDOW, 0))):
        rising = flat = np.float32(0)
        for k in range(BINS_A_WINDOW // 2):
            left, right = w + np.uint64(k), w + np.uint64(BINS_A_WINDOW - 1 - k)
            rising += np.float32(k) * plain[left] + np.float32(k + 1) * plain[right]
            flat += plain[left] + by_offset[left] - by_offset[right]
        by_first_bin[w] = (rising * np.float32(step) + flat) * unit
    for c in range(len(chromosomes) - 1):
        own = slice(chromosomes[c, 0], chromosomes[c + 1, 0])
        found, windows = by_first_bin[own], out[chromosomes[c, 1] : chromosomes[c + 1, 1]]
        if chromosomes[c, 2] <= size:
            found[0] = plain[own].sum() / chromosomes[c, 2]
        for w in range(len(windows)):
            windows[w] = found[w]


@kernel
def _flip(bits: np.int32) -> np.int32:
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return np.int32(bits ^ np.int32(np.int32(bits >> 31) & np.int32(0x7FFFFFFF)))


@kernel
def _midway(first: np.int32, second: np.int32) -> np.float32:
    """The mean of two floats that are given flipped."""
    total = np.int32(_flip(first)).view(np.float32) + np.int32(_flip(second)).view(np.float32)
    return np.float32(0.5) * total


@kernel
def median(values: Floats, keys: NDArray[np.int32]) -> np.float32:
    """Bisect by counting, which vectorises where selection does not. `keys` is scratch of the same size."""
    bits, half = values.view(np.int32), len(values) // 2
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for k in range(len(keys)):
        keys[k] = _flip(bits[k])
        low, high = min(low, keys[k]), max(high, keys[k])
    # `half` values or fewer lie below `low`, and more than that at or below `high`.
    n_below = np.int32(0)
    while n_below < half and low < high:
        cut = _flip(np.float32(_midway(low, high)).view(np.int32))
        cut = min(max(cut, np.int32(low + 1)), high)
        count = np.int32(0)
        for k in range(len(keys)):
            count = np.int32(count + np.int32(keys[k] < cut))
        if count <= half:
            low, n_below = cut, count
        else:
            high = np.int32(cut - 1)
    before = np.int32(-(2**31))
    for k in range(len(keys)):
        before = max(before, keys[k] if keys[k] < low else np.int32(-(2**31)))
        high = min(high, keys[k] if keys[k] >= low else np.int32(2**31 - 1))
    return _midway(before if n_below == half and len(keys) % 2 == 0 else high, high)


@kernel
def smooth_rows(
    data: Floats,
    indices: NDArray[np.int32],
    indptr: Integers,
    sample: Integers,
    levels: Floats,
    empty_bins: Floats,
    floors: Floats,
    places: NDArray[np.uint32],
    chromosomes: Integers,
    step: int,
    out_data: Floats,
    out_indices: NDArray[np.int32],
    lengths: Integers,
    sums: NDArray[np.float64],
) -> int:
    """List and count each row's windows that reach its sample's floor. Rows of the sample -1 are skipped.

    `levels` is samples by genes by the reference's low, high and mean. `sums` gets the sum over each arm,
    of the squares, of the products with the mean, of the windows, and of their squares.
    """
    windows, keys = np.empty(chromosomes[-1, 1], np.float32), np.empty(chromosomes[-1, 1], np.int32)
    filled = np.uint64(0)
    for row, own in enumerate(sample):
        if own < 0:
            continue
        stored, bins = slice(indptr[row], indptr[row + 1]), empty_bins[own].copy()
        _add_values(data[stored], indices[stored], levels[own], places, bins, sums[row])
        _fill_windows(bins, chromosomes, step, windows)
        middle, total, squares = median(windows, keys), np.float32(0), np.float32(0)
        for w in range(len(windows)):
            windows[w] -= middle
            total += windows[w]
            squares += windows[w] * windows[w]
        sums[row, -2], sums[row, -1] = total, squares
        before, floor = filled, floors[own]
        for w in range(len(windows)):
            value = windows[w]
            out_data[filled], out_indices[filled] = value, w
            filled += np.uint64(abs(value) >= floor)
        lengths[row] = filled - before
    return int(filled)


@kernel
def average_nearest(similarity: Floats, candidates: Floats, n_nearest: int, out: Floats) -> None:
    """Give each row the mean of the candidates most similar to it."""
    best, chosen = np.empty(n_nearest, np.float32), np.zeros(n_nearest, np.int64)
    for row in range(len(similarity)):
        best[:] = -np.inf
        bar = best[0]
        for candidate in range(similarity.shape[1]):
            if similarity[row, candidate] > bar:
                k = 0
                while k + 1 < n_nearest and best[k + 1] < similarity[row, candidate]:
                    best[k], chosen[k] = best[k + 1], chosen[k + 1]
                    k += 1
                best[k], chosen[k] = similarity[row, candidate], candidate
                bar = best[0]
        for k in range(n_nearest):
            for arm in range(out.shape[1]):
                out[row, arm] += candidates[chosen[k], arm] / n_nearest
