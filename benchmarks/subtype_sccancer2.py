"""scCancer2's subtype method on real cells: the published atlases, the recipe, its marker rule and its speed.

Needs CellTypist. Exits with 1 if a target is missed.
"""

import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import subtype_training_tasks as tasks
from report import check_targets, print_table, studies
from sklearn.metrics import f1_score

from oncoverse import subtype
from oncoverse.core.errors import OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.subtype._markers import resolve_markers
from oncoverse.subtype._names import UNKNOWN, Reason
from oncoverse.subtype._references.base import Annotation, Query, Reference
from oncoverse.subtype._training.multinomial import fit_multinomial
from oncoverse.subtype._vocabulary import harmonised, tree

FILES = sorted(f"subtype/cells/{path.stem}" for path in (studies.DATA / "subtype/cells").glob("*.h5ad"))
MARKERS = studies.DATA / "subtype/markers/sccancer2"
WITHIN_STUDY = (
    *("Wu, subtypes", "Wu, fibroblasts", "Wu, endothelium", "Wu, myeloid", "Wu, T and NK"),
    *("Bassez, subtypes", "Zilionis, dendritic (inDrop)", "Puram (Smart-seq2)"),
)
ALL_TASKS = tasks.DEVELOPMENT | tasks.HELD_OUT


def published(file: str, genes: pd.Index | None = None) -> dict[str, object]:
    """Grade the lineages, then the consensus within the true lineages, on cells with a known subtype."""
    adata = tasks.read(file)
    adata = adata[
        adata.obs.lineage != "other", slice(None) if genes is None else adata.var_names.isin(genes)
    ].copy()
    subtype.tl.annotate(adata, references="sccancer2")
    subtype.tl.annotate(adata, references="sccancer2", lineage_key="lineage", key_added="given")
    name, subtypes = file.rpartition("/")[2], tree()
    truth = subtypes.names.get_indexer(adata.obs.subtype.astype(str).map(harmonised(name)))
    ours = subtypes.names.get_indexer(adata.obs.given_subtype.astype(str))
    graded = (truth >= 0) & (subtypes.depth[truth] > 0) & (adata.obs.lineage != "epithelial").to_numpy()
    right = (ours >= 0) & subtypes.within[ours, truth]
    coarser = (ours >= 0) & subtypes.within[truth, ours] & ~right
    return {
        "cells": name + ("" if genes is None else ", cut to the panel"),
        "lineage right": np.mean(adata.obs.tme_lineage.astype(str) == adata.obs.lineage.astype(str)),
        "lineage unknown": np.mean(adata.obs.tme_lineage == UNKNOWN),
        "subtypes graded": int(graded.sum()),
        "right": right[graded].mean(),
        "coarser": coarser[graded].mean(),
        "wrong": 1 - (right | coarser)[graded].mean(),
    }


def fit(adata: ad.AnnData, markers: str | None = None, gene_selection: str = "entropy") -> Reference:
    expression = Expression(adata, scale="log1p")
    genes = adata.var_names[np.unique(expression.genes.gene_of_column, return_index=True)[1]].tolist()
    codes, labels = pd.factorize(adata.obs["label"])
    sets = markers and resolve_markers(MARKERS / f"{markers}_markers.txt", expression, genes)
    options = {"name": "recipe", "markers": sets, "gene_selection": gene_selection}
    return fit_multinomial(expression.to_csr(), genes, codes, list(labels), **options)


def predict(reference: Reference, adata: ad.AnnData) -> Annotation:
    return reference.predict(Query(Expression(adata, scale="log1p")))


def cross_validated(task: tasks.Task, **options: str) -> dict[str, float]:
    """Unknown cells count as wrong. The calibration error is over ten bins of the labelled cells."""
    adata = tasks.cells_of(task)
    truth = adata.obs["label"].to_numpy(object)
    labels, confidence = truth.copy(), np.empty(len(truth))
    for train, test in tasks.folds_of(task, adata):
        result = predict(fit(adata[train].copy(), **options), adata[test].copy())
        labels[test], confidence[test] = result.labels, result.confidence
    known = labels != UNKNOWN
    gaps = np.bincount((confidence[known] * 9.999).astype(int), (confidence - (labels == truth))[known])
    return {
        "accuracy": np.mean(labels == truth),
        "macro-F1": f1_score(truth, labels, labels=np.unique(truth), average="macro"),
        "unknown": 1 - known.mean(),
        "calibration error": np.abs(gaps).sum() / known.sum(),
    }


def marker_rule(study: str, markers: str) -> dict[str, object]:
    task = ALL_TASKS[f"{study}, T and NK"]
    others = tasks.cells_of(ALL_TASKS[f"{study}, myeloid"])
    rejected = predict(fit(tasks.cells_of(task), markers), others).reason == Reason.NO_MARKER_EXPRESSED
    with_markers = cross_validated(task, markers=markers)
    return {
        "T cells": study,
        "markers": markers,
        "accuracy without": cross_validated(task)["accuracy"],
        "accuracy with": with_markers["accuracy"],
        "T cells unknown": with_markers["unknown"],
        "myeloid cells rejected": rejected.mean(),
    }


def training_ratio() -> float:
    import celltypist

    adata = tasks.cells_of(ALL_TASKS["Wu, subtypes"])
    seconds = []
    for train in (lambda: fit(adata), lambda: celltypist.train(adata, "label")):
        start = time.perf_counter()
        train()
        seconds.append(time.perf_counter() - start)
    print(f"\nTraining on {adata.n_obs:,} cells: {seconds[0]:.2f} s; CellTypist {seconds[1]:.1f} s")
    return seconds[1] / seconds[0]


def main() -> None:
    warnings.simplefilter("ignore", OncoverseWarning)  # The panels are known to lack genes.
    panel = tasks.read(tasks.PANEL).var_names
    cut = [published(file, panel) for file in (tasks.BASSEZ, tasks.WU, tasks.DENDRITIC)]
    print_table(pd.DataFrame([*map(published, FILES), *cut]), 2)
    table = pd.DataFrame({name: cross_validated(ALL_TASKS[name]) for name in WITHIN_STUDY}).T
    table.loc["mean"] = table.mean()
    print_table(table.reset_index(names="task"), 2)
    files = ("T_cell_breast", "T_cell_liver", "T_cell_colorectal2021")
    print_table(pd.DataFrame(marker_rule(study, file) for study in ("Wu", "Bassez") for file in files), 2)
    check_targets([("training, times faster than CellTypist", training_ratio(), ">=", 10)])


if __name__ == "__main__":
    main()
