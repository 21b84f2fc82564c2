"""Accuracy beside three rivals, each study scored by a model trained without it. Run `./run train` first."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
from callers import OURS, TOOLS, labelled_cells, score
from report import check_targets, print_table, studies
from sklearn.metrics import roc_auc_score

COMPARED = (*OURS, "aeacus")
LINES = ("gambardella2022", "tian2019", "camlu")
# Normal cells that the sources flag neither as epithelial nor as immune or stromal.
OTHER_NORMAL = ("alpha", "beta", "delta", "myoblast")


def balanced_accuracy(cells: pd.DataFrame, tool: str) -> float:
    """The mean recall of the classes present, at a score of 0.5. A cell without a score is an error."""
    if cells[tool].isna().all():
        return np.nan
    right = np.where(cells.malignant, cells[tool] >= 0.5, cells[tool] < 0.5)
    return float(pd.Series(right).groupby(cells.malignant.to_numpy()).mean().mean())


def summarise(cells: pd.DataFrame) -> pd.Series:
    both = cells.malignant.nunique() == 2
    row = {
        "cells": len(cells),
        "genes": cells.genes.iloc[0],
        "classes": "both" if both else "malignant" if cells.malignant.all() else "normal",
    }
    row |= {tool: balanced_accuracy(cells, tool) for tool in TOOLS}
    for tool in TOOLS:
        row[f"AUROC {tool}"] = roc_auc_score(cells.malignant, cells[tool].fillna(0.5)) if both else np.nan
    for tool in OURS:
        decided = cells[cells[f"call {tool}"] != "uncertain"]
        row[f"uncertain {tool}"] = 1 - len(decided) / len(cells)
        row[f"wrong among the rest {tool}"] = (
            (decided[f"call {tool}"] == "malignant") != decided.malignant
        ).mean()
    return pd.Series(row)


def by_file(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.groupby(["development", "study", "file"]).apply(summarise).reset_index()


def means(files: pd.DataFrame, epithelium: pd.DataFrame) -> pd.DataFrame:
    """Files are averaged within a study, and then studies with equal weight."""
    groups = {
        "all cells": files,
        "epithelium alone": epithelium,
        "epithelium, files with both classes": epithelium[epithelium.classes == "both"],
        "files with both classes": files[files.classes == "both"],
        "files of 10,000 genes or more": files[files.genes >= 10_000],
        "files of fewer genes": files[files.genes < 10_000],
        "development studies": files[files.development],
        "test studies": files[~files.development],
    }
    rows = []
    for name, chosen in groups.items():
        by_study = chosen.groupby("study")[list(TOOLS)].mean()
        rows.append({"mean over": name, "studies": len(by_study), **by_study.mean()})
        for tool in OURS:
            gain = (by_study[tool] - by_study.aeacus).to_numpy()
            draws = np.random.default_rng(0).choice(gain, (5000, len(gain))).mean(axis=1)
            rows[-1][f"errors cut {tool}"] = gain.mean() / (1 - by_study.aeacus.mean())
            rows[-1][f"gain {tool}, 95%"] = "{:+.3f} to {:+.3f}".format(*np.quantile(draws, [0.025, 0.975]))
    return pd.DataFrame(rows)


def called_malignant(cells: pd.DataFrame) -> pd.DataFrame:
    """The share of each group that is called malignant; the rivals cut at 0.5."""
    calls = pd.DataFrame(
        {tool: cells[f"call {tool}"] == "malignant" if tool in OURS else cells[tool] >= 0.5 for tool in TOOLS}
    )
    is_stroma = ~(cells.malignant | cells.epithelial | cells.cell_type.isin(OTHER_NORMAL))
    is_free = ~cells.groupby(["file", "sample"]).malignant.transform("any")
    is_free &= cells.groupby(["file", "sample"]).malignant.transform("size") >= 20
    parts = {
        "immune and stromal": calls[is_stroma].groupby(cells.file).mean(),
        "tumour-free": calls[is_free].groupby(cells.study + " " + cells["sample"]).mean(),
        "cancer lines": calls[cells.study.isin(LINES) & cells.malignant].groupby(cells.file).mean(),
    }
    return pd.concat(parts, names=["kind", "group"]).reset_index()


def calibration(cells: pd.DataFrame, tool: str) -> pd.DataFrame:
    """Over every file, weighted equally."""
    cells = cells.dropna(subset=tool)
    weight = 1 / cells.groupby("file").file.transform("size") / cells.file.nunique()
    bins = pd.cut(cells[tool], [0, 0.1, 0.4, 0.6, 0.9, 1], include_lowest=True, labels=False)
    sums = cells[[tool, "malignant"]].mul(weight, axis=0).assign(weight=weight).groupby(bins).sum()
    names = np.array(["0 to 0.1", "0.1 to 0.4", "0.4 to 0.6", "0.6 to 0.9", "0.9 to 1"])
    shares = {"mean score": sums[tool] / sums.weight, "share malignant": sums.malignant / sums.weight}
    return pd.DataFrame({f"score {tool}": names[sums.index], "share of cells": sums.weight} | shares)


def degraded(file: studies.LabelledSet) -> Iterator[tuple[str, ad.AnnData]]:
    """The same cells as users also have them: with fewer genes or counts, or few or no cells of a kind."""
    import scanpy as sc

    adata, rng = file.adata, np.random.default_rng(0)
    logged = adata.copy()
    if not file.scale.startswith("log"):
        sc.pp.normalize_total(logged, target_sum=1e4)
        sc.pp.log1p(logged)
    yield "all genes", adata
    for n_genes in (5000, 2000, 500):
        variable = sc.pp.highly_variable_genes(logged, n_top_genes=n_genes, inplace=False).highly_variable
        yield f"{n_genes:,} variable genes", adata[:, variable.to_numpy()].copy()
    for n_genes in (5000, 1000):
        yield f"{n_genes:,} random genes", adata[:, np.sort(rng.choice(adata.n_vars, n_genes, False))].copy()
    if file.scale == "counts":
        shallow = adata.copy()
        sc.pp.downsample_counts(shallow, counts_per_cell=500)
        yield "500 counts a cell", shallow
    is_malignant = adata.obs.malignant.to_numpy(bool)
    turn = pd.Series(rng.random(adata.n_obs)).groupby([adata.obs["sample"].to_numpy(), is_malignant]).rank()
    yield "malignant cells alone", adata[is_malignant].copy()
    yield "normal cells alone", adata[~is_malignant].copy()
    yield "three malignant cells a sample", adata[~is_malignant | (turn <= 3).to_numpy()].copy()


def stress(files: list[studies.LabelledSet]) -> pd.DataFrame:
    rows = []
    for file in files:
        if file.adata.n_vars > 10_000 and file.adata.obs.malignant.nunique() == 2 and file.study not in LINES:
            for name, adata in degraded(file):
                cells = score(replace(file, adata=adata), COMPARED)
                rows.append({"input": name} | {tool: balanced_accuracy(cells, tool) for tool in COMPARED})
    by_input = pd.DataFrame(rows).groupby("input", sort=False)
    return by_input.mean().assign(tumours=by_input.size()).reset_index()


def main() -> None:
    warnings.simplefilter("ignore")
    sets = labelled_cells()
    cells = pd.concat(map(score, sets), ignore_index=True)
    epithelium = cells[cells.epithelial]
    epithelium = epithelium[epithelium.groupby(["file", "malignant"]).file.transform("size") >= 10]
    files, epithelial_files = by_file(cells), by_file(epithelium)
    print_table(files.drop(columns="study"))
    print_table(epithelial_files[["file", "cells", "classes", *TOOLS]])
    print_table(summary := means(files, epithelial_files))
    print_table(called := called_malignant(cells))
    for tool in OURS:
        print_table(calibration(cells, tool))
    print_table(stress(sets))
    summary, called = summary.set_index("mean over"), called.groupby("kind")
    targets = []
    for tool in OURS:
        shares = called[tool].agg(["mean", "min", "max"])
        targets += [
            *(
                (f"{tool}: errors cut, {name}", summary.loc[name, f"errors cut {tool}"], ">=", 0.25)
                for name in summary.index[:3]
            ),
            (f"{tool}: 302-gene panel", files.loc[files.genes == 302, tool].item(), ">=", 0.85),
            (
                f"{tool}: immune and stromal, mean of files",
                shares.loc["immune and stromal", "mean"],
                "<",
                0.01,
            ),
            (f"{tool}: worst tumour-free sample", shares.loc["tumour-free", "max"], "<", 0.05),
            (f"{tool}: worst set of cancer lines", shares.loc["cancer lines", "min"], ">=", 0.95),
        ]
    check_targets(targets)


if __name__ == "__main__":
    main()
