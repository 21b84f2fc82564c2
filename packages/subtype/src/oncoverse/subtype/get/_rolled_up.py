from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of

from .._vocabulary import tree

if TYPE_CHECKING:
    from anndata import AnnData


def rolled_up(adata: AnnData, subtypes: str | Iterable[str], *, key: str = "tme") -> pd.Series:
    """Give each cell's subtype, with the descendants of some subtypes merged into them.

    Parameters
    ----------
    adata
        An AnnData or MuData that :func:`~oncoverse.subtype.tl.annotate` labelled.
    subtypes
        Names from :func:`~oncoverse.subtype.datasets.vocabulary`. A cell takes the finest that it belongs to,
        so `["CD4 T cell", "Treg"]` keeps Tregs apart. Other cells keep their labels.
    key
        The `key_added` of `annotate`.

    Returns
    -------
    A categorical Series, to store in `obs`.
    """
    obs, column = rna_of(adata).obs, f"{key}_subtype"
    if column not in obs:
        raise InputError(
            f"obs has no {column!r}. Run subtype.tl.annotate first, or give its key_added as key."
        )
    names, every = [subtypes] if isinstance(subtypes, str) else list(subtypes), tree()
    if strange := [name for name in names if name not in every.names]:
        raise InputError(f"{strange} are not built-in subtypes. subtype.datasets.vocabulary() lists them.")
    merged: dict[str, str] = {}
    for node in np.flatnonzero(every.names.isin(names)):  # Parents come first, so the finest wins.
        merged |= dict.fromkeys(every.names[every.within[:, node]], every.names[int(node)])
    labels = pd.Categorical(obs[column])
    codes, categories = pd.factorize(np.array([merged.get(name, name) for name in labels.categories], object))
    rolled = pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], pd.Index(categories))
    return pd.Series(rolled, index=obs.index, name=column)
