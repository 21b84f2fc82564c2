"""Votes that go down the tree of subtypes: among atlases for one cell, and among the cells of a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count

from ._names import UNKNOWN, UNKNOWN_LINEAGE, Reason
from ._references.base import Annotation
from ._vocabulary import Tree, harmonised, tree

# A subtype needs this share of all the votes, so that a few fine labels cannot decide for many coarse ones.
QUORUM = 1 / 3


def descend(votes: NDArray, start: NDArray[np.integer], subtypes: Tree) -> tuple[NDArray, NDArray]:
    """From each row's start, step to the child that most of the votes below back, for as long as one does.

    `votes` counts the labels of each row. A coarser label abstains. Returns the subtype reached, and the
    share that agrees with it among the votes that do not abstain.
    """
    support = votes.astype(np.float32) @ subtypes.within.astype(np.float32)
    total = votes.sum(axis=1)
    node, abstaining = start.astype(np.intp), np.zeros(len(votes))
    # Parents come first, so one sweep reaches the leaves.
    for child in np.flatnonzero(subtypes.parents >= 0):
        parent = subtypes.parents[child]
        rows = np.flatnonzero(node == parent)
        backing, coarser = support[rows, child], votes[rows, parent]
        wins = (2 * backing > support[rows, parent] - coarser) & (backing >= QUORUM * total[rows] - 1e-6)
        node[rows[wins]] = child
        abstaining[rows[wins]] += coarser[wins]
    return node, support[np.arange(len(node)), node] / np.maximum(total - abstaining, 1)


def consensus(columns: Mapping[str, pd.Categorical], lineage: NDArray[np.int8]) -> Annotation:
    """Combine atlases' labels, each in its own names, into one subtype within each cell's lineage."""
    subtypes = tree()
    ballots = np.full((len(lineage), len(columns)), -1, dtype=np.int16)
    for position, (atlas, labels) in enumerate(columns.items()):
        names = [*map(harmonised(atlas).get, labels.categories), None]
        ballots[:, position] = subtypes.names.get_indexer(pd.Index(names, dtype=object))[labels.codes]
    # Cells share few patterns of votes, so each is counted once.
    pattern = lineage.astype(np.int64)
    for ballot in ballots.T:
        if pattern.max(initial=0) > 2**54:
            pattern = pd.factorize(pattern)[0]
        pattern = pattern * (len(subtypes.names) + 1) + ballot + 1
    pattern, distinct = pd.factorize(pattern)
    example = np.empty(len(distinct), dtype=np.intp)
    example[pattern] = np.arange(len(pattern))
    votes = np.zeros((len(example), len(subtypes.names) + 1), dtype=np.int16)  # The last column takes -1.
    for ballot in ballots[example].T:
        votes[np.arange(len(example)), ballot] += 1
    node, share = descend(votes[:, :-1], subtypes.roots[lineage[example] % UNKNOWN_LINEAGE], subtypes)
    share = np.where(votes[:, :-1].any(axis=1), share, np.nan)
    reason = np.where(lineage == UNKNOWN_LINEAGE, Reason.OTHER_LINEAGE, Reason.NONE).astype(np.int8)
    return Annotation.from_codes(list(subtypes.names), node[pattern], share[pattern], reason)


def vote_in_clusters(
    annotation: Annotation, clusters: pd.Categorical[Any], is_harmonised: bool
) -> Annotation:
    """Give each cell the label that most of its cluster has, with the share that agrees as its confidence.

    A cell that is unknown stays so, with its reason: that depends on the cell alone.
    """
    labels = annotation.labels
    # Cells without a cluster are counted in a last row, whose vote is void.
    cluster = clusters.codes.astype(np.intp) % (len(clusters.categories) + 1)
    votes = cross_count((cluster, labels.codes), (len(clusters.categories) + 1, len(labels.categories)))
    sizes = votes.sum(axis=1)
    names, votes = (
        list(labels.categories[labels.categories != UNKNOWN]),
        votes[:, labels.categories != UNKNOWN],
    )
    if is_harmonised:
        subtypes = tree()
        votes = pd.DataFrame(votes, columns=names).reindex(columns=subtypes.names, fill_value=0).to_numpy()
        names, first_round = list(subtypes.names), votes @ subtypes.within[:, subtypes.roots]
        winner, share = descend(votes, subtypes.roots[first_round.argmax(axis=1)], subtypes)
    else:
        first_round, winner = votes, votes.argmax(axis=1)
        share = votes.max(axis=1) / np.maximum(votes.sum(axis=1), 1)
    # Where no label leads a cluster, its cells keep their own.
    decided = (2 * first_round.max(axis=1) > sizes)[cluster] & clusters.notna()
    own = pd.Index(names, dtype=object).get_indexer(labels.categories)[labels.codes]
    return Annotation.from_codes(
        names,
        np.where(decided, winner[cluster], own),
        np.where(decided, share[cluster], annotation.confidence),
        annotation.reason,
    )
