"""Plots of what `tl` wrote. Each takes `ax` and returns the Axes."""

from ._cell_cycle import cell_cycle
from ._cell_states import cell_states
from ._cnv_heatmap import cnv_heatmap
from ._composition import composition
from ._confusion import confusion
from ._disagreements import disagreements
from ._embedding import embedding
from ._genes import genes
from ._importance import importance
from ._progression import progression
from ._roc import roc
from ._scores import scores
from ._stemness import stemness

__all__ = [
    "cell_cycle",
    "cell_states",
    "cnv_heatmap",
    "composition",
    "confusion",
    "disagreements",
    "embedding",
    "genes",
    "importance",
    "progression",
    "roc",
    "scores",
    "stemness",
]
