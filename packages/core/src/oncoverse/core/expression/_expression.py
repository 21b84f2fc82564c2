"""Expression as every tool reads it."""

from __future__ import annotations

import copy
import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import ordered_map, progress, thread_count
from ..errors import InputError, OncoverseWarning
from ..genes import GeneIndex, known_share
from ._kernels import is_canonical, merge_columns, scale_rows, take_columns, undo_logs
from ._remote import on_cluster
from ._rows import Block, Reader, targets
from ._scale import row_log_bases
from ._source import choose_source

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
Result = TypeVar("Result")


def rna_of(data: Any) -> AnnData:
    """Return an AnnData as it is, or the RNA modality of a MuData."""
    if hasattr(data, "mod") and hasattr(data, "obs"):
        names = [name for name in data.mod if name.lower() in ("rna", "gex") or len(data.mod) == 1]
        if len(names) != 1:
            raise InputError(f"Cannot tell which of {list(data.mod)} is RNA. Pass that one: mdata['name'].")
        return data.mod[names[0]]
    if hasattr(data, "tables"):
        raise TypeError(
            f"Pass one table of the SpatialData, as sdata.tables[name]. It has {list(data.tables)}."
        )
    if not (hasattr(data, "obs") and hasattr(data, "layers")):
        raise TypeError(
            f"Expected an AnnData or MuData, got {type(data).__name__}. "
            "Wrap a cells-by-genes table in anndata.AnnData(), or read a file with anndata.read_h5ad()."
        )
    return data


def _check_layout(adata: AnnData) -> None:
    if adata.n_obs == 0:
        raise InputError("The object has no cells. Check the filter or subset that produced it.")
    if adata.n_vars == 0 and adata.raw is None:
        raise InputError("The object has no genes. Check the filter or subset that produced it.")
    if known_share(adata.obs_names) > 0.3 > known_share(adata.var_names):
        raise InputError(
            "The matrix looks transposed: obs_names are genes and var_names are not. "
            "Cells must be rows: pass adata.T."
        )
    if adata.is_view and adata.isbacked:
        raise InputError(
            "anndata cannot store results in a subset of a backed file. Pass the whole object, whose cells "
            "are streamed, or load the subset first: adata[...].to_memory()."
        )


