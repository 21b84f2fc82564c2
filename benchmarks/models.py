"""The published models beside scMalignantFinder's package, and both recipes with each study left out.

Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import runpy
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from report import check_targets, print_table, studies
from scipy import sparse
from speed import write_input

from oncoverse import malignant
from oncoverse.core.errors import OncoverseWarning

Target = tuple[str, float, str, float]
N_CELLS = 20_000
# A file from each study that has both kinds of cell and most genes.
TUMOURS = (
    *("moncada2020_pdac", "qian2020_ovarian", "tirosh2016_oligodendroglioma"),
    *("zilionis2019_nsclc", "wu2021_breast_cid4465"),
)


def their_package() -> Callable[[ad.AnnData], np.ndarray]:
    """Load the classifier's file alone: the package's `__init__` imports squidpy, which it does not use."""
    folder = Path(importlib.util.find_spec("scMalignantFinder").origin).parent
    finder = runpy.run_path(str(folder / "classifier.py"))["scMalignantFinder"]

    def run(adata: ad.AnnData) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            model = finder(adata, pretrain_dir=str(studies.DATA / "malignant/published/scMalignantFinder"))
            model.load()
            return model.predict().obs["malignancy_probability"].to_numpy()

    return run


def ours(adata: ad.AnnData, model: object) -> np.ndarray:
    malignant.tl.classify(adata, model=model)
    return adata.obs["malignancy_score"].to_numpy()


def agreement(sets: dict[str, studies.LabelledSet]) -> list[Target]:
    theirs, rows = their_package(), []
    for name, one in sets.items():
        if one.kind != "cells" or "panel" in name:
            continue
        linear = one.adata.copy()
        if one.scale.startswith("log"):
            linear.X.data = np.expm1(linear.X.data * (np.log(2) if one.scale == "log2" else 1))
        row = {
            "file": name,
            "largest gap, millionths": 1e6 * abs(ours(one.adata, "scmalignantfinder") - theirs(linear)).max(),
        }
        rows.append(row)
    print_table(table := pd.DataFrame(rows))
    return [("scmalignantfinder: largest gap to its package, millionths", table.iloc[:, 1].max(), "<", 10)]


def speed(_: object) -> list[Target]:
    with tempfile.TemporaryDirectory() as name:
        write_input(folder := Path(name), N_CELLS, logged=False)
        genes = json.loads((folder / "about.json").read_text())["genes"]
        arrays = tuple(np.load(folder / f"{part}.npy") for part in ("data", "indices", "indptr"))
    adata = ad.AnnData(sparse.csr_matrix(arrays, shape=(N_CELLS, len(genes))), var=pd.DataFrame(index=genes))

    def seconds(run: Callable[[ad.AnnData], object], repeats: int) -> float:
        times = []
        for _ in range(repeats):
            copy, start = adata.copy(), time.perf_counter()  # Their package normalises in place.
            run(copy)
            times.append(time.perf_counter() - start)
        return float(np.median(times))

    times = {
        model: seconds(lambda data, model=model: ours(data, model), 5)
        for model in ("scmalignantfinder", "sccancer2")
    }
    times["scMalignantFinder's package"] = peer = seconds(their_package(), 3)
    print_table(pd.DataFrame({"call": list(times), f"seconds, {N_CELLS:,} cells": list(times.values())}))
    return [("scmalignantfinder: times faster than its package", peer / times["scmalignantfinder"], ">=", 50)]


def recipes(sets: dict[str, studies.LabelledSet]) -> list[Target]:
    """Five data sets make five folds, so the validation that `train` reports leaves out each in turn."""
    bulk = ad.read_h5ad(studies.DATA / "malignant/bulk/tcga_pairs_10types.h5ad")
    table = pd.DataFrame({"held out": ["all", *TUMOURS, "mean"]})
    for method in ("scmalignantfinder", "sccancer2"):
        datasets = {name: sets[name].adata for name in TUMOURS}
        model = malignant.tl.train(
            datasets, "malignant", method=method, bulk=bulk, cancer_type_key="cancer_type"
        )
        for metric in ("auroc", "balanced_accuracy"):
            values = model.tables["validation"][metric]
            table[f"{method} {metric}"] = [*values, values[1:].mean()]
    print_table(table, digits=2)
    return []


def main() -> None:
    parts = {part.__name__: part for part in (agreement, speed, recipes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    only = parser.parse_args().only
    warnings.simplefilter("ignore", OncoverseWarning)
    sets = {one.name: one for one in studies.load_sets()}
    if targets := [target for name in only for target in parts[name](sets)]:
        check_targets(targets)


if __name__ == "__main__":
    main()
