"""Read a matrix of expression in either orientation."""

import re
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Literal

import anndata
import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.genes import known_share, restore_dates
from oncoverse.core.reading import GROUPED, File, as_path, parse_table, table_text

from .._input.cells import shown, squeezed, text_of, try_numbers
from .._input.endpoints import likely_columns
from .._input.frames import frame_genes, frame_values
from .._input.genes import gene_share, unique_names
from .._input.profiles import is_turned, table_of
from .._input.samples import ID_NAMES, is_numbered, names_in, public_id
from ._gct import gct_parts
from ._geo import check_series_table, geo_samples
from ._read_clinical import tidied
from ._storable import build, storable

type GenesIn = Literal["rows", "columns"]

_GENE_HEADER = re.compile(
    r"(hugo|hgnc|entrez|ensembl)?(genes?|symbol|probe(set)?|feature|transcript)?(symbol|ids?|name)?|idref"
    r"|hybridizationref|compositeelementref"
)
_ANNOTATION = re.compile(
    r"description|(gene|effective)?(length|(bio)?type)|chr(om(osome)?)?|start|end|strand"
)
_TOTALS = re.compile(r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)")  # HTSeq's and STAR's rows.


class ClinicalOnlyError(InputError):
    """The table has follow-up and no genes."""


def _names_labels(name: object) -> bool:
    key = squeezed(name)
    return bool(key in ID_NAMES or _GENE_HEADER.fullmatch(key) or _ANNOTATION.fullmatch(key))


def _holds_words(column: pd.Series) -> bool:
    values, others = try_numbers(column.iloc[:50])
    return sum(not GROUPED.fullmatch(text) for text in others) > np.isfinite(values).sum()


def _label_places(frame: pd.DataFrame, header: list[str]) -> list[int]:
    """Annotation stands at either end, or is text."""
    is_text = [dtype.kind not in "fiu" for dtype in frame.dtypes.tolist()]
    doubtful = (at for at, text in enumerate(is_text) if text or at < 10 or at >= len(is_text) - 10)
    places = [
        at
        for at in doubtful
        if _names_labels(header[at]) or (is_text[at] and _holds_words(frame.iloc[:, at]))
    ]
    is_first_needed = not places and isinstance(frame.index, pd.RangeIndex) and is_text[0]
    return [0] if is_first_needed else places


def _orientation(
    frame: pd.DataFrame, header: list[str], labels: list[list[str]], n_matched: Callable[[list[str]], int]
) -> GenesIn:
    def id_share(names: list[str]) -> float:
        return float(np.mean([bool(public_id(name)) for name in names[:200]]))

    def evidence() -> Iterator[tuple[float, float, float]]:
        """For genes in rows, for genes in columns, and the least that counts."""
        yield max(map(gene_share, labels), default=0), gene_share(header), 0.2
        yield id_share(header), max(map(id_share, labels), default=0), 0.2
        yield n_matched(header), max(map(n_matched, labels), default=0), 1
        corner = squeezed(frame.index.name or header[0])
        yield corner not in (*ID_NAMES, "name") and bool(_GENE_HEADER.fullmatch(corner)), 0, 1
        yield len(frame), len(header), 5000

    for for_rows, for_columns, least in evidence():
        if max(for_rows, for_columns) >= max(least, 3 * min(for_rows, for_columns)):
            return "rows" if for_rows > for_columns else "columns"
    raise InputError(
        f"It is not clear which side holds the genes: the columns are {shown(header, 3)}, and the rows "
        f"{shown(labels[0], 3) if labels else 'have no names'}. Pass genes_in='rows' or genes_in='columns'."
    )


def _is_clinical(frame: pd.DataFrame, sides: list[list[str]]) -> bool:
    return (
        all(gene_share(names) < 0.5 for names in sides)
        and bool(likely_columns(frame, "time") and likely_columns(frame, "event"))
        and gene_share(frame.select_dtypes("number").columns) < 0.1
    )


def _are_values(names: list[str]) -> bool:
    return sum(bool(re.fullmatch(r"-?\d+[.,]\d+", name)) for name in names[:50]) > len(names[:50]) / 2


