"""Gene sets as users bring them, matched to the genes of a data set."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .errors import InputError, OncoverseWarning
from .genes import GeneIndex
from .io import read_gmt

GeneSets = Mapping[str, Iterable[str]] | str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class MatchedSet:
    """The positions of a set's measured genes, and the names of the others."""

    up: NDArray[np.int32]
    down: NDArray[np.int32]
    missing: list[str]

    @property
    def n_measured(self) -> int:
        return len(self.up) + len(self.down)


def _as_lists(gene_sets: GeneSets) -> dict[str, list[str]]:
    if isinstance(gene_sets, str | os.PathLike):
        return read_gmt(gene_sets)
    if isinstance(gene_sets, pd.DataFrame):
        table = gene_sets.rename(columns=lambda column: str(column).strip().lower())
        if not {"source", "target"} <= set(table.columns):
            raise InputError(
                "A table of gene sets needs the columns 'source' (the set) and 'target' (the gene); "
                f"this one has {list(gene_sets.columns)}. Rename them."
            )
        if "weight" in table and (pd.to_numeric(table["weight"], errors="coerce") < 0).any():
            warnings.warn(
                "Negative weights are ignored, as in decoupler's AUCell: those genes raise the score. "
                "To subtract them, add '-' to the end of their names.",
                OncoverseWarning,
                stacklevel=4,
            )
        gene_sets = dict(list(table.groupby("source", sort=False, observed=True)["target"]))  # type: ignore[arg-type]
    if not isinstance(gene_sets, Mapping):
        raise TypeError(
            f"gene_sets must be a dict, a GMT path or a long table, not {type(gene_sets).__name__}. "
            "For one set, pass {'name': genes}."
        )
    lists = {}
    for name, genes in gene_sets.items():
        if isinstance(genes, str):
            raise InputError(f"The set {name!r} is one string. Give a list of genes.")
        names = (str(gene).strip() for gene in genes if not pd.isna(gene))
        lists[str(name)] = list(dict.fromkeys(filter(None, names)))
    if not lists:
        raise InputError("gene_sets is empty. Give at least one set.")
    return lists


def match_sets(gene_sets: GeneSets, genes: GeneIndex) -> dict[str, MatchedSet]:
    """Find each set's genes. As in UCell, a trailing `-` marks a gene expected to be low."""
    matched = {}
    for name, members in _as_lists(gene_sets).items():
        found = genes.locate([gene.rstrip("+-") for gene in members])
        is_down = np.array([gene.endswith("-") for gene in members], dtype=bool)
        matched[name] = MatchedSet(
            up=np.unique(found[(found >= 0) & ~is_down]),
            down=np.unique(found[(found >= 0) & is_down]),
            missing=[members[i] for i in np.flatnonzero(found < 0)],
        )
    return matched


def coverage_table(matched: Mapping[str, MatchedSet]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "gene_set": list(matched),
            "n_genes": [found.n_measured + len(found.missing) for found in matched.values()],
            "n_measured": [found.n_measured for found in matched.values()],
        }
    )
    table["coverage"] = table.n_measured / table.n_genes.clip(lower=1)
    return table
