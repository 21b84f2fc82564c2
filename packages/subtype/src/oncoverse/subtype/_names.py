"""The lineages, and the reasons for which a cell can be left without a label."""

from enum import IntEnum

UNKNOWN = "unknown"
UNRESOLVED = " (unresolved)"  # Follows a subtype that is counted without the finer ones under it.
LINEAGES = ("T/NK", "B/plasma", "myeloid", "endothelial", "fibroblast", "epithelial")
UNKNOWN_LINEAGE = len(LINEAGES)  # The code that follows those of the lineages.
# Okabe and Ito's colours, then grey for unknown.
LINEAGE_COLOURS = ("#0072B2", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#BBBBBB")


class Reason(IntEnum):
    """Why a cell is unknown. Users read the name, in lower case and with spaces."""

    NONE = -1
    TOO_FEW_GENES = 0
    UNLIKE_THE_REFERENCE = 1
    BETWEEN_LINEAGES = 2
    OTHER_LINEAGE = 3
    NO_MARKER_EXPRESSED = 4
    NO_MAJORITY = 5
    EXCLUDED = 6


REASONS = tuple(reason.name.lower().replace("_", " ") for reason in Reason if reason >= 0)