def _from_gene_rows(frame: pd.DataFrame, places: list[int], labels: list[list[str]]) -> anndata.AnnData:
    labels = [names for names in labels if any(names) and not _are_values(names)]
    if not labels:
        raise InputError("The genes have no names. Put them in the first column or the index.")
    if len(labels) > 1:
        labels.sort(key=lambda one: (known_share(one) < 0.3, gene_share(one) < 0.5, "".join(one).isdigit()))
    # cBioPortal has genes with an Entrez id and no symbol.
    names = [
        name if text_of(name) else next(filter(text_of, (other[row] for other in labels)), "unnamed")
        for row, name in enumerate(labels[0])
    ]
    if totals := [row for row, name in enumerate(names) if "_" in name and _TOTALS.fullmatch(name)]:
        rows = np.delete(np.arange(len(names)), totals)
        frame, names = frame.iloc[rows], [names[row] for row in rows]
    data = frame.iloc[:, np.delete(np.arange(frame.shape[1]), places)]
    var = frame.iloc[:, [at for at in places if frame.columns[at] != ""]]
    var = var.set_axis(pd.Index(unique_names(restore_dates(names, "the expression")), dtype=object))
    return build(np.ascontiguousarray(frame_values(data).T), pd.DataFrame(index=data.columns), var)


def _from_sample_rows(frame: pd.DataFrame) -> anndata.AnnData:
    is_gene = frame_genes(frame).of_column >= 0
    names = list(compress(restore_dates(names_in(frame.columns), "the expression"), is_gene))
    obs = frame.iloc[:, ~is_gene]
    values = np.ascontiguousarray(frame_values(frame.iloc[:, is_gene]))
    return build(
        values, tidied(obs) if is_numbered(obs.index) else obs, pd.DataFrame(index=unique_names(names))
    )


def from_frame(
    frame: pd.DataFrame,
    genes_in: GenesIn | None,
    n_matched: Callable[[list[str]], int] = lambda _: 0,
    n_labels: int = 0,
) -> anndata.AnnData:
    """`n_matched` counts the names that are known to be samples. The first `n_labels` columns are labels."""
    if genes_in not in (None, "rows", "columns"):
        raise InputError(f"genes_in={genes_in!r} is not known. Use 'rows' or 'columns'.")
    if table_of(frame).empty:
        raise InputError("The table of expression is empty.")
    header = names_in(frame.columns)
    places = sorted({*range(n_labels), *_label_places(frame, header)})
    labels = [] if isinstance(frame.index, pd.RangeIndex) else [names_in(frame.index)]
    labels += [names_in(frame.iloc[:, at]) for at in places]
    if genes_in is None and _is_clinical(frame, [*labels[:2], header]):
        raise ClinicalOnlyError("This is a clinical table, with no genes. Give it as clinical=.")
    if (genes_in or _orientation(frame, header, labels, n_matched)) == "columns":
        adata = _from_sample_rows(frame)
    else:
        adata = _from_gene_rows(frame, places, labels)
    if not adata.X.size:
        raise InputError(f"There is no expression among the columns {shown(frame.columns)}.")
    return adata


def oriented(adata: anndata.AnnData, genes_in: GenesIn | None) -> anndata.AnnData:
    table_of(adata)
    adata = adata.to_memory() if adata.isbacked else adata
    return adata.T if genes_in == "rows" or (genes_in is None and is_turned(adata)) else adata


def from_file(path: File, genes_in: GenesIn | None, n_matched: Callable[[list[str]], int]) -> anndata.AnnData:
    if (file := as_path(path, "a file")).suffix == ".h5ad":
        return oriented(anndata.read_h5ad(file), genes_in)
    file, text = table_text(file)
    if (samples := geo_samples(file, text)) is not None:
        check_series_table(file, text)
    gct = gct_parts(file, text)
    frame = parse_table(file, gct.table if gct else text, is_padded=False, id_names=ID_NAMES)
    # Numbers may describe a GCT's genes. An edited file's sizes may be stale, so they count only if they fit.
    n_labels = 1 + gct.n_gene_fields if gct and 1 + gct.n_gene_fields + gct.n_samples == frame.shape[1] else 0
    del text, gct
    if known_share(frame.columns[:1]) and _are_values(names_in(frame.columns[1:])):
        raise InputError(
            f"{file} starts with the gene {frame.columns[0]!r}. Add a header that names the samples."
        )
    adata = from_frame(frame, genes_in, n_matched, n_labels)
    if samples is not None:
        adata.obs = storable(tidied(samples, "geo_accession").reindex(adata.obs_names))
    return adata


def read_expression(path: File, *, genes_in: GenesIn | None = None) -> anndata.AnnData:
    """Read expression from cBioPortal, Xena, a GEO series matrix or GCT, or any CSV or TSV.

    Parameters
    ----------
    path
        Text in UTF-8, gzipped if it ends in `.gz`, or an `.h5ad` file.
    genes_in
        `"rows"` or `"columns"`. By default this is told from the names, with an error where it cannot be.

    Returns
    -------
    Samples by genes, as float32, with the values as written and NaN where missing. Columns that
    describe genes are in `var`. Clinical columns, and the characteristics of a series matrix, are in `obs`.
    A gene's second row is named as in `TP53 (2)`; the tools merge the two.
    """
    return from_file(path, genes_in, lambda _: 0)
