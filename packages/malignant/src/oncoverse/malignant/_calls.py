"""The three calls, and the rule that turns a probability into one."""

import numpy as np
from numpy.typing import NDArray

CALLS = ("malignant", "normal", "uncertain")
MALIGNANT, NORMAL, UNCERTAIN = range(3)
# From Okabe and Ito's palette for colour-blind readers.
COLOURS = ("#D55E00", "#0072B2", "#999999")
UNCERTAIN_BAND = (0.4, 0.6)
MIN_DETECTED_GENES = 10


def call_codes(scores: NDArray[np.floating], n_detected: NDArray[np.integer]) -> NDArray[np.int8]:
    codes = np.full(len(scores), UNCERTAIN, dtype=np.int8)
    enough = n_detected >= MIN_DETECTED_GENES
    codes[enough & (scores <= UNCERTAIN_BAND[0])] = NORMAL
    codes[enough & (scores >= UNCERTAIN_BAND[1])] = MALIGNANT
    return codes
