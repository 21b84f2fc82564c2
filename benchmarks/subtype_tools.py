"""Time the tools that compare and count labels, beside the plain pandas or scanpy way to the same numbers.

Exits with 1 if a target is missed.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from report import check_targets, print_table, studies
from scipy import sparse
from scipy.stats import chi2_contingency
from speed import TARGET_SIZES, write_input

from oncoverse import subtype

N_PATIENTS = 20
tl = subtype.tl


def read_input(n_cells: int) -> ad.AnnData:
    """Counts, with labels redrawn from those of 22 references on two real tumours."""
    with tempfile.TemporaryDirectory() as name:
        write_input(folder := Path(name), n_cells, logged=False)
        genes = json.loads((folder / "about.json").read_text())["genes"]
        arrays = tuple(np.load(folder / f"{part}.npy") for part in ("data", "indices", "indptr"))
    names = ("wu2021_breast_cid4465", "bassez2021_breast_immune")
    tumours = [ad.read_h5ad(studies.DATA / f"subtype/cells/{name}.h5ad") for name in names]
    for tumour in tumours:
        tl.annotate(tumour, references=["builtin", "sccancer2"])
    real = pd.concat(
        [one.obs[["tme_lineage", "tme_subtype"]].join(one.obsm["tme_labels"]) for one in tumours]
    )
    drawn = real.astype("category").sample(n_cells, replace=True, random_state=0, ignore_index=True)
    drawn, sample = drawn.rename(index=str), np.arange(n_cells) * 2 * N_PATIENTS // n_cells
    design = {"sample": sample, "patient": sample // 2, "tissue": sample % 2}
    obs = drawn.iloc[:, :2].assign(**{name: pd.Categorical(codes) for name, codes in design.items()})
    matrix = sparse.csr_matrix(arrays, shape=(n_cells, len(genes)))
    return ad.AnnData(matrix, obs=obs, var=pd.DataFrame(index=genes), obsm={"tme_labels": drawn.iloc[:, 2:]})


def sets_of_barcodes(adata: ad.AnnData) -> None:
    for _, cells in adata.obsm["tme_labels"].groupby(
        [adata.obs.tme_lineage, adata.obs.patient], observed=True
    ):
        sets = [
            set(own.index) for _, column in cells.items() for _, own in column.groupby(column, observed=True)
        ]
        for first, second in combinations(sets, 2):
            len(first & second) / len(first | second)


def cross_tables(adata: ad.AnnData) -> None:
    obs = adata.obs
    counts = pd.crosstab([obs.tme_lineage, obs.tme_subtype], obs["sample"])
    by_lineage = counts.groupby(level=0, observed=True)
    for table in (
        counts / counts.sum(),
        counts / by_lineage.transform("sum"),
        by_lineage.sum() / counts.sum(),
    ):
        table.stack().reset_index()


def chi_square(adata: ad.AnnData) -> None:
    counts = pd.crosstab(adata.obs.tme_subtype, adata.obs.tissue)
    (counts / chi2_contingency(counts).expected_freq).stack().reset_index()


def scanpy_dots(adata: ad.AnnData, *, normalise: bool) -> None:
    """Making a DotPlot computes its tables and draws nothing."""
    if normalise:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    sc.pl.DotPlot(adata, adata.uns["genes"], "tme_subtype", standard_scale="var")


def seconds(task: Callable[[ad.AnnData], object], adata: ad.AnnData, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        task(adata)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(n_cells: int) -> list[tuple[str, int, float, str, float, float]]:
    """Rows of our task, the cells, our seconds, the peer, its seconds, and the least ratio wanted."""
    adata, rows = read_input(n_cells), []
    small = adata[:500].copy()
    tl.marker_expression(small)  # Compiles our kernels, and the next line scanpy's.
    sc.pp.normalize_total(small)
    adata.uns["genes"] = [
        g for g in small.uns["marker_expression"]["table"].gene.unique() if g in adata.var_names
    ]

    mapped = partial(tl.similarity, dataset_key="patient")
    counted = partial(tl.composition, sample_key="sample")
    pooled = partial(tl.tissue_preference, tissue_key="tissue")
    dots = partial(tl.marker_expression, markers=adata.uns["genes"])
    for name, ours, peer, theirs, repeats, target in (
        ("similarity", mapped, "sets of barcodes", sets_of_barcodes, 1, 5),
        ("composition", counted, "crosstab", cross_tables, 3, 1),
        ("Ro/e", pooled, "crosstab, SciPy", chi_square, 3, 1),
        ("Ro/e, tested", partial(pooled, patient_key="patient"), "the same, untested", chi_square, 3, np.nan),
        # This peer leaves the matrix logged, for the next. There it reads only the markers, and we check and
        # normalise every value, so no target is set.
        ("markers, counts", dots, "scanpy: normalise, DotPlot", partial(scanpy_dots, normalise=True), 1, 1),
        ("markers, logged", dots, "scanpy: DotPlot", partial(scanpy_dots, normalise=False), 3, np.nan),
    ):
        rows.append((name, n_cells, seconds(ours, adata), peer, seconds(theirs, adata, repeats), target))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=TARGET_SIZES)
    rows = [row for n_cells in parser.parse_args().cells for row in measure(n_cells)]
    table = pd.DataFrame(rows, columns=["tool", "cells", "seconds", "peer", "peer seconds", "target"])
    table["ratio"] = table["peer seconds"] / table.seconds
    print_table(table.drop(columns="target"))
    targets = table.dropna().itertuples()
    check_targets([(f"{row.tool}, {row.cells:,} cells", row.ratio, ">=", row.target) for row in targets])


if __name__ == "__main__":
    main()
