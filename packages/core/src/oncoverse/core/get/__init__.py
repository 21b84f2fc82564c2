"""Look things up in an AnnData without changing it."""

from ._gene_coverage import gene_coverage

__all__ = ["gene_coverage"]
