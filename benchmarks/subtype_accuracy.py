"""The built-in reference on studies and lineages that it did not see. Needs `./run train -- subtype` first.

Exits with 1 if a target is missed.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from report import check_targets, print_table
from scipy import sparse

from oncoverse import subtype
from oncoverse.core.errors import OncoverseWarning
from oncoverse.subtype._names import LINEAGES, UNKNOWN
from oncoverse.subtype._vocabulary import tree

sys.path.insert(0, str(Path(__file__).parents[1] / "packages/subtype/training"))
from sources import DATA, DEMO_STUDY, DEVELOPMENT_STUDIES, Source, fold_path, load_sources

TREE = tree()
GROUPS = {
    "CD4, CD8, Treg": (["conventional CD4 T cell", "CD8 T cell", "Treg"], 0.90),
    "dendritic subtypes": (["cDC1", "cDC2", "LAMP3 DC", "pDC"], 0.95),
}
MIN_CELLS = 20
PANEL = "wu2021_breast_panel302"


def as_cells(source: Source) -> ad.AnnData:
    """Give the labelled cells, with `truth` and `lineage`. A profile gives 30 cells of 2,500 UMIs."""
    adata = source.adata.copy()
    adata.obs = pd.DataFrame({"truth": np.array([*TREE.names, UNKNOWN, ""])[source.nodes]}, adata.obs_names)
    adata.obs["lineage"] = adata.obs.truth.map(subtype.datasets.vocabulary().lineage).fillna(UNKNOWN)
    adata, scale = adata[adata.obs.truth != ""].copy(), source.scale
    if source.kind == "profiles":
        rows, rng = np.repeat(range(adata.n_obs), 30), np.random.default_rng(0)
        shares = adata.X.astype(float) / adata.X.sum(axis=1, keepdims=True, dtype=float)
        counts = sparse.csr_matrix(rng.multinomial(2500, shares[rows]), dtype=np.float32)
        adata, scale = (
            ad.AnnData(counts, adata.obs.iloc[rows].set_axis(map(str, range(len(rows)))), adata.var),
            "counts",
        )
    adata.uns = {"study": source.study, "scale": scale}
    return adata


def annotated(adata: ad.AnnData, left_out: str | None = None, **options: object) -> pd.DataFrame:
    options.setdefault("references", fold_path(left_out or adata.uns["study"]))
    subtype.tl.annotate(adata, scale=adata.uns["scale"], **options)
    return adata.obs.astype({"tme_lineage": str, "tme_subtype": str})


def grades(labels: pd.Series, truth: pd.Series) -> dict[str, np.ndarray]:
    """A label is right if it is the truth or lies under it, and coarser if it is an ancestor of the truth."""
    ours, theirs = TREE.names.get_indexer(labels), TREE.names.get_indexer(truth)
    right = (ours >= 0) & TREE.within[ours, theirs]
    coarser = (ours >= 0) & TREE.within[theirs, ours] & ~right
    return {"right": right, "coarser": coarser, "wrong or unknown": ~(right | coarser)}


def lineage_row(name: str, adata: ad.AnnData) -> dict[str, object]:
    ours, theirs = annotated(adata), annotated(adata, references="sccancer2")
    known = ours.lineage != UNKNOWN
    return {
        "cells": name + " (development)" * (adata.uns["study"] in DEVELOPMENT_STUDIES),
        "study": adata.uns["study"],
        "n": known.sum(),
        "right": (ours.tme_lineage == ours.lineage)[known].mean(),
        "unknown": (ours.tme_lineage == UNKNOWN)[known].mean(),
        "scCancer2 right": (theirs.tme_lineage == ours.lineage)[known].mean(),
    }


def other_type_rows(name: str, adata: ad.AnnData) -> Iterator[dict[str, object]]:
    if (other := (adata.obs.lineage == UNKNOWN).to_numpy()).sum() >= 10:
        caught = (
            annotated(adata, **options).tme_lineage[other] == UNKNOWN
            for options in ({}, {"references": "sccancer2"})
        )
        yield {"cells": name, "n": other.sum()} | dict(
            zip(("unknown", "scCancer2 unknown"), map(np.mean, caught), strict=True)
        )


def removal_row(lineage: str, files: dict[str, ad.AnnData]) -> dict[str, object]:
    caught = {
        name: annotated(adata[own].copy(), lineage).tme_lineage == UNKNOWN
        for name, adata in files.items()
        if (own := adata.obs.lineage == lineage).sum() >= MIN_CELLS
    }
    shares = pd.Series({name: cells.mean() for name, cells in caught.items()})
    pooled = pd.concat(caught.values())
    return {"removed": lineage, "cells": len(pooled), "unknown": pooled.mean(), "files": len(shares)} | {
        "mean of files": shares.mean(),
        "lowest file": shares.min(),
    }


def clustered(adata: ad.AnnData) -> ad.AnnData:
    """Add `obs["leiden"]`, from a plain scanpy pipeline with small clusters."""
    work = adata.copy()
    if adata.uns["scale"] == "counts":
        sc.pp.normalize_total(work)
        sc.pp.log1p(work)
    sc.pp.highly_variable_genes(work, n_top_genes=2000, subset=True)
    sc.pp.scale(work, max_value=10)
    sc.pp.pca(work, 30)
    sc.pp.neighbors(work)
    sc.tl.leiden(work, resolution=3, flavor="igraph", n_iterations=2)
    adata.obs["leiden"] = work.obs["leiden"]
    return adata


def group_rows(name: str, adata: ad.AnnData) -> Iterator[dict[str, object]]:
    for group, (members, _) in GROUPS.items():
        adata.obs["truth_subtype"] = adata.obs.truth
        truth = subtype.get.rolled_up(adata, members, key="truth").astype(str)
        if (cells := truth.isin(members)).sum() >= MIN_CELLS and truth[cells].nunique() == len(members):
            variants = {
                "forced": annotated(adata, min_confidence=0),
                "voted": annotated(clustered(adata), cluster_key="leiden"),
                "scCancer2": annotated(adata, references="sccancer2"),
            }
            default = grades(annotated(adata).tme_subtype[cells], truth[cells])
            yield (
                {"task": group, "cells": name, "n": cells.sum()}
                | {grade: share.mean() for grade, share in default.items()}
                | {
                    way: grades(obs.tme_subtype[cells], truth[cells])["right"].mean()
                    for way, obs in variants.items()
                }
            )


def subtype_rows(name: str, adata: ad.AnnData) -> Iterator[dict[str, object]]:
    depth = TREE.depth[TREE.names.get_indexer(adata.obs.truth)]
    if (cells := (depth > 0) & adata.obs.lineage.isin(LINEAGES[:-1])).sum() >= 100:
        ours, theirs = (
            grades(annotated(adata, **options).tme_subtype[cells], adata.obs.truth[cells])
            for options in ({}, {"references": "sccancer2"})
        )
        yield (
            {"cells": name, "n": cells.sum()}
            | {grade: share.mean() for grade, share in ours.items()}
            | {f"scCancer2 {grade}": theirs[grade].mean() for grade in ("right", "wrong or unknown")}
        )


def calibration(files: dict[str, ad.AnnData]) -> pd.DataFrame:
    """Only a cell whose source names a finest subtype can grade every label, however fine."""
    obs = pd.concat(map(annotated, files.values()), keys=list(files)).query("tme_subtype != @UNKNOWN")
    finest = obs.truth.isin(TREE.names.delete(TREE.parents[TREE.parents >= 0])) & (
        obs.lineage != "epithelial"
    )
    finest = obs[finest].drop(PANEL, level=0)
    parts = {
        "lineage": (obs.tme_lineage_confidence, obs.tme_lineage == obs.lineage),
        "subtype": (finest.tme_confidence, ~grades(finest.tme_subtype, finest.truth)["wrong or unknown"]),
    }
    table = pd.concat(
        pd.DataFrame({"label": label, "confidence": confidence.astype(float), "right": right})
        for label, (confidence, right) in parts.items()
    )
    bins = pd.cut(
        table.confidence,
        [0, 0.7, 0.9, 0.99, 1],
        labels=["0.5 to 0.7", "0.7 to 0.9", "0.9 to 0.99", "over 0.99"],
    )
    groups = table.groupby(["label", bins.rename("range")], observed=True)
    return groups.agg(
        n=("right", "size"), confidence=("confidence", "mean"), right=("right", "mean")
    ).reset_index()


def xenium() -> ad.AnnData:
    """An imaging panel, of a study that no reference was trained on."""
    adata = ad.read_h5ad(DATA / "spatial/breast_xenium_sample.h5ad")
    lineage = {
        "Fibroblasts": "fibroblast",
        "Breast cancer": "epithelial",
        "T cells": "T/NK",
        "B cells": "B/plasma",
    }
    adata.obs["lineage"] = adata.obs["annotation"].astype(str).map(lineage)
    adata.uns = {"study": DEMO_STUDY, "scale": "counts"}
    return adata


def main() -> None:
    for category in (OncoverseWarning, UserWarning):
        warnings.simplefilter("ignore", category)
    sources = [one for one in load_sources(with_protein_atlas=False) if fold_path(one.study).exists()]
    if not sources:
        raise SystemExit("Run `./run train -- subtype` first.")
    real = {one.name: as_cells(one) for one in sources if one.kind == "cells"}
    simulated = {f"{one.name}, simulated": as_cells(one) for one in sources if one.kind == "profiles"}
    panel = real[PANEL].var_names
    cut = {
        f"{name}, cut to the panel": real[name][:, real[name].var_names.isin(panel)].copy()
        for name in (
            "bassez2021_breast_immune",
            "qian2020_ovarian",
            "zilionis2019_lung_mixed",
            "puram2017_headneck",
        )
    }

    def rows(function: object, files: dict[str, ad.AnnData]) -> pd.DataFrame:
        return pd.DataFrame(row for name, adata in files.items() for row in function(name, adata))

    def lineage_table(files: dict[str, ad.AnnData]) -> pd.DataFrame:
        return pd.DataFrame(lineage_row(*item) for item in files.items()).dropna()

    lineages, groups = lineage_table(real | simulated), rows(group_rows, real)
    removal = pd.DataFrame(removal_row(lineage, real) for lineage in LINEAGES)
    for table in (
        lineages.drop(columns="study"),
        lineage_table(cut | {"Xenium, 380 genes (development)": xenium()}).drop(columns="study"),
        removal,
        rows(other_type_rows, real),
        groups,
        rows(subtype_rows, real),
        calibration(real),
    ):
        print_table(table)
    check_targets(
        [(f"lineage, {row.cells}", row.right, ">=", 0.97) for row in lineages.itertuples()]
        + [(f"unknown without {row.removed}", row.unknown, ">=", 0.8) for row in removal.itertuples()]
        + [(f"{row.task}, {row.cells}", row.right, ">=", GROUPS[row.task][1]) for row in groups.itertuples()]
    )


if __name__ == "__main__":
    main()
