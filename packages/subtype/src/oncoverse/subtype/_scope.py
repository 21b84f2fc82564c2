"""Which lineages a trained reference is for, so that one of T cells does not label fibroblasts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Expression

from ._names import LINEAGES, UNKNOWN_LINEAGE
from ._references.base import Annotation, Query
from ._references.loading import builtin

# A cell is offered to a reference if that reference's lineages have this probability.
MIN_PROBABILITY = 0.1
# A label has a lineage if that is its cells' mean probability, or if enough of them surely have it.
MEAN_PROBABILITY, SURE, SURE_SHARE, SURE_CELLS = 0.25, 0.9, 0.03, 3


def builtin_lineages(expression: Expression, n_jobs: int | None) -> Annotation | None:
    """Annotate with the built-in reference, unless the data lack its genes."""
    try:
        return builtin().predict(Query(expression, n_jobs=n_jobs))
    except CoverageError:
        return None


def lineages_among(guide: Annotation, cells_of_labels: Sequence[NDArray[np.intp]]) -> tuple[str, ...]:
    """Name the lineages that any label has. None, if a label is of a type that the guide does not know."""
    assert guide.lineage is not None
    assert guide.lineage_shares is not None
    is_present = np.zeros(len(LINEAGES), dtype=bool)
    for cells in cells_of_labels:
        if np.mean(guide.lineage[cells] == UNKNOWN_LINEAGE) > 0.5:
            return ()
        shares = guide.lineage_shares[cells]
        is_present |= shares.mean(axis=0) >= MEAN_PROBABILITY
        is_present |= np.sum(shares >= SURE, axis=0) >= max(SURE_CELLS, SURE_SHARE * len(cells))
    return tuple(name for name, present in zip(LINEAGES, is_present, strict=True) if present)


def is_outside(
    lineages: Sequence[str], lineage: NDArray[np.int8], guide: Annotation | None
) -> NDArray[np.bool_]:
    """Mark the cells that are of none of these lineages. A prediction gets the benefit of the doubt."""
    codes = [LINEAGES.index(name) for name in lineages]
    if guide is None or guide.lineage_shares is None:
        return ~np.isin(lineage, codes)
    return guide.lineage_shares[:, codes].sum(axis=1) < MIN_PROBABILITY
