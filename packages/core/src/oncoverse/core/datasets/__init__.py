"""Example data and published gene sets."""

from ._gene_sets import gene_sets
from ._ovarian_tumour import ovarian_tumour

__all__ = ["gene_sets", "ovarian_tumour"]
