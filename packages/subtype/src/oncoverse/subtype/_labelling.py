"""Run several references on the same cells, and combine what they say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._names import LINEAGES, UNKNOWN, UNKNOWN_LINEAGE, Reason
from ._references.base import Annotation, Query, Reference
from ._scope import builtin_lineages, is_outside
from ._vocabulary import tree
from ._vote import vote_in_clusters


def label_cells(
    references: Mapping[str, Reference], query: Query, clusters: pd.Categorical[Any] | None
) -> tuple[Annotation, dict[str, Annotation]]:
    """Give the combined annotation, with lineages, and each reference's own, before any vote in clusters."""
    n_cells = query.expression.n_cells
    own: dict[str, Annotation] = {}
    guide = None
    first = next((name for name, reference in references.items() if reference.IS_HARMONISED), None)
    if query.lineage is None:
        if first is None:
            guide = builtin_lineages(query.expression, query.n_jobs)
        else:
            guide = own[first] = references[first].predict(query)
    lineage = query.lineage if guide is None else guide.lineage
    for name, reference in references.items():
        if name not in own:
            own[name] = reference.predict(replace(query, lineage=lineage))
        if reference.lineages and lineage is not None:
            own[name] = _without(
                own[name], is_outside(reference.lineages, lineage, guide), Reason.OTHER_LINEAGE
            )
    if first is not None:
        is_excluded = own[first].reason == Reason.EXCLUDED  # A whole lineage, so no reference may label them.
        for name, reference in references.items():
            if not reference.IS_HARMONISED:
                own[name] = _without(own[name], is_excluded, Reason.EXCLUDED)

    final = {name: own[name] for name in references}
    confidence = None if guide is None else guide.lineage_confidence
    if clusters is not None:
        if query.lineage is not None:  # The user's lineages stand, so each votes apart.
            parts = clusters.codes.astype(np.int64) * (UNKNOWN_LINEAGE + 1) + query.lineage
            clusters = pd.Categorical(np.where(clusters.isna(), np.nan, parts))
        final = {
            name: vote_in_clusters(final[name], clusters, references[name].IS_HARMONISED) for name in final
        }
        if guide is not None:
            lineage, confidence = _voted_lineages(guide, clusters)
    combined = _first_that_applies(list(final.values()))
    combined.lineage = np.full(n_cells, UNKNOWN_LINEAGE, np.int8) if lineage is None else lineage
    combined.lineage_confidence = np.full(n_cells, np.nan, np.float32) if confidence is None else confidence
    return combined, {name: own[name] for name in references}


def _without(annotation: Annotation, outside: NDArray[np.bool_], why: Reason) -> Annotation:
    labels = annotation.labels.copy()
    labels[outside] = UNKNOWN
    confidence = np.where(outside, np.float32(np.nan), annotation.confidence)
    reason = np.where(outside, why, annotation.reason).astype(np.int8)
    return replace(annotation, labels=labels, confidence=confidence, reason=reason)


def _voted_lineages(
    guide: Annotation, clusters: pd.Categorical[Any]
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    assert guide.lineage is not None
    confidence = np.nan if guide.lineage_confidence is None else guide.lineage_confidence
    lineages = Annotation.from_codes(LINEAGES, guide.lineage, np.asarray(confidence), guide.reason)
    voted = vote_in_clusters(lineages, clusters, is_harmonised=False)
    return voted.labels.codes, voted.confidence


def _first_that_applies(annotations: list[Annotation]) -> Annotation:
    """Take each cell from the first reference that is for its lineage."""
    names = pd.Index(
        [name for annotation in annotations for name in annotation.labels.categories], dtype=object
    )
    names = names.unique().drop(UNKNOWN)
    n_cells = len(annotations[0].reason)
    codes, confidence = np.zeros(n_cells, np.intp), np.zeros(n_cells, np.float32)
    reason = np.full(n_cells, Reason.OTHER_LINEAGE, np.int8)
    for annotation in annotations:
        cells = reason == Reason.OTHER_LINEAGE
        codes[cells] = names.get_indexer(annotation.labels.categories)[annotation.labels.codes[cells]]
        confidence[cells], reason[cells] = annotation.confidence[cells], annotation.reason[cells]
    return Annotation.from_codes(list(names), codes, confidence, reason)


def known_names(references: Mapping[str, Reference]) -> set[str]:
    """Give every name that `exclude` may hold."""
    names = {label for reference in references.values() for label in reference.labels}
    for reference in references.values():
        if reference.IS_HARMONISED:
            names |= {*LINEAGES, *tree().names}
        if "atlases" in reference.tables:
            names |= set(reference.tables["atlases"].label)
    return names
