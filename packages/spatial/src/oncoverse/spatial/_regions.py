"""The three calls of a region, and distances to the tumour."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.slots import as_groups
from oncoverse.malignant.internals import CALLS, COLOURS

from ._layout import tree_of
from ._slides import Slides

REGIONS, REGION_COLOURS = CALLS, COLOURS


def on_tissue(slides: Slides, labels: pd.Categorical) -> pd.Categorical:
    """Read the labels of spots off the tissue as missing."""
    if slides.in_tissue.all():
        return labels
    return as_groups(pd.Series(labels).where(slides.in_tissue))


def distance_to(slides: Slides, is_target: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Give each spot's distance to the nearest target of its slide, in `slides.unit`, or NaN if none is."""
    distances = np.where(is_target, 0.0, np.nan)
    for slide in slides:
        own = is_target[slide.rows]
        if own.any():
            nearest = tree_of(slide.xy[own]).query(slide.xy[~own])[0]
            distances[slide.rows[~own]] = nearest * slides.scale(slide)
    return distances
