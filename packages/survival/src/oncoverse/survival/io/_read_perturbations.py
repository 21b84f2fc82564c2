"""Read signatures of perturbations: wide or long text, GCT and GCTX."""

import os
from pathlib import Path
from typing import Any
from unicodedata import normalize

import anndata
import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.genes import restore_dates
from oncoverse.core.reading import File, as_path, delimiter_of, parse_table, split_lines, table_text

from .._input.cells import distinct, numbers, shown, squeezed
from .._input.frames import frame_values
from .._input.genes import gene_share, unique_names
from .._input.samples import ID_NAMES, names_in, place_named
from ._gct import gct_parts
from ._gctx import read_gctx
from ._read_expression import from_frame
from ._storable import build, storable

MAX_VALUES = 2 * 10**9
# Squeezed names of columns, the likeliest first.
_SYMBOLS = ("genesymbol", "prgenesymbol", "symbol", "hgncsymbol", "genename", "gene", "genes", "target")
_GENE_IDS = ("geneid", "prgeneid", "entrezid", "entrezgeneid", "id", "rid")
_SIGNATURE_IDS = ("sigid", "signatureid", "signature", "perturbation", "id", "cid")
_PERTURBATIONS = (*_SIGNATURE_IDS[:4], "source", "drug", "compound", "treatment", "pertiname", "cmapname")
_VALUES = ("value", "zscore", "z", "score", "log2foldchange", "log2fc", "logfc", "lfc", "weight", "stat")


def read_perturbations(
    path: File, *, genes: File | pd.DataFrame | None = None, signatures: File | pd.DataFrame | None = None
) -> anndata.AnnData:
    """Read how perturbations change each gene's expression, for :func:`oncoverse.survival.tl.reversal`.

    Parameters
    ----------
    path
        A `.gctx`, GCT or `.h5ad` file; a table of genes by perturbations, either way round; or a long table
        with columns such as `perturbation`, `gene` and `value`. Text may be gzipped.
    genes
        A table or file with `gene_id` and `gene_symbol`, as LINCS gives it, to name genes that the file knows
        by their Entrez id. Only its genes are read: give its landmark rows for those alone.
    signatures
        A table or file that describes the perturbations, named in `sig_id`, `perturbation` or the index.
        Only its perturbations are read.

    Returns
    -------
    Perturbations by genes, as float32 with NaN where missing. What describes the perturbations is in `obs`.
    """
    file = as_path(path, "a file")
    var, obs = _described(genes, _GENE_IDS), _described(signatures, _SIGNATURE_IDS)
    if var is not None and place_named(var, _SYMBOLS) is None:
        raise InputError(f"genes needs the columns gene_id and gene_symbol, and has {shown(var.columns)}.")
    if ".gctx" in file.suffixes:
        adata = read_gctx(file, lambda rows, columns: _choose(rows, columns, obs, var))
    else:
        adata = anndata.read_h5ad(file) if file.suffix == ".h5ad" else _from_text(file)
        if obs is not None or var is not None:
            adata = adata[_choose(adata.obs_names, adata.var_names, obs, var)].copy()
    if obs is not None:
        own = adata.obs.drop(columns=obs.columns, errors="ignore")
        adata.obs = storable(pd.concat([own, obs.loc[adata.obs_names]], axis=1))
    known = adata.var if var is None else var.loc[adata.var_names]
    place = place_named(known, _SYMBOLS)
    if place is not None and (var is not None or adata.var_names.str.isdigit().all()):
        pairs = zip(names_in(known.iloc[:, place]), adata.var_names, strict=True)
        adata.var = storable(known).set_axis(unique_names([symbol or name for symbol, name in pairs]))
    return adata


def as_perturbations(given: Any) -> anndata.AnnData:
    if isinstance(given, pd.Series):
        given = given.to_frame(given.name or "perturbation")
    if isinstance(given, pd.DataFrame):
        return _from_table(given)
    if not isinstance(given, anndata.AnnData | str | os.PathLike):
        raise InputError(
            f"perturbations must be a DataFrame, an AnnData or a file, not a {type(given).__name__}."
        )
    adata = given if isinstance(given, anndata.AnnData) else read_perturbations(given)
    if adata.X is None or not adata.n_obs or not adata.n_vars:
        raise InputError("The perturbations have no values in X.")
    return adata


def _described(table: Any, id_names: tuple[str, ...]) -> pd.DataFrame | None:
    """Index a table of annotation by its column of ids."""
    if table is None:
        return None
    if not isinstance(table, pd.DataFrame):
        table = parse_table(*table_text(table), is_padded=True, id_names=ID_NAMES)
    place = place_named(table, id_names)
    if place is not None or isinstance(table.index, pd.RangeIndex):
        table = table.set_index(table.columns[place or 0])
    table = table.set_axis(pd.Index(names_in(table.index), dtype=str))
    return table[~table.index.duplicated()]


