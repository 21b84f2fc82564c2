"""Tools that label cells, train references and compare labels."""

from ._annotate import annotate
from ._composition import composition
from ._marker_expression import marker_expression
from ._similarity import similarity
from ._tissue_preference import tissue_preference
from ._train import train

__all__ = ["annotate", "composition", "marker_expression", "similarity", "tissue_preference", "train"]
