"""The three calls, and the rule that turns a probability into one."""

import numpy as np
from numpy.typing import NDArray

CALLS = ("malignant", "normal", "uncertain")
MALIGNANT, NORMAL, UNCERTAIN = range(3)
# From Okabe and Ito's palette for colour-blind readers.
COLOURS = ("#D55E00", "#0072B2", "#999999")
UNCERTAIN_BAND = (0.4, 0.6)


def min_detected_genes(n_measured: int) -> int:
    """For a whole transcriptome this is just under the usual quality cut of 200 genes."""
    return max(10, round(0.015 * n_measured))


def call_codes(scores: NDArray[np.floating], enough: NDArray[np.bool_]) -> NDArray[np.int8]:
    """Call the cells that have `enough` genes, where their score is clear."""
    codes = np.full(len(scores), UNCERTAIN, dtype=np.int8)
    codes[enough & (scores <= UNCERTAIN_BAND[0])] = NORMAL
    codes[enough & (scores >= UNCERTAIN_BAND[1])] = MALIGNANT
    return codes


def probabilities(log_odds: NDArray[np.floating]) -> NDArray[np.float32]:
    return ((1 + np.tanh(log_odds.astype(np.float64) / 2)) / 2).astype(np.float32)
