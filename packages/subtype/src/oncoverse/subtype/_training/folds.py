"""Deal cells into folds."""

import numpy as np
from numpy.typing import NDArray


def stratified_folds(codes: NDArray[np.integer], n_folds: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Deal each label's cells round the folds."""
    folds = np.empty(len(codes), np.intp)
    folds[np.lexsort((rng.random(len(codes)), codes))] = np.arange(len(codes)) % n_folds
    return folds


def grouped_folds(groups: NDArray[np.integer], n_folds: int) -> NDArray[np.intp]:
    """Keep groups whole, giving each, from the largest down, to the fold with the fewest cells."""
    sizes, loads = np.bincount(groups), np.zeros(n_folds)
    fold_of_group = np.empty(len(sizes), np.intp)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of_group[group] = loads.argmin()
        loads[fold_of_group[group]] += sizes[group]
    return fold_of_group[groups]
