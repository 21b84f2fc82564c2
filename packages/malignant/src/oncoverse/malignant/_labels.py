"""Read which cells a user has labelled malignant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.slots import MISSING, obs_groups

if TYPE_CHECKING:
    from anndata import AnnData

Named = str | Sequence[str] | None
UNLABELLED = -1
_CANCER_WORDS = {"malignant", "tumor", "tumour", "cancer"}
_MALIGNANT = _CANCER_WORDS | {"true", "1", "yes", "aneuploid"}
_NORMAL = {"false", "0", "no", "normal", "nonmalignant", "nontumor", "nontumour", "benign", "diploid"}
_BLANK = {"", MISSING, "na", "n/a", "nan", "none"}
_BLANK |= {"unknown", "uncertain", "unresolved", "unassigned", "undetermined", "not.defined"}


def _plain(label: object) -> str:
    """Drop case, separators between words and a number's `.0`. Signs and digits tell labels apart."""
    return re.sub(r"(?<=[a-z])[ _-]+(?=[a-z])|(?<=\d)\.0$", "", str(label).strip().lower())


def read_labels(adata: AnnData, label_key: str, malignant_labels: Named = None) -> NDArray[np.int8]:
    """Give 1 for a malignant cell, 0 for a normal one and `UNLABELLED` where the label is blank or unknown.

    With `malignant_labels`, every other label is normal, as in a column of cell types. A data set need not
    hold them: it may have no tumour.
    """
    if label_key is None:
        raise InputError("label_key must name the column of obs that holds the labels.")
    groups = obs_groups(adata, label_key, "label_key")
    names = {label: _plain(label) for label in groups.categories}
    malignant = _MALIGNANT if malignant_labels is None else set(map(_plain, listed(malignant_labels)))
    others = {label: name for label, name in names.items() if name not in malignant | _BLANK}
    if malignant_labels is None and (strange := [label for label in others if others[label] not in _NORMAL]):
        raise InputError(
            f"obs[{label_key!r}] holds {strange[:10]}, which do not say malignant or normal. "
            "Name the malignant ones: malignant_labels=[...]. Every other label is then normal."
        )
    if missed := [label for label in others if re.sub("cells?$", "", others[label]) in _CANCER_WORDS]:
        raise InputError(
            f"obs[{label_key!r}] holds {missed}, which would count as normal. Add them to malignant_labels, "
            "or rename them."
        )
    codes = [1 if name in malignant else UNLABELLED if name in _BLANK else 0 for name in names.values()]
    return np.array(codes, dtype=np.int8)[groups.codes]


def check_named(datasets: Iterable[AnnData], label_key: str, malignant_labels: Named) -> None:
    """Refuse a label that no data set holds: if it is misspelt, its tumour cells count as normal."""
    if malignant_labels is None:
        return
    held = sorted({name for one in datasets for name in obs_groups(one, label_key, "label_key").categories})
    if absent := [label for label in listed(malignant_labels) if _plain(label) not in map(_plain, held)]:
        raise InputError(
            f"malignant_labels names {absent}, but obs[{label_key!r}] holds {held[:30]}. Correct or remove "
            "them. If there is no tumour, give a column that is False for every cell."
        )
