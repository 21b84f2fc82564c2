"""The harmonised subtypes, which form one tree a lineage, and each source's labels in their terms."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._names import LINEAGES


def read_table(name: str) -> pd.DataFrame:
    with (files("oncoverse.subtype") / f"data/{name}.tsv").open("rb") as file:
        return pd.read_csv(file, sep="\t", comment="#", dtype=object, keep_default_na=False)


@cache
def vocabulary() -> pd.DataFrame:
    """Give a row a subtype, each after its parent. Callers share the table, so they must not change it."""
    return read_table("vocabulary").set_index("subtype")


@cache
def label_table() -> pd.DataFrame:
    return read_table("labels")


@cache
def harmonised(source: str) -> dict[str, str]:
    """Map the labels of a source, such as an atlas's template, to subtypes. Unused labels are left out."""
    table = label_table()
    rows = table[(table.source == source) & (table.subtype != "")]
    return dict(zip(rows.label, rows.subtype, strict=True))


class Tree:
    """Subtypes by position, each after its parent. Those without a parent stand for `LINEAGES`, in order.

    Attributes
    ----------
    within
        `within[i, j]` tells whether subtype i is j or a descendant of it.
    """

    def __init__(self, names: Iterable[str], parents: NDArray[np.integer]) -> None:
        self.names = pd.Index(list(names), dtype=object)
        self.parents = parents
        self.roots = np.flatnonzero(parents < 0)
        self.within = np.eye(len(parents), dtype=bool)
        for node in np.flatnonzero(parents >= 0):
            self.within[node] |= self.within[parents[node]]
        self.lineage = self.within[:, self.roots].argmax(axis=1).astype(np.int8)
        self.depth = self.within.sum(axis=1) - 1

    def under(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Mark the named subtypes and lineages, with their descendants. Other names are passed over."""
        names = list(names)
        named = self.names.isin(names)
        named[self.roots] |= np.isin(LINEAGES, names)
        return self.within[:, named].any(axis=1)


@cache
def tree() -> Tree:
    table = vocabulary()
    return Tree(table.index, table.index.get_indexer(pd.Index(table.parent)))


def excluded(exclude: Iterable[str]) -> set[str]:
    """Give the subtypes that these names rule out."""
    return set(tree().names[tree().under(exclude)])
