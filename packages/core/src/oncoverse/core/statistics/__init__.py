"""Tests that several packages need, on arrays and on `Expression`."""

from ._gene_test import GeneTest, wilcoxon_genes
from ._table import gene_names, gene_table
from ._wilcoxon import RankTest, benjamini_hochberg, wilcoxon

__all__ = [
    "GeneTest",
    "RankTest",
    "benjamini_hochberg",
    "gene_names",
    "gene_table",
    "wilcoxon",
    "wilcoxon_genes",
]
