"""Row-wise loops of the expression reader."""

import math

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

# The natural log of each base that a row may be logged to; 0 stands for no log.
LOG_BASES = (0.0, 1.0, math.log(2), math.log(10))
UNDECIDED = -1.0
# log2(1 + x) reaches this only past 30 million reads of one gene in one cell.
MAX_LOGGED = 25.0
_LATTICE_SAMPLE = 12
_LN2 = math.log(2)


@kernel
def _lattice_steps(values: NDArray[np.float32], smallest: np.float32, log_base: float) -> int:
    """Count values that, with the log undone, are whole multiples of the smallest; 0 if any is not."""
    unit = math.expm1(smallest * log_base) if log_base else float(smallest)
    steps = 0
    previous = smallest
    for value in values:
        if value <= smallest or value == previous:
            continue
        previous = value
        multiple = (math.expm1(value * log_base) if log_base else value) / unit
        if multiple > 200:  # Rounding hides whether so large a multiple is whole.
            continue
        if multiple < 1.5 or abs(multiple - math.floor(multiple + 0.5)) > 2e-3 + 2e-5 * multiple:
            return 0
        steps += 1
        if steps == _LATTICE_SAMPLE:
            break
    return steps


@kernel
def survey_rows(
    data: NDArray[np.float32], indptr: NDArray[np.int64], log_base: NDArray, whole: NDArray
) -> int:
    """Find each row's scale from that row alone. Return the first row with an invalid value, or -1.

    Normalising multiplies a cell's counts by one factor, so its values stay whole multiples of the
    smallest. That shows through a log under the right base only, whatever genes were dropped since.
    """
    bits = data.view(np.uint32)
    for row in range(len(indptr) - 1):
        values, patterns = data[indptr[row] : indptr[row + 1]], bits[indptr[row] : indptr[row + 1]]
        # Non-negative floats sort as their bits do, and integer loops vectorise where NaN-aware ones do not.
        highest = np.uint32(0)
        lowest = np.uint32(0xFFFFFFFF)
        fractions = np.uint32(0)
        for k in range(len(values)):
            highest = max(highest, patterns[k] if patterns[k] != np.uint32(0x80000000) else np.uint32(0))
            lowest = min(lowest, np.uint32(patterns[k] - np.uint32(1)))  # Zero wraps round to the top.
            fractions |= np.uint32(values[k] != np.floor(values[k]))
        if highest >= np.uint32(0x7F800000):
            return row
        whole[row] = fractions == 0
        log_base[row] = 0.0
        if whole[row] or highest > np.uint32(0x41C80000):  # The bits of MAX_LOGGED.
            continue
        smallest = np.uint32(lowest + np.uint32(1)).view(np.float32)
        best = 0
        log_base[row] = UNDECIDED
        n_smallest = n_positive = np.uint32(0)
        for k in range(len(values)):
            n_smallest = np.uint32(n_smallest + np.uint32(values[k] == smallest))
            n_positive = np.uint32(n_positive + np.uint32(values[k] > 0))
        # Rounded values are multiples of their last digit too, but few of them are just one such step.
        if n_smallest < 0.02 * n_positive:
            continue
        last_digit = abs(math.log10(smallest) - np.floor(math.log10(smallest) + 0.5)) < 1e-5
        for candidate in LOG_BASES:
            if candidate == 0 and (last_digit or n_smallest < 0.1 * n_positive):
                continue
            steps = _lattice_steps(values, smallest, candidate)
            if steps > best:
                best, log_base[row] = steps, candidate
            elif steps and steps == best:
                log_base[row] = UNDECIDED
            if steps >= 8:
                break
        if best < 3:
            log_base[row] = UNDECIDED
    return -1


@kernel
def take_columns(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    target_of_column: NDArray[np.int32],
    out_data: NDArray[np.float32],
    out_indices: NDArray[np.int32],
    out_indptr: NDArray[np.int64],
) -> None:
    """Keep the values of columns that have a target, under that target's number."""
    filled = np.uint64(0)  # Unsigned positions spare numba the check for negative indices.
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Writing always and advancing sometimes avoids a branch that cannot be predicted.
            target = target_of_column[np.uint32(indices[k])]
            out_data[filled], out_indices[filled] = data[k], target
            filled += np.uint64(target >= 0)
        out_indptr[row + 1] = filled


