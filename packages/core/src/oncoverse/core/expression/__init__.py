"""The one way in for expression: any AnnData, as row blocks on a linear scale."""

from ._expression import Expression, Workspace, rna_of
from ._rows import Block, targets
from ._scale import Scale
from ._stored import StoredArray

__all__ = ["Block", "Expression", "Scale", "StoredArray", "Workspace", "rna_of", "targets"]
