"""Read single cells from Cell Ranger's files or a text matrix."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.reading import open_bytes
from oncoverse.spatial.io._spaceranger_files import find_runs
from oncoverse.spatial.io._spaceranger_tables import read_counts
from oncoverse.survival.io import read_expression

from ._messages import reading

logger = logging.getLogger("oncoverse")
CHUNK_BYTES = 2**24
HEAD_LINES = 20


def read_matrix(path: Path, genes_in: Any, scratch: Path) -> ad.AnnData:
    if path.suffix.lower() in (".h5mu", ".loom", ".rds", ".h5seurat"):
        raise InputError(f"{path} is in a format that this command does not read. Save its RNA as h5ad.")
    if path.is_dir() or {".h5", ".mtx"} & set(path.suffixes[-2:]):
        with reading(path, "Cell Ranger's counts"):
            return _read_10x(path)
    with reading(path, "a text matrix"):
        return _read_text(path, genes_in, scratch / "rows.txt")


def _matrix_in(folder: Path) -> Path:
    # Cell Ranger 2 has a folder for the genome.
    older = [path for up in (".", "outs") for path in folder.glob(f"{up}/filtered_gene_bc_matrices/*/")]
    older += folder.glob("*/") if folder.absolute().name.endswith("_gene_bc_matrices") else ()
    try:
        found = [run.matrix for run in find_runs(folder, None)]
    except InputError:
        found = older
    if not found:
        raise InputError(
            f"{folder} is neither Zarr nor a 10x folder: it has no matrix.mtx or filtered_feature_bc_matrix. "
            "Give the matrix's file."
        )
    if len(found) > 1:
        raise InputError(f"{folder} holds {len(found)} matrices. Give one of them, such as {found[0]}.")
    return found[0]


def _read_10x(path: Path) -> ad.AnnData:
    matrix = _matrix_in(path) if path.is_dir() else path
    try:
        adata, _ = read_counts(matrix)
    except InputError as error:
        raise InputError(str(error).replace("Space Ranger", "Cell Ranger")) from error
    if "raw_" in matrix.name or any("raw_" in name and "_bc_matri" in name for name in matrix.parts[-3:]):
        logger.warning("%s may hold empty droplets, and none is removed. Give the filtered matrix.", matrix)
    is_gene = np.asarray(adata.var.get("feature_types", "Gene Expression") == "Gene Expression")
    if not is_gene.all():
        logger.warning("Dropped %d features that are not genes, of %d.", (~is_gene).sum(), adata.n_vars)
        adata = adata[:, is_gene].copy()
    return adata


def _read_text(path: Path, genes_in: Any, piece: Path) -> ad.AnnData:
    """Only one piece of the file is dense at a time."""
    try:
        parts, has_gene_rows = zip(*_pieces(path, genes_in, piece), strict=True)
    except InputError as error:
        raise InputError(str(error).replace(str(piece), str(path))) from error
    finally:
        piece.unlink(missing_ok=True)
    matrices, obs, var = ([getattr(part, slot) for part in parts] for slot in ("X", "obs", "var"))
    if any(has_gene_rows):
        matrix, obs = sparse.hstack(matrices, format="csr"), obs[:1]
    else:
        matrix, var = sparse.vstack(matrices, format="csr"), var[:1]
    genes = pd.concat(var)
    # The reader numbers a gene's later rows, but the tools for cells add up those that share a name.
    genes.index = genes.index.str.replace(r" \(\d+\)$", "", regex=True)
    return ad.AnnData(matrix, obs=pd.concat(obs), var=genes)


def _pieces(path: Path, genes_in: Any, piece: Path) -> Iterator[tuple[ad.AnnData, bool]]:
    """Give runs of rows, and whether those are genes.

    Each run is read under the file's first lines, so the reader finds the same header and layout in all.
    """

    def read(lines: list[bytes], side: Any) -> ad.AnnData:
        piece.write_bytes(b"".join(lines))
        return _sparse(read_expression(piece, genes_in=side))

    with open_bytes(path) as file:
        head = list(islice(file, HEAD_LINES))
        size = max(CHUNK_BYTES, 4 * sum(map(len, head)))
        lines, later = file.readlines(size), file.readlines(size)
        if not later:
            yield _sparse(read_expression(path, genes_in=genes_in)), False
            return
        first, has_gene_rows = read(head + lines, genes_in), False
        with suppress(InputError):
            has_gene_rows = read(head, "rows").obs_names.equals(first.obs_names)
        side = "rows" if has_gene_rows else "columns"
        n_cells, n_genes = read(head, side).shape
        yield first, has_gene_rows
        while later:
            part = read(head + later, side)
            if not (part.n_obs == n_cells if has_gene_rows else part.n_vars == n_genes):
                raise InputError(f"{path} has text among its numbers, near {later[0][:30]!r}. Remove it.")
            yield (part[:, n_genes:] if has_gene_rows else part[n_cells:]).copy(), has_gene_rows
            later = file.readlines(size)


def _sparse(adata: ad.AnnData) -> ad.AnnData:
    return ad.AnnData(sparse.csr_matrix(adata.X), obs=adata.obs, var=adata.var)
