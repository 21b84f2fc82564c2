from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import label_rows, open_axes, stored

from .._four_way import GROUP_COLOURS, GROUPS, MAX_QVALUE, TRUE_NORMAL

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def disagreements(
    adata: AnnData,
    show: Literal["activity", "pathways"] = "activity",
    *,
    n_rows: int = 15,
    key: str = "disagreement",
    ax: Axes | None = None,
) -> Axes:
    """Draw how each group of agreeing or disagreeing cells differs from the true normal cells.

    Parameters
    ----------
    adata
        An object that `tl.disagreements` has run on.
    show
        `"activity"` for copy number and signatures, or `"pathways"` for those among the upregulated genes.
    n_rows
        The most rows to draw. Copy number and the strongest differences are kept.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. A group of under ten cells is named in the legend, but not drawn.
    """
    if show not in ("activity", "pathways") or n_rows < 1:
        raise InputError(
            f"show must be 'activity' or 'pathways', and n_rows 1 or more; got {show!r}, {n_rows}."
        )
    record = stored(adata, key, show, "malignant.tl.disagreements")
    values = (_activity if show == "activity" else _pathways)(record[show], n_rows)
    ax = open_axes(ax, 7.5, 1.7 + 0.28 * len(values))
    ax.hlines(range(len(values)), 0, 1, transform=ax.get_yaxis_transform(), color="#EEEEEE", zorder=0)
    for code, group in enumerate(record["groups"][:TRUE_NORMAL].itertuples()):
        label = f"{group.group} ({group.n_cells:,}{'' if group.compared else ', too few'})"
        style: dict[str, Any] = {"color": GROUP_COLOURS[code], "marker": "o^s"[code], "linestyle": ""}
        ax.plot(values[group.group], np.arange(len(values)) + 0.15 * (code - 1), label=label, **style)
    label_rows(ax, values.index)
    if show == "activity":
        normal = record["groups"].n_cells[TRUE_NORMAL]
        ax.set(xlim=(-0.02, 1.02), xlabel=f"AUC against true normal cells ({normal:,})")
    else:
        ax.set(xlabel=f"-log10 q among upregulated genes (line: q = {MAX_QVALUE})")
    ax.axvline(0.5 if show == "activity" else -np.log10(MAX_QVALUE), color="#999999", linewidth=1, zorder=1)
    ax.update_datalim([(0, 0)])
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0.2, handlelength=1)
    return ax


def _by_group(table: pd.DataFrame, rows: str, values: str) -> pd.DataFrame:
    wide = table.astype({rows: str, "group": str}).pivot(index=rows, columns="group", values=values)
    return wide.reindex(columns=GROUPS[:TRUE_NORMAL])


def _activity(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    is_signature = table.kind == "signature"
    copy_number = _by_group(table[~is_signature], "kind", "auc").rename(index=str.capitalize)
    signatures = _by_group(table[is_signature], "feature", "auc")
    strongest = (signatures - 0.5).abs().max(axis=1).nlargest(n_rows - len(copy_number)).index
    signatures = signatures.loc[strongest].sort_values(list(GROUPS[:TRUE_NORMAL]), ascending=False)
    return pd.concat([copy_number, signatures]) if len(copy_number) else signatures


def _pathways(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    qvalues = _by_group(table[table.direction == "up"], "pathway", "qvalue")
    if qvalues.empty:
        raise InputError(
            "No pathway was tested: no group has upregulated genes, or the sets are not expressed."
        )
    strongest = qvalues.min(axis=1).nsmallest(n_rows).index
    return -qvalues.loc[strongest].clip(lower=1e-300).apply(np.log10)
