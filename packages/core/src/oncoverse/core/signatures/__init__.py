"""Signature scores on blocks of sparse rows. Nothing here knows of AnnData."""

from ._means import MEAN_METHODS, TARGET_SUM, bins_of, log_sums, module_scores
from ._membership import Membership
from ._ranks import RANK_METHODS, rank_scores

__all__ = [
    "MEAN_METHODS",
    "RANK_METHODS",
    "TARGET_SUM",
    "Membership",
    "bins_of",
    "log_sums",
    "module_scores",
    "rank_scores",
]
