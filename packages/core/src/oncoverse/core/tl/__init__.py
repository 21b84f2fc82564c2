"""Tools that write their results to an AnnData."""

from ._differential_expression import differential_expression
from ._score_signatures import score_signatures

__all__ = ["differential_expression", "score_signatures"]
