"""Grown trees: scoring with them, and keeping them in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel
from oncoverse.core.errors import InputError, ModelFileError

from .._arrays import Arrays
from .._outcome import Floats
from ._growth import Indices, Integers, Singles

BLOCK = 128  # Rows that go down a tree together.


def as_singles(features: NDArray[Any], n_features: int | None = None) -> Singles:
    """Trees compare in single precision."""
    if np.ndim(features) != 2 or n_features not in (None, np.shape(features)[1]):
        wanted = "features" if n_features is None else f"{n_features} features"
        raise InputError(f"Expected a table of patients by {wanted}; got the shape {np.shape(features)}.")
    with np.errstate(over="ignore"):
        values = np.require(features, np.float32, ["C", "W"])
    if not np.isfinite(values).all():
        columns = np.flatnonzero(~np.isfinite(values).all(axis=0))
        raise InputError(
            f"{len(columns)} of the features hold missing or infinite values, first the one in column "
            f"{columns[0]}. Fill those values in, or drop their patients or features."
        )
    return values


def read_array(arrays: Arrays, name: str, kinds: str, ndim: int) -> NDArray[Any]:
    """Take an array of finite numbers from a user's file."""
    found = np.asarray(arrays.get(name))
    if found.dtype.kind not in kinds or found.ndim != ndim or not np.isfinite(found).all():
        raise ModelFileError(f"The model is damaged: its array {name!r} is missing or malformed.")
    return found


@kernel
def _descend(
    features: Singles, feature: Indices, step: Indices, value: Singles, nodes: Indices, first: int
) -> None:
    """Move the rows from `first` on to their leaves, level by level so that no branch is mispredicted."""
    moved = np.uint32(1)
    while moved:
        moved = np.uint32(0)
        for row in range(min(len(nodes), len(features) - first)):
            node = nodes[row]
            is_high = features[np.uint64(first + row), feature[node]] > value[node]
            nodes[row] = node + step[node] + np.uint32(is_high & (step[node] > 0))
            moved |= step[node]


@kernel
def _add_leaves(
    features: Singles, feature: Indices, step: Indices, value: Singles, roots: Integers, total: Floats
) -> None:
    nodes = np.empty(BLOCK, np.uint32)
    for root in roots:
        for first in range(0, len(features), BLOCK):
            n_rows = min(BLOCK, len(features) - first)
            for row in range(n_rows):
                nodes[row] = root
            _descend(features, feature, step, value, nodes, first)
            for row in range(n_rows):
                total[first + row] += value[nodes[row]]


@dataclass(frozen=True)
class Trees:
    """Nodes, tree after tree. A row moves `step` nodes on, and one more if its `feature` exceeds `value`.

    A leaf has a step of zero, and its `value` is the tree's score.
    """

    feature: Indices
    step: Indices
    value: Singles
    sizes: Integers

    @classmethod
    def room(cls, n_trees: int, most_nodes: int) -> Trees:
        """For a kernel to fill."""
        n = n_trees * most_nodes
        return cls(
            np.empty(n, np.uint32),
            np.empty(n, np.uint32),
            np.empty(n, np.float32),
            np.empty(n_trees, np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        return cls(*map(np.concatenate, zip(*(part.fields for part in parts), strict=True)))

    @property
    def fields(self) -> tuple[NDArray[Any], ...]:
        return self.feature, self.step, self.value, self.sizes

    @property
    def roots(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def first(self, n_trees: int) -> Trees:
        stop = self.sizes[:n_trees].sum()
        return Trees(
            self.feature[:stop].copy(),
            self.step[:stop].copy(),
            self.value[:stop].copy(),
            self.sizes[:n_trees],
        )

    def sums(self, features: Singles, counts: Sequence[int]) -> Floats:
        """Sum the scores of the first so many trees, for each of the rising `counts`: counts by patients."""
        sums, total, roots = np.empty((len(counts), len(features))), np.zeros(len(features)), self.roots
        for place, (start, stop) in enumerate(pairwise([0, *counts])):
            _add_leaves(features, self.feature, self.step, self.value, roots[start:stop], total)
            sums[place] = total
        return sums

    def leaves(self, features: Singles, root: int) -> Indices:
        """Find each patient's leaf in one tree, counted from its root."""
        nodes = np.full(len(features), root, np.uint32)
        _descend(features, self.feature, self.step, self.value, nodes, 0)
        return nodes - np.uint32(root)

    def arrays(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        whole: Arrays = {"feature": self.feature, "step": self.step, "sizes": self.sizes}
        small = {name: array.astype(np.min_scalar_type(array.max())) for name, array in whole.items()}
        return {prefix + name: array for name, array in (small | {"value": self.value}).items()}

    @classmethod
    def restore(cls, arrays: Arrays, n_features: int, prefix: str = "") -> Trees:
        """Kernels check no index, so every path must be shown to end in a leaf of its own tree."""
        feature, step, sizes = (
            read_array(arrays, prefix + name, "iu", 1).astype(np.int64)
            for name in ("feature", "step", "sizes")
        )
        value = read_array(arrays, prefix + "value", "f", 1)
        n = len(value)
        if not (
            0 < n == len(feature) == len(step) == sizes.sum() < 2**32
            and ((sizes > 0) & (sizes <= n)).all()
            and ((feature >= 0) & (feature < n_features) & (step >= 0)).all()
            and ((step == 0) | (step < np.repeat(np.cumsum(sizes), sizes) - np.arange(n) - 1)).all()
            and np.abs(value).max() <= np.finfo(np.float32).max
        ):
            raise ModelFileError("The model is damaged: its trees point to nodes or features that it lacks.")
        return cls(feature.astype(np.uint32), step.astype(np.uint32), value.astype(np.float32), sizes)
