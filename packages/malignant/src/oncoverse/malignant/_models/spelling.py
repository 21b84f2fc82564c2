"""Find genes as the authors' packages do: a name is one column, spelled that way. Aliases do not count."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.expression import Expression


def unmerged(expression: Expression) -> Expression:
    """View the data with each RNA column as a gene of its own. The view serves `map_blocks` alone."""
    is_rna = expression.genes.gene_of_column >= 0
    view = copy.copy(expression)
    view.genes = copy.copy(expression.genes)
    view.genes.gene_of_column = np.where(is_rna, np.cumsum(is_rna) - 1, -1).astype(np.int32)
    view.genes.n_genes = int(is_rna.sum())
    return view


def locate_as_spelled(expression: Expression, genes: Sequence[str]) -> NDArray[np.int32]:
    """Give each gene's position in `unmerged(expression)`, or -1. Of repeated names the first counts."""
    index = expression.genes
    columns: dict[str, int] = {}
    for names in reversed(index.spellings):
        columns.update(zip(reversed(names), range(len(names) - 1, -1, -1), strict=True))
    positions = np.array([columns.get(gene.upper(), -1) for gene in genes], dtype=np.int32)
    n_spelled = np.sum(positions >= 0) if index.species == "human" else 0
    if 2 * n_spelled >= len(genes) or 2 * n_spelled >= np.sum((found := index.locate(genes)) >= 0):
        return positions
    # Those packages cannot read Ensembl ids or mouse genes, so there is no answer of theirs to match.
    first_column = np.unique(index.gene_of_column[index.gene_of_column >= 0], return_index=True)[1]
    is_first = np.isin(np.arange(len(genes)), np.unique(found, return_index=True)[1])
    return np.where((found >= 0) & is_first, first_column[found], -1).astype(np.int32)
