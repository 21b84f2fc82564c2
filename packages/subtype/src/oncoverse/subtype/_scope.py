"""Which lineages a trained reference is for, so that one of T cells does not label fibroblasts."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Expression

from ._names import UNKNOWN_LINEAGE
from ._references.base import Annotation, Query
from ._references.loading import builtin

# Only a lineage that is this sure keeps a cell from a reference.
SURE = 0.9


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
