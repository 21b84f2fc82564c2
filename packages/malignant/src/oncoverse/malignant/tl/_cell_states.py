from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from oncoverse import core
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Scale, rna_of
from oncoverse.core.slots import check_key, earlier_params, write_columns

if TYPE_CHECKING:
    from anndata import AnnData

COLLECTIONS = ("cancersea", "gavish")


def cell_states(
    adata: AnnData,
    collection: Literal["cancersea", "gavish"] = "cancersea",
    *,
    method: Literal["module", "aucell", "ucell", "singscore", "ssgsea", "mean"] = "module",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Score the published states of cancer cells, and name each cell's top state.

    The top state is relative to the other cells given. To compare malignant cells with each other, give
    those alone. The gene sets are downloaded on first use. See :doc:`/cell_states`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    collection
        `"cancersea"`, 14 functional states (Yuan et al. 2019), or `"gavish"`, 41 meta-programs (Gavish et
        al. 2023).
    method, layer, use_raw, scale, n_jobs
        As in :func:`oncoverse.core.tl.score_signatures`.
    key_added
        The name of the results, in place of the collection's.

    Returns
    -------
    Nothing. Writes, for `"cancersea"`:

    `obsm["cancersea"]`
        A DataFrame of cells by states. A `/` in a name becomes `_`.
    `obs["cancersea_top"]`
        The state whose score is furthest above its mean over all cells. Missing if none is above.
    `uns["cancersea"]`
        `params`, `input` and `coverage`, which lists the states that too few measured genes left unscored.
    """
    adata = rna_of(adata)
    if collection not in COLLECTIONS:
        raise InputError(
            f"collection={collection!r} is not one of {COLLECTIONS}. For others use core.tl.score_signatures."
        )
    key = collection if key_added is None else key_added
    check_key(key)
    is_rerun = "collection" in earlier_params(adata, key)
    reading: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "scale": scale, "n_jobs": n_jobs}
    core.tl.score_signatures(
        adata, core.datasets.gene_sets(collection), method=method, key_added=key, **reading
    )
    scores = adata.obsm[key]
    excess = (scores - scores.mean()).fillna(0).to_numpy()
    top = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1), -1)
    states = pd.Categorical.from_codes(top, scores.columns.astype(object))
    write_columns(adata, key, {f"{key}_top": states}, is_rerun=is_rerun)
    adata.uns[key]["params"]["collection"] = collection
