"""Find genes in a data set, whatever it calls them."""

from ._index import GeneIndex, known_share

__all__ = ["GeneIndex", "known_share"]