def _choose(rows: pd.Index, columns: pd.Index, obs: Any, var: Any) -> tuple[np.ndarray, np.ndarray]:
    chosen = []
    for names, table, argument in ((rows, obs, "signatures"), (columns, var, "genes")):
        chosen.append(np.arange(len(names)) if table is None else np.flatnonzero(names.isin(table.index)))
        if table is not None and not len(chosen[-1]):
            raise InputError(f"{argument} names {shown(table.index, 3)}, and the file {shown(names, 3)}.")
    _check_size(*map(len, chosen))
    return chosen[0], chosen[1]


def _check_size(n_signatures: int, n_genes: int) -> None:
    if n_signatures * n_genes > MAX_VALUES:
        raise InputError(
            f"{n_signatures:,} perturbations by {n_genes:,} genes is over the limit of {MAX_VALUES:,} "
            "values. Keep fewer; for a GCTX file, with genes= or signatures=."
        )


def _from_text(file: Path) -> anndata.AnnData:
    file, text = table_text(file)
    if (gct := gct_parts(file, text)) is None:
        return _from_table(parse_table(file, text, is_padded=False, id_names=ID_NAMES))
    n_genes, n_signatures, n_var = gct[:3]
    frame = parse_table(file, gct.table, is_padded=False, id_names=ID_NAMES)
    if frame.shape != (n_genes, 1 + n_var + n_signatures):
        raise InputError(
            f"{file} announces {n_genes:,} genes by {n_signatures:,} perturbations, and has "
            f"{len(frame):,} by {frame.shape[1] - 1 - n_var:,}. It may be cut short."
        )
    notes = split_lines(file, gct.notes, delimiter_of(gct.notes))
    obs = pd.DataFrame({row[0]: pd.Series(row[1 + n_var :]) for row in notes}, pd.RangeIndex(n_signatures))
    obs = obs.mask(obs == "-666").set_axis(frame.columns[1 + n_var :])
    var = frame.iloc[:, 1 : 1 + n_var].set_axis(unique_names(restore_dates(names_in(frame.iloc[:, 0]), file)))
    return build(np.ascontiguousarray(frame_values(frame.iloc[:, 1 + n_var :]).T), obs, var)


def _from_table(frame: pd.DataFrame) -> anndata.AnnData:
    if frame.empty or frame.columns.nlevels > 1:
        raise InputError("The table of perturbations is empty, or its columns have several levels.")
    places = (place_named(frame, names) for names in (_PERTURBATIONS, _SYMBOLS + _GENE_IDS[:4], _VALUES))
    if len(named := [frame.iloc[:, place] for place in places if place is not None]) == 3:
        return _from_long(*named)
    top = frame.iloc[: 5000 : 1 + min(len(frame), 5000) // 200, :10]
    texts = [column for _, column in top.items() if column.dtype.kind == "O"]
    share = max(map(gene_share, [names_in(top.index), *map(names_in, texts)]))
    # Knockouts are named after genes too, so the rows get the benefit of the doubt.
    if share < 0.3 < gene_share(frame.columns):
        is_own = frame.dtypes.iloc[0].kind == "O" and isinstance(frame.index, pd.RangeIndex)
        return from_frame(frame.set_index(frame.columns[0]) if is_own else frame, "columns")
    if isinstance(frame.index, pd.RangeIndex) and not texts and squeezed(frame.columns[0]) not in _GENE_IDS:
        raise InputError("The genes of the perturbations have no names. Put them in the index.")
    adata = from_frame(frame, "rows")
    if adata.var_names.str.replace(r" \(\d+\)$", "", regex=True).nunique() <= adata.n_vars / 2:
        raise InputError(
            f"The genes repeat, as in a long table, but the columns are {shown(frame.columns)}. Name them "
            "'perturbation', 'gene' and 'value'."
        )
    return adata


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Names that differ only in how they were typed are one name, spelled as it first was."""
    codes, texts = distinct(column)
    if not texts:
        raise InputError(f"The column {column.name!r} is empty.")
    places = pd.factorize(np.array([normalize("NFKC", text).casefold().rstrip(".") for text in texts]))[0]
    return np.append(places, -1)[codes], [texts[at] for at in np.unique(places, return_index=True)[1]]


def _from_long(perturbation: pd.Series, gene: pd.Series, value: pd.Series) -> anndata.AnnData:
    (rows, signatures), (columns, genes) = _distinct(perturbation), _distinct(gene)
    _check_size(len(signatures), len(genes))
    is_named = (rows >= 0) & (columns >= 0)
    cells = (rows * len(genes) + columns)[is_named]
    if (is_repeat := pd.Index(cells).duplicated()).any():
        row, column = divmod(cells[is_repeat][0], len(genes))
        raise InputError(
            f"{signatures[row]!r} has more than one value for {genes[column]!r}. Give each dose or cell line "
            "a name of its own in the column 'perturbation', or average the repeats."
        )
    values = np.full((len(signatures), len(genes)), np.nan, np.float32)
    values.flat[cells] = numbers(value)[is_named]
    return build(
        values, pd.DataFrame(index=signatures), pd.DataFrame(index=restore_dates(genes, "the perturbations"))
    )