@kernel
def is_canonical(data: NDArray[np.float32], indices: NDArray[np.int32], indptr: NDArray[np.int64]) -> bool:
    """Tell whether no zero is stored and each row's columns rise, so that none repeats."""
    for row in range(len(indptr) - 1):
        values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        later, n_faults = columns[1:], np.uint32(0)
        for k in range(len(values)):
            n_faults = np.uint32(n_faults + np.uint32(values[k] == 0))
        for k in range(len(later)):
            n_faults = np.uint32(n_faults + np.uint32(later[k] <= columns[k]))
        if n_faults:
            return False
    return True


@kernel
def _linear_sum(first: float, second: float, log_base: float) -> float:
    if log_base == 0:
        return first + second
    return math.log1p(math.expm1(first * log_base) + math.expm1(second * log_base)) / log_base


@kernel
def merge_columns(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    log_base: NDArray[np.float64],
    code_of_column: NDArray[np.int32],
    seen_at: NDArray[np.int64],
    out_data: NDArray[np.float32],
    out_indices: NDArray[np.int32],
    out_indptr: NDArray[np.int64],
) -> None:
    """Do as `take_columns` does, where a code of -2 - t marks a target t that may be zero or come twice.

    Its zeros are dropped, and its other values summed on a linear scale. `seen_at` starts at -1 for each t.
    """
    filled = np.uint64(0)
    for row in range(len(indptr) - 1):
        row_start = np.int64(filled)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value, target = data[k], code_of_column[np.uint32(indices[k])]
            if target < -1:
                target = np.int32(-2 - target)
                if value == 0:
                    continue
                at = seen_at[np.uint32(target)]
                if at >= row_start:
                    out_data[at] = _linear_sum(out_data[at], value, log_base[row])
                    continue
                seen_at[np.uint32(target)] = filled
            out_data[filled], out_indices[filled] = value, target
            filled += np.uint64(target >= 0)
        out_indptr[row + 1] = filled


@kernel
def undo_logs(data: NDArray[np.float32], indptr: NDArray[np.int64], log_base: NDArray[np.float64]) -> None:
    """Apply expm1 to each logged row, in place. The series vectorises; the library function does not."""
    for row in range(len(indptr) - 1):
        if log_base[row] == 0:
            continue
        values = data[indptr[row] : indptr[row + 1]]
        to_base_two = np.float32(log_base[row] / _LN2)
        for k in range(len(values)):
            exponent = values[k] * to_base_two
            nearest = np.floor(exponent + np.float32(0.5))
            rest = (exponent - nearest) * np.float32(_LN2)
            series = np.float32(1 / 720) + rest * np.float32(1 / 5040)
            series = np.float32(1 / 24) + rest * (np.float32(1 / 120) + rest * series)
            series = rest * (
                np.float32(1) + rest * (np.float32(1 / 2) + rest * (np.float32(1 / 6) + rest * series))
            )
            power = np.int32((np.int32(nearest) + np.int32(127)) << np.int32(23)).view(np.float32)
            values[k] = power * series + (power - np.float32(1))


@kernel
def _log1p(values: NDArray[np.float32]) -> None:
    """Apply log1p in place, to within 2e-6, from the float's exponent and a series in its mantissa."""
    for k in range(len(values)):
        # Counting from the bits of sqrt(1/2) centres the mantissa on 1, where the series is quick.
        bits = np.int32(np.float32(values[k] + np.float32(1)).view(np.int32) - np.int32(0x3F3504F3))
        mantissa = np.int32((bits & np.int32(0x7FFFFF)) + np.int32(0x3F3504F3)).view(np.float32)
        ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        square = ratio * ratio
        series = np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
        values[k] = np.float32(np.int32(bits >> 23)) * np.float32(_LN2) + ratio * (
            np.float32(2) + square * series
        )


@kernel
def scale_rows(data: NDArray[np.float32], indptr: NDArray[np.int64], total: float) -> None:
    """Scale each row to sum to `total`, in place."""
    for row in range(len(indptr) - 1):
        values = data[indptr[row] : indptr[row + 1]]
        summed = 0.0
        for k in range(len(values)):
            summed += values[k]
        factor = np.float32(total / summed if summed > 0 else 0.0)
        for k in range(len(values)):
            values[k] *= factor


@kernel
def log_rows(data: NDArray[np.float32], indptr: NDArray[np.int64]) -> None:
    """Row by row, so that a value's last bit cannot depend on where its row lies in the block."""
    for row in range(len(indptr) - 1):
        _log1p(data[indptr[row] : indptr[row + 1]])