class Workspace(threading.local):
    """Each thread's arrays, used again for every block: touching fresh memory costs more than filling it."""

    data = np.empty(0, dtype=np.float32)
    indices = np.empty(0, dtype=np.int32)

    def arrays(self, size: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        if size > len(self.data):
            self.data, self.indices = np.empty(2 * size, dtype=np.float32), np.empty(2 * size, dtype=np.int32)
        return self.data, self.indices

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()


class Expression:
    """The expression in an AnnData: which matrix, on what scale, for which genes.

    Parameters
    ----------
    adata
        Cells by genes: dense, CSR or CSC, in memory, backed or dask. It is never changed.
    layer, use_raw
        The matrix to read. By default `.raw` if it has more genes than `X`, else `X`; a matrix
        that is z-scored is passed over for a counts layer or `.raw`.
    scale
        The scale of that matrix, or of `X` if none is named. By default it is worked out.
    """

    def __init__(
        self,
        adata: AnnData,
        *,
        layer: str | None = None,
        use_raw: bool | None = None,
        scale: str | None = None,
    ) -> None:
        _check_layout(adata)
        self.n_cells: int = adata.n_obs
        self._source = choose_source(adata, layer, use_raw, scale)
        self.var_names = self._source.var.index
        self.genes = GeneIndex(self._source.var)
        self._cells: NDArray[np.intp] | None = None
        self._log_bases: dict[int, NDArray[np.float64]] = {}  # By block, so that only one pass checks it.
        source = self._source
        logger.info(
            "Reading %s%s as %s (%s): %d %s genes; %d repeated columns added to their genes.",
            *(source.name, f", because {source.reason}," if source.reason else ""),
            *(source.verdict.name, source.verdict.basis),
            *(self.genes.n_genes, self.genes.species, self.genes.n_merged),
        )

    def of_cells(self, is_kept: NDArray[np.bool_]) -> Expression:
        """Read only these cells, numbered afresh. It copies their rows, so it pays for a small share."""
        subset, cells = copy.copy(self), np.flatnonzero(is_kept)
        subset.n_cells, subset._cells = len(cells), cells if self._cells is None else self._cells[cells]
        return subset

    def with_only(self, is_measured: NDArray[np.bool_]) -> Expression:
        """Hide the other genes from models, as when a join of two panels has filled them with zeros."""
        fewer = copy.copy(self)
        fewer.genes = self.genes.with_only(is_measured)
        return fewer

    def provenance(self) -> dict[str, str | int]:
        """Describe what was read, in values that `uns` can store."""
        return {
            "source": self._source.name,
            "source_reason": self._source.reason,
            "scale": self._source.verdict.name,
            "scale_basis": self._source.verdict.basis,
            "species": self.genes.species,
            "n_genes": self.genes.n_genes,
            "n_merged_columns": self.genes.n_merged,
            "n_other_features": int(np.sum(self.genes.gene_of_column < 0)),
        }

    def warn_if_scale_assumed(self) -> None:
        """For methods whose result depends on the base of a log."""
        if self._source.verdict.basis == "assumed":
            warnings.warn(
                f"{self._source.name} looks logged, but nothing in it shows the base. It was read as a "
                "natural log. Pass scale='log1p' to confirm that, or scale='log2' or 'linear' to correct it.",
                OncoverseWarning,
                stacklevel=3,
            )

    def map_blocks(
        self,
        function: Callable[[Block], Result],
        *,
        genes: NDArray[np.int32] | None = None,
        total: float | None = None,
        n_jobs: int | None = None,
        is_portable: bool = False,
    ) -> Iterator[tuple[slice, Result]]:
        """Apply `function` to each block of cells, on threads, and yield its rows and result in order.

        Blocks are linear, hold no zeros, have one entry a gene, and are `function`'s to overwrite
        until it returns; it must copy what it keeps.

        Parameters
        ----------
        genes
            Distinct positions from `self.genes`, or -1. Column i of a block is then `genes[i]`.
        total
            Scale each cell to this sum over the genes that are read.
        is_portable
            Promise that `function` gives all its findings as its result. If the matrix is a dask array and
            there is a cluster, it then runs in the workers, on copies of whatever it refers to, so that
            anything that it wrote elsewhere would be lost.
        """
        threads = thread_count(n_jobs)
        target_of_column, n_targets = self.genes.gene_of_column, self.genes.n_genes
        if genes is not None:
            # The spare last entry answers the position -1.
            target_of_gene = np.append(targets(genes, n_targets), np.int32(-1))
            target_of_column, n_targets = target_of_gene[target_of_column], len(genes)

        workspace = Workspace()
        keeps_columns = np.array_equal(target_of_column, np.arange(len(target_of_column)))
        is_shared = np.bincount(target_of_column + 1)[target_of_column + 1] > 1
        all_marked = np.where(target_of_column >= 0, -2 - target_of_column, -1).astype(np.int32)
        shared_marked = np.where(is_shared, all_marked, target_of_column).astype(np.int32)
        merges = bool((shared_marked < -1).any())
        # `run` may be sent to a cluster, so it must not refer to `self`, which holds the matrix.
        verdict, name, cells, log_bases = (
            self._source.verdict,
            self._source.name,
            self._cells,
            self._log_bases,
        )

        def run(read: Reader) -> tuple[slice, Result]:
            stored = read()
            # SciPy does not check this, and neither do the kernels.
            if stored.indices.view(np.uint32).max(initial=0) >= len(target_of_column):
                raise InputError(f"{name} is damaged: it has values beyond its last column. Write it again.")
            if (log_base := log_bases.get(stored.start)) is None:
                log_base = row_log_bases(stored, verdict, name)
                log_bases[stored.start] = log_base
            if cells is not None:
                first, last = np.searchsorted(cells, [stored.rows.start, stored.rows.stop])
                rows = cells[first:last] - stored.start
                stored, log_base = stored.take_rows(rows)._replace(start=int(first)), log_base[rows]
            data, indices = workspace.arrays(len(stored.data) + 1)
            indptr = stored.indptr.copy()
            # A sparse matrix may repeat an entry even where `var` repeats no gene.
            if not (is_plain := is_canonical(*stored.arrays)) or merges:
                codes, seen_at = shared_marked if is_plain else all_marked, np.full(n_targets, -1, np.int64)
                merge_columns(*stored.arrays, log_base, codes, seen_at, data, indices, indptr)
            elif keeps_columns:
                data[: len(stored.data)], indices[: len(stored.data)] = stored.data, stored.indices
            else:
                take_columns(*stored.arrays, target_of_column, data, indices, indptr)
            undo_logs(data, indptr, log_base)
            if total is not None:
                scale_rows(data, indptr, float(total))
            return stored.rows, function(
                Block(stored.start, data[: indptr[-1]], indices[: indptr[-1]], indptr)
            )

        def results() -> Iterator[tuple[slice, Result]]:
            n_done = (yield from on_cluster(self._source.matrix, run)) if is_portable else 0
            if n_done < self._source.matrix.shape[0]:
                readers = self._source.readers()
                if n_done:  # The cluster failed part of the way.
                    readers = dropwhile(lambda read: read().start < n_done, readers)
                yield from ordered_map(run, readers, threads)

        with progress(total=self.n_cells, unit="cell") as bar:
            for rows, result in results():
                bar.update(rows.stop - rows.start)
                yield rows, result

    def to_csr(self, genes: NDArray[np.int32] | None = None) -> sparse.csr_array:
        """Read every cell at once, on a linear scale. For training; tools stream with `map_blocks`."""
        n_columns = self.genes.n_genes if genes is None else len(genes)
        blocks = self.map_blocks(lambda block: block.to_csr(n_columns), genes=genes)
        return sparse.vstack([rows for _, rows in blocks], format="csr")
