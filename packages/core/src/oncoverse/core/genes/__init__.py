"""Find genes in a data set, whatever it calls them."""

from ._index import GeneIndex, is_mostly_genes

__all__ = ["GeneIndex", "is_mostly_genes"]
