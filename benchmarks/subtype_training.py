"""Trained references beside CellTypist and a linear SVM. Exits with 1 if a target is missed.

CellTypist takes about ten minutes over the accuracy tasks, so `--cache FOLDER` keeps the peers' calls.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import subtype_training_tasks as tasks
from report import check_targets, print_table, studies
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from oncoverse import subtype

Targets = list[tuple[str, float, str, float]]
Caller = Callable[[ad.AnnData, ad.AnnData], np.ndarray]
# Run in a new process: a tool's import, its first call and, unless that was long, two more.
TIMER = """
import json, sys, time, anndata
adata, marks = anndata.read_h5ad(sys.argv[2]), [time.perf_counter()]
if sys.argv[1] == "ours":
    from oncoverse.subtype.tl import train
else:
    from celltypist import train
marks.append(time.perf_counter())
while len(marks) < 5 and marks[-1] - marks[1] < 15:
    train(adata, "label")
    marks.append(time.perf_counter())
print(json.dumps(marks))
"""


def annotated(reference: subtype.Reference, adata: ad.AnnData) -> pd.DataFrame:
    adata = adata.copy()
    subtype.tl.annotate(adata, references=[reference])
    return pd.DataFrame({"call": adata.obs.tme_subtype.astype(str), "confidence": adata.obs.tme_confidence})


def celltypist_calls(train: ad.AnnData, test: ad.AnnData) -> np.ndarray:
    import celltypist

    return (
        celltypist.annotate(test, celltypist.train(train, "label")).predicted_labels.iloc[:, 0].to_numpy(str)
    )


def svm(**options: object) -> Caller:
    model = LinearSVC(random_state=0, **options)
    return lambda train, test: model.fit(train.X, train.obs.label.to_numpy(str)).predict(test.X)


PEERS = {"CellTypist": celltypist_calls, "SVM": svm(), "balanced SVM": svm(C=0.01, class_weight="balanced")}


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def macro_f1(truth: np.ndarray, calls: np.ndarray) -> float:
    return f1_score(truth, calls, labels=np.unique(truth), average="macro")


def doubt(result: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    known, is_right = result.call.to_numpy(str) != "unknown", result.call.to_numpy(str) == truth
    error = calibration_error(result.confidence.to_numpy()[known], is_right[known])
    return {"unknown": 1 - known.mean(), "calibration error": error}


def compare(name: str, task: tasks.Task, cache: Path) -> dict[str, object]:
    adata = tasks.cells_of(task)
    folds = [(adata[train].copy(), adata[test].copy()) for train, test in tasks.folds_of(task, adata)]
    truth = np.concatenate([test.obs.label.to_numpy(str) for _, test in folds])
    if not (file := cache / f"{name}.npz").exists():
        np.savez(
            file, **{peer: np.concatenate([call(*fold) for fold in folds]) for peer, call in PEERS.items()}
        )
    ours = pd.concat([annotated(subtype.tl.train(train, "label"), test) for train, test in folds])
    calls = {"oncoverse": ours.call.to_numpy(str), **np.load(file)}
    f1 = {key: macro_f1(truth, call) for key, call in calls.items()}
    f1["SVM"] = max(f1["SVM"], f1.pop("balanced SVM"))
    shape = {"task": name, "cells": len(truth), "labels": len(set(truth))}
    return shape | f1 | doubt(ours, truth)


def accuracy(cache: Path) -> Targets:
    targets: Targets = []
    for half, chosen in {"development": tasks.DEVELOPMENT, "held out": tasks.HELD_OUT}.items():
        rows = [compare(name, task, cache) for name, task in chosen.items()]
        mean = pd.DataFrame(rows).iloc[:, 3:].mean()
        print_table(pd.DataFrame([*rows, {"task": f"Mean, {half}", "cells": "", "labels": "", **mean}]))
        targets += [
            (f"{half}: macro-F1 over {k}", mean.oncoverse - mean[k], ">=", 0.02)
            for k in ("CellTypist", "SVM")
        ]
        targets.append((f"{half}: known cells called unknown", mean.unknown, "<", 0.01))
    return targets


def fewer_genes() -> None:
    """Label a random share of the genes, beside a reference that was trained on just those."""
    rows = []
    for name in ("Bassez, subtypes", "Zilionis, dendritic (inDrop)", "Wu, 302 genes"):
        adata = tasks.cells_of(task := tasks.HELD_OUT[name])
        folds = [(adata[train].copy(), adata[test]) for train, test in tasks.folds_of(task, adata)]
        truth = np.concatenate([test.obs.label.to_numpy(str) for _, test in folds])
        whole = [subtype.tl.train(train, "label") for train, _ in folds]
        for share in (0.5, 0.15):
            genes = np.random.default_rng(0).random(adata.n_vars) < share
            cut = [subtype.tl.train(train[:, genes], "label", scale="log1p") for train, _ in folds]
            ours, retrained = (
                pd.concat(
                    [
                        annotated(made, test[:, genes])
                        for made, (_, test) in zip(references, folds, strict=True)
                    ]
                )
                for references in (whole, cut)
            )
            row = {"task": name, "genes": genes.sum(), "macro-F1": macro_f1(truth, ours.call.to_numpy(str))}
            row["trained on those genes"] = macro_f1(truth, retrained.call.to_numpy(str))
            rows.append(row | doubt(ours, truth))
    print_table(pd.DataFrame(rows))


def transfer(_: Path) -> Targets:
    """Label other studies, cell types that training lacked, and fewer genes. These have no targets."""
    wu = tasks.cells_of(tasks.Task(tasks.WU, "major"))
    folder = studies.DATA / "subtype/centroids"
    profiles = pd.read_csv(folder / "wu2021_breast.tsv.gz", sep="\t", index_col=0)
    lineage_of_state = pd.read_csv(folder / "wu2021_breast.labels.tsv", sep="\t", index_col=0).lineage
    dendritic = {
        "c3_cDC1_CLEC9A": "tDC1",
        "c11_cDC2_CD1C": "tDC2",
        "c0_DC_LAMP3": "tDC3",
        "c4_DCs_pDC_IRF7": "tpDC",
    }
    dendritic = {f"Myeloid_{state}": label for state, label in dendritic.items()}
    from_cells = subtype.tl.train(wu, "major"), wu.obs.groupby("major", observed=True).lineage.first()
    from_profiles = subtype.tl.train(profiles), lineage_of_state
    cases = [
        (source, *made, file, "lineage")
        for source, made in {"Wu cells": from_cells, "Wu profiles": from_profiles}.items()
        for file in (tasks.BASSEZ, tasks.ZILIONIS, tasks.LI, tasks.PANEL)
        if made is from_cells or file != tasks.PANEL  # The profiles include the panel's cells.
    ]
    cases.append(
        ("Wu profiles", subtype.tl.train(profiles[list(dendritic)]), dendritic, tasks.DENDRITIC, "subtype")
    )
    rows = []
    for source, reference, meaning, file, key in cases:
        adata = tasks.logged(tasks.read(file))
        result = annotated(reference, adata)
        is_right = result.call.map(dict(meaning)).to_numpy(str) == adata.obs[key].to_numpy(str)
        rows.append((source, Path(file).name, key, is_right.mean(), np.mean(result.call == "unknown")))
    print_table(pd.DataFrame(rows, columns=["trained on", "labelled", "judged on", "accuracy", "unknown"]))

    rows = []
    for file, key in [(tasks.BASSEZ, "subtype"), (tasks.ZILIONIS, "major"), (tasks.PANEL, "subtype")]:
        adata = tasks.cells_of(tasks.Task(file, key))
        caught = [
            [np.mean(annotated(reference, adata[is_new]).call == "unknown") for reference in references]
            for is_new in (adata.obs.lineage == lineage for lineage in adata.obs.lineage.unique())
            for references in [[subtype.tl.train(adata[~is_new], "label", lineage=k) for k in (None, "any")]]
        ]
        rows.append((Path(file).name, len(caught), *np.mean(caught, axis=0)))
    print_table(pd.DataFrame(rows, columns=["data", "lineages left out", "unknown", "with lineage='any'"]))
    fewer_genes()
    return []


def speed(_: Path) -> Targets:
    rows, targets, rng = [], [], np.random.default_rng(0)
    wu = tasks.read(tasks.WU)
    inputs = {}
    for n_cells in (1000, 20_000):
        # Real cells, each molecule kept with probability 0.8 so that no two are the same.
        adata = wu[np.resize(rng.permutation(wu.n_obs), n_cells)].copy()
        adata.X.data = rng.binomial(adata.X.data.astype(int), 0.8).astype(np.float32)
        adata.X.eliminate_zeros()
        adata.obs = pd.DataFrame({"label": adata.obs.major.to_numpy()}, index=np.arange(n_cells).astype(str))
        inputs[f"{n_cells:,} cells, all genes"] = tasks.logged(adata)
    inputs["15,632 cells, 302 genes"] = tasks.cells_of(tasks.Task(tasks.PANEL))
    subtype.tl.train(inputs["1,000 cells, all genes"], "label")  # Compile, as the first use ever does.
    for case, adata in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(path := f"{folder}/cells.h5ad")
            seconds = {}
            for tool in ("ours", "CellTypist"):
                done = subprocess.run(
                    [sys.executable, "-c", TIMER, tool, path], capture_output=True, check=True
                )
                importing, first, *later = np.diff(json.loads(done.stdout.splitlines()[-1]))
                seconds[tool] = {"import": importing, "first": first, "later": min(later or [first])}
        rows.append(
            {"case": case} | {f"{tool} {k} s": v for tool in seconds for k, v in seconds[tool].items()}
        )
        for call in ("first", "later"):
            ratio = seconds["CellTypist"][call] / seconds["ours"][call]
            targets.append((f"{case}, {call} call: times faster", ratio, ">=", 10))
    print_table(pd.DataFrame(rows), 2)
    return targets


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, transfer, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        cache = options.cache or Path(folder)
        cache.mkdir(parents=True, exist_ok=True)
        targets = [target for name in options.only for target in parts[name](cache)]
    if targets:
        check_targets(targets)


if __name__ == "__main__":
    main()
