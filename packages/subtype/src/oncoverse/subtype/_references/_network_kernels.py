"""Row-wise loops of the built-in network."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]


@kernel
def activate_first_layer(
    data: Floats, indptr: NDArray[np.int64], unit_scale: Floats, offsets: Floats, sums: Floats
) -> None:
    """Turn each row's products into activations, in place.

    `offsets` has three rows: a bias, and the weights of the log of a cell's genes and of its vector's length.
    """
    for row in range(len(sums)):
        values, units = data[indptr[row] : indptr[row + 1]], sums[row]
        squares = np.float32(1e-12)
        for k in range(len(values)):
            squares += values[k] * values[k]
        length = np.sqrt(squares)
        log_genes, log_length = np.float32(np.log1p(len(values))), np.float32(np.log1p(length))
        for unit in range(len(units)):
            offset = offsets[0, unit] + log_genes * offsets[1, unit] + log_length * offsets[2, unit]
            units[unit] = max(units[unit] * unit_scale[unit] / length + offset, np.float32(0))


@kernel
def choose_child(
    logits: Floats, children: NDArray[np.intp], node: NDArray[np.intp], best: NDArray[np.intp], share: Floats
) -> None:
    """Find the likeliest child of each row's node, or -1, and its softmax among its siblings.

    A row of `children` ends in -1.
    """
    for row in range(len(logits)):
        own, scores = children[node[row]], logits[row]
        n_children, top = 0, own[0]
        while own[n_children] >= 0:
            if scores[own[n_children]] > scores[top]:
                top = own[n_children]
            n_children += 1
        total = np.float32(0)
        for k in range(n_children):
            total += np.exp(scores[own[k]] - scores[top])
        best[row], share[row] = top, 1 / total if n_children else 0
