"""AUCell, UCell, singscore and ssGSEA.

Each is a formula in sums, over a set's genes, of functions of their ranks. One sort of a cell's detected
genes therefore serves all four, and its undetected genes are one tie at the bottom.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..expression import Block
from ._kernels import sum_rank_terms
from ._membership import Membership

Floats = NDArray[np.float64]
SSGSEA_EXPONENT = 0.25


@dataclass(frozen=True)
class _Method:
    terms: Sequence[Callable[[Floats], Floats]]  # Functions of the rank, 1 being the highest expression.
    score: Callable[..., Floats]  # From the sums of the terms, cells by sets.
    averages_over_ties: bool = False  # Otherwise a tie is given its midrank.
    undetected_rank: float | None = None


def _aucell(sizes: NDArray[np.int64], n_genes: int, max_rank: int) -> _Method:
    ahead = np.minimum(sizes, max_rank - 1)
    best = ahead * max_rank - ahead * (ahead + 1) / 2
    return _Method([lambda rank: np.maximum(max_rank - rank, 0)], lambda area: area / best, True)


def _ucell(sizes: NDArray[np.int64], n_genes: int, max_rank: int) -> _Method:
    best = sizes * max_rank - sizes * (sizes + 1) / 2
    terms = [lambda rank: np.maximum(max_rank - rank, 0)]
    return _Method(terms, lambda area: area / best, undetected_rank=max_rank)


def _singscore(sizes: NDArray[np.int64], n_genes: int, max_rank: int) -> _Method:
    others = np.where(sizes < n_genes, n_genes - sizes, np.nan)
    return _Method([lambda rank: (n_genes + 1) / 2 - rank], lambda lead: lead / (sizes * others))


def _ssgsea(sizes: NDArray[np.int64], n_genes: int, max_rank: int) -> _Method:
    # The walk's area: a gene r places from the bottom has been passed at r of its steps.
    others = np.where(sizes < n_genes, n_genes - sizes, np.nan)
    powers = (SSGSEA_EXPONENT, 1 + SSGSEA_EXPONENT, 1)
    return _Method(
        [lambda rank, power=power: (n_genes + 1 - rank) ** power for power in powers],
        lambda weight, weighted, plain: weighted / weight - (n_genes * (n_genes + 1) / 2 - plain) / others,
    )


RANK_METHODS = {"aucell": _aucell, "ucell": _ucell, "singscore": _singscore, "ssgsea": _ssgsea}


def rank_scores(membership: Membership, max_ranks: dict[str, int]) -> Callable[[Block], dict[str, Floats]]:
    """Prepare the scoring of blocks by each method in `max_ranks`, with the rank at which it stops."""
    n_genes, sizes = membership.n_genes, membership.sizes
    methods = {name: RANK_METHODS[name](sizes, n_genes, last) for name, last in max_ranks.items()}
    terms = [(method, term) for method in methods.values() for term in method.terms]
    at_midrank, running = np.zeros((len(terms), 2 * n_genes + 1)), np.zeros((len(terms), n_genes + 1))
    for i, (method, term) in enumerate(terms):
        if method.averages_over_ties:
            running[i, 1:] = np.cumsum(term(np.arange(1.0, n_genes + 1)))
        else:
            at_midrank[i] = term((np.arange(2.0 * n_genes + 1) + 1) / 2)

    def score(block: Block) -> dict[str, Floats]:
        detected = np.diff(block.indptr)
        mean = (running[:, -1:] - running[:, detected]) / np.maximum(n_genes - detected, 1)
        undetected = np.ascontiguousarray(at_midrank[:, detected + n_genes] + mean, dtype=np.float64)
        for i, (method, term) in enumerate(terms):
            if method.undetected_rank is not None:
                undetected[i] = term(np.array([method.undetected_rank], dtype=float))
        sums = undetected[:, :, None] * sizes
        sum_rank_terms(
            *block.arrays, membership.starts, membership.sets, at_midrank, running, undetected, sums
        )
        remaining = iter(sums)
        return {
            name: method.score(*(next(remaining) for _ in method.terms)) for name, method in methods.items()
        }

    return score
