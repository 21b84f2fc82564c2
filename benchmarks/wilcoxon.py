"""Differential genes beside scanpy's Wilcoxon test, in one run. Exits with 1 if a target is missed."""

import argparse
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from report import check_targets, print_table
from scipy import sparse
from speed import write_input
from tasks import megabytes

from oncoverse import core


def run(tool: str, folder: Path, n_groups: int) -> tuple[dict[str, float], pd.Series]:
    """Time one tool on the whole input, once its kernels are ready, and give the first group's scores."""
    genes = json.loads((folder / "about.json").read_text())["genes"]
    arrays = tuple(np.load(folder / f"{part}.npy") for part in ("data", "indices", "indptr"))
    adata = ad.AnnData(sparse.csr_matrix(arrays, shape=(len(arrays[2]) - 1, len(genes))))
    adata.var_names = genes
    adata.obs["group"] = pd.Categorical((np.arange(adata.n_obs) % n_groups).astype(str))
    with_input = megabytes("VmRSS")
    if tool == "scanpy":
        import scanpy as sc

        sc.settings.n_jobs = -1

    def call(data: ad.AnnData) -> pd.Series:
        if tool == "scanpy":
            sc.tl.rank_genes_groups(data, "group", method="wilcoxon")
            return sc.get.rank_genes_groups_df(data, "0").set_index("names").scores
        core.tl.differential_expression(data, "group")
        table = data.uns["differential_expression"]["genes"]
        return table[table.group == "0"].astype({"gene": str}).set_index("gene").score

    start = time.perf_counter()
    call(adata[np.flatnonzero(adata.obs.group.isin(["0", "1"]))[:100]].copy())
    ready, cpu = time.perf_counter(), time.process_time()
    scores = call(adata)
    return {
        "start-up s": ready - start,
        "s": time.perf_counter() - ready,
        "CPU s": time.process_time() - cpu,
        "MB": megabytes("VmHWM") - with_input,
    }, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, nargs="+", default=[2, 20])
    parser.add_argument("--large", type=int, default=200_000, help="cells in the run without scanpy, or 0")
    options = parser.parse_args()
    rows, targets = [], []
    sizes = {20_000: options.groups} | ({options.large: options.groups[-1:]} if options.large else {})
    # A new process for each run keeps the peaks of memory apart.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    for n_cells, group_counts in sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            write_input(Path(folder), n_cells, logged=True)
            for n_groups in group_counts:
                case = f"{n_cells:,} cells, {n_groups} groups"
                ours, scores = pool.submit(run, "ours", Path(folder), n_groups).result()
                rows.append({"case": case, "tool": "oncoverse"} | ours)
                if n_cells != 20_000:
                    growth = ours["MB"] / rows[-3]["MB"]
                    targets.append(
                        (f"{case}: memory beyond the input, over that at 20,000", growth, "<", 1.5)
                    )
                else:
                    peer, expected = pool.submit(run, "scanpy", Path(folder), n_groups).result()
                    rows.append({"case": case, "tool": f"scanpy {version('scanpy')}"} | peer)
                    # scanpy tests each column, where columns that name one gene are added here.
                    equal = float(np.mean((scores - expected[scores.index]).abs() < 0.01))
                    targets += [
                        (f"{case}: times faster", peer["s"] / ours["s"], ">=", 10),
                        (f"{case}: share of genes within 0.01 of scanpy's z", equal, ">=", 0.99),
                    ]
    pool.shutdown()
    print_table(pd.DataFrame(rows), digits=2)
    check_targets(targets)


if __name__ == "__main__":
    main()
