"""Read a cell line screen as it was downloaded."""

import logging
from typing import Any

import anndata
import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.reading import as_path
from oncoverse.core.slots import check_key, storable_columns

from .._input.cells import shown, squeezed
from .._input.samples import place_named
from ._read_clinical import tidied
from ._read_expression import from_frame
from ._responses import LINE_COLUMNS, line_names, match, read_responses, table_from, without_entrez
from ._storable import build, storable

logger = logging.getLogger("oncoverse")


def _expression(source: Any) -> anndata.AnnData:
    """Give a new AnnData with a row for each line."""
    if isinstance(source, anndata.AnnData):
        return _one_row_each(source)
    if not isinstance(source, pd.DataFrame) and (file := as_path(source, "a file")).suffix == ".h5ad":
        return _one_row_each(anndata.read_h5ad(file))
    table = table_from(source)
    table = table.set_axis(without_entrez(table.columns), axis=1)
    if (place := place_named(table, ("isdefaultentryformodel",))) is not None:  # DepMap repeats some lines.
        table = table[table.iloc[:, place].astype(str).str.lower().isin(["yes", "true"])]
    if (place := place_named(table, LINE_COLUMNS)) is None:
        adata = from_frame(table, None)
    else:
        is_rest = (np.arange(table.shape[1]) != place) & (table.columns != "")
        adata = from_frame(table.loc[:, is_rest].set_axis(line_names(table.iloc[:, place])), "columns")
    is_done = adata.obs_names.is_unique and line_names(adata.obs_names) == adata.obs_names.tolist()
    return adata if is_done else _one_row_each(adata)


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give a row for each group, in their order."""
    if len(set(groups.tolist())) == len(groups):
        return values[np.argsort(groups)]
    return pd.DataFrame(values).groupby(groups).mean().to_numpy()


def _one_row_each(adata: anndata.AnnData) -> anndata.AnnData:
    """Average the profiles of a line that was measured twice."""
    names = pd.Index(line_names(adata.obs_names))
    if adata.X is None:
        raise InputError("The expression has no X.")
    values = _means(adata.to_df().to_numpy(np.float32), pd.factorize(names)[0])
    return build(values, adata.obs.set_axis(names)[~names.duplicated()], adata.var)


def _names(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, [squeezed(key) in LINE_COLUMNS for key in table.columns]]


def read_screen(
    response: Any,
    expression: Any,
    *,
    lines: Any = None,
    line_key: str | None = None,
    drug_key: str | None = None,
    value_key: str | None = None,
    key_added: str | None = None,
) -> anndata.AnnData:
    """Read the responses of cell lines to drugs or to CRISPR, together with their expression.

    Parameters
    ----------
    response
        A file or DataFrame: GDSC's fitted dose response; CTRP's `v20.data.curves_post_qc.txt`, in the folder
        of its `v20.meta` files; PRISM's dose response curve parameters; DepMap's gene effects; or any table,
        with a row for each line and drug, or with lines on one side and drugs on the other.
    expression
        A file, DataFrame or AnnData, such as GDSC's RMA table or DepMap's expression.
    lines
        A file or DataFrame with a row for each line and its names and ids, such as DepMap's `Model.csv`. It
        is needed when the two tables name lines differently, and its columns join `obs`.
    line_key, drug_key, value_key
        The columns of `response`, where their names are not the usual ones.
    key_added
        The name in `obsm`, for a table of one measure.

    Returns
    -------
    The lines that are in both tables, by genes, with:

    `obsm["ln_ic50"]`, `obsm["auc"]`, `obsm["gene_effect"]` or `obsm["response"]`
        Lines by drugs or genes, for each measure found. Replicates are averaged, and a plain IC50 is logged.
        A name with several ids gives a column for each, as in `Docetaxel (1007)`. A `/` becomes `_`.
    `uns["screen"]`
        The lines `without_expression` and `without_response`, the number `n_averaged` of replicates, and
        `n_dropped_rows`, which lack a line or a drug or failed PRISM's check of identity.
    """
    if key_added is not None:
        check_key(key_added)
    adata = _expression(expression)
    measured = _names(adata.obs).assign(index=adata.obs_names)
    bridge = None if lines is None else table_from(lines)
    if bridge is not None and _names(bridge).empty:
        raise InputError(f"lines has no column such as ModelID or CellLineName: {shown(bridge.columns)}.")
    known = measured
    if bridge is not None:
        described = bridge.reset_index(drop=True).reindex(match(measured, _names(bridge)))
        described = described.set_axis(adata.obs_names)
        known = pd.concat([measured, _names(described)], axis=1)
        extra = tidied(described.assign(id=adata.obs_names), "id")
        adata.obs = storable(adata.obs.join(extra.loc[:, ~extra.columns.isin(adata.obs.columns)]))
    found = read_responses(response, known, line_key, drug_key, value_key)
    if key_added is not None and len(found.tables) > 1:
        raise InputError(f"key_added names one measure, and there are {list(found.tables)}. Give value_key.")
    rows = match(found.lines, known)
    names = np.array(line_names(found.lines.iloc[:, 0]), dtype=object)
    if not (is_matched := rows >= 0).any():
        raise InputError(
            f"No cell line is in both tables. The responses have {shown(names, 3) or 'none'}, and the "
            f"expression {shown(adata.obs_names, 3)}. Give lines=, a table with both kinds of name, such as "
            "DepMap's Model.csv."
        )
    kept = np.unique(rows[is_matched])
    screen = adata if len(kept) == adata.n_obs else adata[kept].copy()
    n_averaged = found.n_averaged + int(is_matched.sum()) - len(kept)
    for name, table in found.tables.items():
        values = _means(table.to_numpy(float)[is_matched], rows[is_matched])
        columns = storable_columns(table.columns.tolist(), None)
        screen.obsm[key_added or name] = pd.DataFrame(values, screen.obs_names, columns)
    screen.uns["screen"] = {
        "without_expression": names[~is_matched],
        "without_response": adata.obs_names.delete(kept).to_numpy(object),
        "n_averaged": n_averaged,
        "n_dropped_rows": found.n_dropped,
    }
    lost = np.count_nonzero(~is_matched), adata.n_obs - len(kept), found.n_dropped
    logger.log(
        logging.WARNING if any(lost) else logging.INFO,
        "%d lines matched. Left out: %d without expression, %d without responses, and %d unusable rows.",
        len(kept),
        *lost,
    )
    return screen
