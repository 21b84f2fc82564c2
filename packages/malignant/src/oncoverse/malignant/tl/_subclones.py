from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.slots import check_new_key, given, members, obs_groups, write_columns

from .._cnv.clones import arm_events, find_clones
from .._labels import check_named, read_labels

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")


def subclones(
    adata: AnnData,
    *,
    label_key: str | None = None,
    malignant_labels: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    cnv_key: str = "cnv",
    key_added: str = "subclone",
) -> None:
    """Find clones among the malignant cells of each sample, from their arm-level copy number.

    Cells form two clones only if a clear gap divides them, so a sample without one is a single clone.
    See :doc:`/copy_number` for how large a clone and its changes must be.

    Parameters
    ----------
    adata
        The object that :func:`infer_cnv` annotated.
    label_key
        A column of `obs` that says which cells are malignant, such as `"malignancy"`. By default they are
        the cells that `infer_cnv` called aneuploid.
    malignant_labels
        The values of that column that mean malignant, if they do not say so themselves.
    sample_key
        A column of `obs`. By default the `sample_key` given to `infer_cnv`, if any.
    cnv_key
        The `key_added` given to `infer_cnv`.
    key_added
        The name of the results, in place of `subclone`.

    Returns
    -------
    Nothing. Writes:

    `obs["subclone"]`
        `clone 1` for a sample's largest, after the sample's name if there is a `sample_key`. Missing for
        cells that are not malignant or have no copy number.
    `uns["subclone"]`
        `params`; `clones`, a table of each clone's size and the arms that it has gained and lost; `arms`,
        a long table of each clone's mean `change` and its `event` on every arm. A later `infer_cnv` adds
        `is_outdated`.
    """
    adata = rna_of(adata)
    if f"{cnv_key}_arms" not in adata.obsm or "arms" not in adata.uns.get(cnv_key, {}):
        raise InputError(f"There is no copy number under {cnv_key!r}. Run malignant.tl.infer_cnv first.")
    record = adata.uns[cnv_key]
    label_key = f"{cnv_key}_call" if label_key is None else label_key
    sample_key = record["params"].get("sample_key") if sample_key is None else sample_key
    check_new_key(key_added, cnv_key, label_key, sample_key)
    samples = obs_groups(adata, sample_key, "sample_key")
    changes = np.asarray(adata.obsm[f"{cnv_key}_arms"])
    check_named([adata], label_key, malignant_labels)
    is_used = (read_labels(adata, label_key, malignant_labels) == 1) & np.isfinite(changes[:, 0])
    if not is_used.any():
        raise InputError(
            f"obs[{label_key!r}] marks no cell with copy number as malignant. If it has a tumour, say which "
            "cells it holds: label_key='malignancy', or another column with malignant_labels=[...]."
        )

    arms, arm_sizes = record["arms"].arm.to_numpy(object), record["arms"].n_genes.to_numpy()
    codes, rows, means = np.full(adata.n_obs, -1), [], []  # type: ignore[var-annotated]
    by_sample = members(np.where(is_used, samples.codes, -1), len(samples.categories))
    for sample, cells in zip(samples.categories, by_sample, strict=True):
        if not len(cells):
            continue
        labels = find_clones(changes[cells], arm_sizes)
        n_clones = int(labels.max()) + 1
        logger.info("%s: %s.", sample, "one clone" if n_clones == 1 else f"{n_clones} clones")
        codes[cells] = len(rows) + labels
        for number, own in enumerate(members(labels, n_clones), 1):
            name = f"clone {number}" if sample_key is None else f"{sample}: clone {number}"
            rows.append((sample, name, len(own), len(own) / len(cells)))
            means.append(changes[cells[own]].mean(axis=0, dtype=np.float64))

    clones = pd.DataFrame(rows, columns=["sample", "clone", "n_cells", "share"])
    events = arm_events(np.array(means), arm_sizes)
    by_arm = clones[["sample", "clone"]].merge(pd.DataFrame({"arm": arms}), how="cross")
    for column, event in (("gains", "gain"), ("losses", "loss")):
        clones[column] = [" ".join(arms[row == event]) for row in events]
    write_columns(
        adata,
        key_added,
        {key_added: pd.Categorical.from_codes(codes, pd.Index(clones.clone.tolist(), dtype=object))},
    )
    adata.uns[key_added] = {
        "params": given(label_key=label_key, cnv_key=cnv_key, sample_key=sample_key),
        "clones": clones,
        "arms": by_arm.assign(change=np.ravel(means), event=events.ravel()),
    }
