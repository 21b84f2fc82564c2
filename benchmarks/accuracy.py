"""Accuracy beside aeacus, each study scored by a model trained without it. Run `./run train` first."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from aeacus import Profiler
from report import check_targets, print_table, studies
from sklearn.metrics import roc_auc_score

from oncoverse import malignant

FOLDS = Path(__file__).parents[1] / "build/folds"
TOOLS = ("ours", "aeacus")


def aeacus_scores(file: studies.LabelledSet) -> np.ndarray:
    """Give aeacus its best input: the right scale, and its own upper-case spelling of genes."""
    adata = file.adata.copy()
    adata.var_names = adata.var_names.str.upper()
    if file.scale.startswith("log"):
        adata.X.data = np.expm1(adata.X.data * (np.log(2) if file.scale == "log2" else 1)).astype(np.float32)
    with contextlib.redirect_stdout(io.StringIO()):
        return Profiler(adata, norm_type="cpm_log1p").load().profile().obs["malignancy_score"].to_numpy()


def score(file: studies.LabelledSet) -> pd.DataFrame:
    model = FOLDS / f"{file.study}.npz"
    # The shipped model has seen neither the demo's study nor the Xenium slide.
    malignant.tl.classify(
        file.adata, model="default" if file.study in (studies.DEMO_STUDY, "xenium") else model
    )
    obs = file.adata.obs
    columns = {"ours": obs.malignancy_score, "call": obs.malignancy, "aeacus": aeacus_scores(file)}
    labels = {
        "file": file.name,
        "study": file.study,
        "development": file.study in studies.DEVELOPMENT_STUDIES,
    }
    return (
        obs[["malignant", "epithelial"]]
        .astype(bool)
        .assign(**columns, **labels, genes=file.adata.n_vars)
        .reset_index(drop=True)
    )


def balanced_accuracy(cells: pd.DataFrame, tool: str) -> float:
    """The mean recall of the classes present, at a score of 0.5. A cell without a score is an error."""
    right = np.where(cells.malignant, cells[tool] >= 0.5, cells[tool] < 0.5)
    return float(pd.Series(right).groupby(cells.malignant.to_numpy()).mean().mean())


def summarise(cells: pd.DataFrame) -> pd.Series:
    both = cells.malignant.nunique() == 2
    epithelium = cells[cells.epithelial | cells.malignant]
    decided = cells[cells.call != "uncertain"]
    row = {
        "cells": len(cells),
        "genes": cells.genes.iloc[0],
        "classes": "both" if both else "malignant" if cells.malignant.all() else "normal",
    }
    row |= {f"BA {tool}": balanced_accuracy(cells, tool) for tool in TOOLS}
    for tool in TOOLS:
        row[f"AUROC {tool}"] = roc_auc_score(cells.malignant, cells[tool].fillna(0.5)) if both else np.nan
    for tool in TOOLS:
        enough = (~epithelium.malignant).sum() >= 10 and epithelium.malignant.any()
        row[f"epithelium BA {tool}"] = balanced_accuracy(epithelium, tool) if enough else np.nan
    row["uncertain"] = 1 - len(decided) / len(cells)
    row["wrong among the rest"] = ((decided.call == "malignant") != decided.malignant).mean()
    return pd.Series(row)


def means(by_file: pd.DataFrame) -> pd.DataFrame:
    """Files are averaged within a study, and then studies with equal weight."""
    groups = {
        "all studies": by_file,
        "files with both classes": by_file[by_file.classes == "both"],
        "files with one class": by_file[by_file.classes != "both"],
        "files of 10,000 genes or more": by_file[by_file.genes >= 10_000],
        "files of fewer genes": by_file[by_file.genes < 10_000],
        "development studies": by_file[by_file.development],
        "test studies": by_file[~by_file.development],
    }
    rows = []
    for name, files in groups.items():
        by_study = files.groupby("study")[["BA ours", "BA aeacus"]].mean()
        gain = (by_study["BA ours"] - by_study["BA aeacus"]).to_numpy()
        low, high = np.quantile(
            np.random.default_rng(0).choice(gain, (5000, len(gain))).mean(axis=1), [0.025, 0.975]
        )
        interval = f"{gain.mean():+.3f} ({low:+.3f} to {high:+.3f})"
        rows.append(
            {"mean over": name, "studies": len(gain), **by_study.mean(), "gain (95% bootstrap)": interval}
        )
    return pd.DataFrame(rows)


def calibration(cells: pd.DataFrame) -> pd.DataFrame:
    """In the tumours, with each file weighted equally."""
    cells = cells[cells.groupby("file").malignant.transform("nunique") == 2]
    cells = cells[cells.study != "gambardella2022"].dropna(subset="ours")
    weight = 1 / cells.groupby("file").file.transform("size") / cells.file.nunique()
    bins = pd.cut(cells.ours, [0, 0.1, 0.4, 0.6, 0.9, 1], include_lowest=True, labels=False)
    sums = cells[["ours", "malignant"]].mul(weight, axis=0).assign(weight=weight).groupby(bins).sum()
    return pd.DataFrame(
        {
            "score": np.array(["0 to 0.1", "0.1 to 0.4", "0.4 to 0.6", "0.6 to 0.9", "0.9 to 1"])[sums.index],
            "share of cells": sums.weight,
            "mean score": sums.ours / sums.weight,
            "share malignant": sums.malignant / sums.weight,
        }
    )


def degraded(file: studies.LabelledSet) -> Iterator[tuple[str, ad.AnnData]]:
    """The same cells as users also have them: cut to variable genes, or sequenced less deeply."""
    import scanpy as sc

    logged = file.adata.copy()
    if not file.scale.startswith("log"):
        sc.pp.normalize_total(logged, target_sum=1e4)
        sc.pp.log1p(logged)
    yield "all genes", file.adata
    for n_genes in (5000, 2000, 500):
        variable = sc.pp.highly_variable_genes(logged, n_top_genes=n_genes, inplace=False).highly_variable
        yield f"{n_genes:,} variable genes", file.adata[:, variable.to_numpy()].copy()
    if file.scale == "counts":
        shallow = file.adata.copy()
        sc.pp.downsample_counts(shallow, counts_per_cell=500)
        yield "500 counts a cell", shallow


def stress(files: list[studies.LabelledSet]) -> pd.DataFrame:
    rows = []
    for file in files:
        labels = file.adata.obs.malignant
        if file.adata.n_vars > 10_000 and labels.nunique() == 2 and file.study != "gambardella2022":
            for name, adata in degraded(file):
                cells = score(studies.LabelledSet(file.name, file.study, file.kind, adata, file.scale))
                rows.append(
                    {"input": name} | {f"BA {tool}": balanced_accuracy(cells, tool) for tool in TOOLS}
                )
    by_input = pd.DataFrame(rows).groupby("input", sort=False)
    return by_input.mean().assign(tumours=by_input.size()).reset_index()


def xenium() -> studies.LabelledSet:
    adata = ad.read_h5ad(studies.DATA / "spatial/breast_xenium_sample.h5ad")
    adata.obs["epithelial"] = adata.obs.malignant
    adata.X = adata.X.astype(np.float32)
    return studies.LabelledSet("breast_xenium_sample", "xenium", "cells", adata, "counts")


def main() -> None:
    warnings.simplefilter("ignore")
    files = [*(file for file in studies.load_sets() if file.kind == "cells"), xenium()]
    cells = pd.concat(map(score, files), ignore_index=True)
    by_file = cells.groupby(["development", "study", "file"]).apply(summarise).reset_index()
    print_table(by_file.drop(columns="study"))
    print_table(summary := means(by_file))
    print_table(calibration(cells))
    print_table(stress(files))
    check_targets(
        [
            (f"mean BA, {row['mean over']}", row["BA ours"], ">=", row["BA aeacus"])
            for _, row in summary[:2].iterrows()
        ]
    )


if __name__ == "__main__":
    main()
