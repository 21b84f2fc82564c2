"""Tools that write their results to an AnnData."""

from ._cell_cycle import cell_cycle
from ._cell_states import cell_states
from ._classify import classify
from ._disagreements import disagreements
from ._evaluate import evaluate
from ._infer_cnv import infer_cnv
from ._progression import progression
from ._stemness import stemness
from ._subclones import subclones
from ._train import train

__all__ = [
    "cell_cycle",
    "cell_states",
    "classify",
    "disagreements",
    "evaluate",
    "infer_cnv",
    "progression",
    "stemness",
    "subclones",
    "train",
]
