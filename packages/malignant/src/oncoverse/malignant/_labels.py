"""Read which cells a user has labelled malignant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.slots import obs_groups

if TYPE_CHECKING:
    from anndata import AnnData

UNLABELLED = -1
_MALIGNANT = {"true", "1", "1.0", "yes", "malignant", "tumor", "tumour", "cancer", "aneuploid"}
_NORMAL = {"false", "0", "0.0", "no", "normal", "nonmalignant", "nontumor", "nontumour", "benign", "diploid"}
_BLANK = {"", "(missing)", "na", "n/a", "nan", "none"}
_BLANK |= {"unknown", "uncertain", "unresolved", "unassigned", "undetermined", "not.defined"}


def _plain(label: object) -> str:
    return "".join(letter for letter in str(label).lower() if letter not in " _-\t")


def read_labels(
    adata: AnnData, label_key: str, malignant_labels: str | Sequence[str] | None = None
) -> NDArray[np.int8]:
    """Give 1 for a malignant cell, 0 for a normal one and `UNLABELLED` where the label is blank or unknown.

    With `malignant_labels`, every other label is normal, as in a column of cell types. A data set need not
    hold them: it may have no tumour.
    """
    if label_key is None:
        raise InputError("label_key must name the column of obs that holds the labels.")
    groups = obs_groups(adata, label_key, "label_key")
    names = [_plain(name) for name in groups.categories]
    if malignant_labels is None:
        malignant = _MALIGNANT
        # A minus sign is no spelling: -1 must not read as 1.
        strange = [
            label
            for label, name in zip(groups.categories, names, strict=True)
            if name not in _MALIGNANT | _NORMAL | _BLANK or (name and label.strip().startswith("-"))
        ]
        if strange:
            raise InputError(
                f"obs[{label_key!r}] holds {strange[:10]}, which do not say malignant or normal. "
                "Name the malignant ones: malignant_labels=[...]. Every other label is then normal."
            )
    else:
        malignant = set(map(_plain, np.atleast_1d(np.asarray(malignant_labels, dtype=object))))
    codes = [1 if name in malignant else UNLABELLED if name in _BLANK else 0 for name in names]
    return np.array(codes, dtype=np.int8)[groups.codes]
