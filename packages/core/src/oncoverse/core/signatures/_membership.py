"""Which sets each gene belongs to."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._kernels import PADDING


class Membership:
    """Gene sets turned inside out, so that a cell costs its detected genes and not the size of the sets."""

    def __init__(self, sets: Sequence[NDArray[np.integer]], n_genes: int) -> None:
        self.sizes = np.array([len(genes) for genes in sets], dtype=np.int64)
        self.n_genes = n_genes
        pairs = (np.concatenate(sets), np.repeat(np.arange(len(sets)), self.sizes))
        matrix = sparse.csr_array((np.ones(self.sizes.sum()), pairs), shape=(n_genes, len(sets)))
        self.starts = matrix.indptr.astype(np.uint32)
        self.sets = np.pad(matrix.indices, (0, PADDING)).astype(np.uint32)
