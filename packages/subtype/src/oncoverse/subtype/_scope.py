"""Which lineages a trained reference is for, so that one of T cells does not label fibroblasts."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Expression

from ._names import LINEAGES, UNKNOWN_LINEAGE
from ._references.base import Annotation, Query
from ._references.loading import builtin

# Only a lineage that is this sure keeps a cell from a reference.
SURE = 0.9
# A lineage is present if it has this share of the cells, or this many of them.
MIN_SHARE, ENOUGH_CELLS = 0.003, 20


def builtin_lineages(expression: Expression, n_jobs: int | None) -> Annotation | None:
    """Annotate with the built-in reference, unless the data lack its genes."""
    try:
        return builtin().predict(Query(expression, n_jobs=n_jobs))
    except CoverageError:
        return None


def sure_lineages(annotation: Annotation) -> NDArray[np.int8]:
    assert annotation.lineage is not None
    if annotation.lineage_confidence is None:
        return annotation.lineage
    return np.where(annotation.lineage_confidence >= SURE, annotation.lineage, UNKNOWN_LINEAGE).astype(
        np.int8
    )


def lineages_present(expression: Expression, cells: NDArray[np.bool_], n_jobs: int | None) -> tuple[str, ...]:
    """Name the lineages among these cells. None are named if the built-in reference cannot tell."""
    annotation = builtin_lineages(expression, n_jobs)
    if annotation is None:
        return ()
    counts = np.bincount(sure_lineages(annotation)[cells], minlength=UNKNOWN_LINEAGE + 1)
    least = min(MIN_SHARE * cells.sum(), ENOUGH_CELLS)
    return tuple(name for name, count in zip(LINEAGES, counts, strict=False) if count >= least)
