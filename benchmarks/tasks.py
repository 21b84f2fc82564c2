"""The timed calls. `python tasks.py TASK FOLDER REPEATS` runs one in a fresh process and prints JSON."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

CELLS_PER_SAMPLE = 5000
PEER_CELLS = 50_000  # CellTypist takes over 100 kB a cell, so it gets large inputs in parts.
GeneSets = dict[str, list[str]]
Task = Callable[[ad.AnnData], object]


def prepare(name: str, gene_sets: GeneSets, logged: bool) -> Task:
    """Import the tool, and give the call that a user would make."""
    if name.startswith("classify"):
        from oncoverse import malignant

        return partial(malignant.tl.classify, sample_key=None if name == "classify" else "sample")
    if name.startswith("annotate"):
        from oncoverse import subtype

        return partial(subtype.tl.annotate, references=name.split()[1])
    if name == "celltypist":
        import celltypist

        def annotate(adata: ad.AnnData) -> None:
            for start in range(0, adata.n_obs, PEER_CELLS):
                part = adata[start : start + PEER_CELLS].copy() if adata.n_obs > PEER_CELLS else adata
                celltypist.annotate(part, model=os.environ["PEER_MODEL"])

        return annotate
    if name == "aeacus":
        from aeacus import Profiler

        return lambda adata: Profiler(adata, norm_type=False if logged else "cpm_log1p").load().profile()
    if name == "decoupler":
        import decoupler

        net = pd.DataFrame(
            [(k, gene) for k, genes in gene_sets.items() for gene in genes], columns=["source", "target"]
        )
        return lambda adata: decoupler.mt.aucell(adata, net)
    if name == "pyucell":
        import pyucell

        return lambda adata: pyucell.compute_ucell_scores(adata, gene_sets)
    from oncoverse import core

    return lambda adata: core.tl.score_signatures(adata, gene_sets, method=name)


def megabytes(field: str) -> float:
    """Read this process's memory from Linux: VmRSS now, or VmHWM at its peak."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


def read_input(folder: Path) -> tuple[ad.AnnData, dict[str, Any]]:
    about = json.loads((folder / "about.json").read_text())
    arrays = tuple(np.load(folder / f"{part}.npy") for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_matrix(arrays, shape=(len(arrays[2]) - 1, len(about["genes"])))
    adata = ad.AnnData(matrix, var=pd.DataFrame(index=about["genes"]))
    adata.obs["sample"] = pd.Categorical(np.arange(adata.n_obs) // CELLS_PER_SAMPLE)
    return adata, about


def main(name: str, folder: Path, repeats: int) -> None:
    adata, about = read_input(folder)
    with_input = megabytes("VmRSS")
    start = time.perf_counter()
    task = prepare(name, about["gene_sets"], about["logged"])
    marks = [start, time.perf_counter()]
    with contextlib.redirect_stdout(sys.stderr):
        for _ in range(1 + repeats):
            task(adata)
            marks.append(time.perf_counter())
            if len(marks) == 3:
                memory = megabytes("VmHWM") - with_input
    importing, first, *later = np.diff(marks)
    print(
        json.dumps(
            {"import": importing, "first": first, "later": np.median(later or [first]), "memory": memory}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
