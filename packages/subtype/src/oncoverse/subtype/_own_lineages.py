"""Read a user's own column of lineages, spelled as people spell them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.slots import MISSING, obs_groups

from ._names import LINEAGES, UNKNOWN
from ._vocabulary import vocabulary

if TYPE_CHECKING:
    from anndata import AnnData

_SYNONYMS = {
    "T/NK": ("NK/T", "T and NK", "T lymphocyte", "natural killer", "CD4 T", "CD8 T", "ILC"),
    "B/plasma": ("B and plasma", "B lymphocyte", "plasmablast"),
    "myeloid": ("DC", "granulocyte", "mono/macro"),
    "endothelial": ("EC", "endothelium", "endo"),
    "fibroblast": ("CAF", "myofibroblast", "PVL", "perivascular", "fibro"),
    "epithelial": ("epithelium", "malignant", "cancer", "tumour", "tumor", "melanoma",
                   "cancer epithelial", "normal epithelial"),
    UNKNOWN: ("other", "unassigned", "NA", "nan", "", MISSING),
}  # fmt: skip


def _spelling(name: str) -> str:
    return re.sub(r"cells?|s$", "", re.sub(r"[\W_]", "", name.lower()))


def read_lineages(adata: AnnData, key: str) -> NDArray[np.int8]:
    """Give each cell's code among `LINEAGES`, or `UNKNOWN_LINEAGE`."""
    groups = obs_groups(adata, key, "lineage_key")
    lineages = (*LINEAGES, UNKNOWN)
    pairs = [(name, lineage) for lineage in lineages for name in (lineage, *_SYNONYMS[lineage])]
    pairs += zip(vocabulary().index, vocabulary().lineage, strict=True)
    code_of = {_spelling(name): lineages.index(lineage) for name, lineage in pairs}
    if strange := [name for name in groups.categories if _spelling(name) not in code_of]:
        raise InputError(
            f"obs[{key!r}] holds {strange[:10]}, which are not known as lineages. Map them to "
            f"{list(lineages)}, for example with obs[{key!r}].map(...)."
        )
    return np.array([code_of[_spelling(name)] for name in groups.categories], dtype=np.int8)[groups.codes]
