"""Copy number beside infercnvpy, then clones and cell states. Exits with 1 on a missed target."""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from report import check_targets, print_table, studies
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from speed import write_input
from tasks import megabytes

from oncoverse import malignant
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression
from oncoverse.core.genes import GeneIndex
from oncoverse.malignant._cnv.positions import gene_positions

Sets = dict[str, studies.LabelledSet]
DESIGN = ("moncada2020_pdac", "moncada2020_pdac_7000genes", "wu2021_breast_cid4465")
HELD_OUT = ("qian2020_ovarian", "tirosh2016_oligodendroglioma", "zilionis2019_nsclc")
# Each with a reference that leaves out some of its cell types.
TUMOUR_FREE = {
    "baron2016_normal_islet": "cell_type == 'macrophage'",
    "li2017_normal_colon": "~epithelial",
    "zheng2017_pbmc": "cell_type == 'naive_T'",
    "puram2017_hnscc_tme": "cell_type == 'Fibroblast'",
    "bassez2021_breast_immune": "cell_type == 'CD4_T'",
}
TUMOUR_REMOVED = {
    "moncada2020_pdac": "~epithelial",
    "wu2021_breast_cid4465": "cell_type == 'T-cells'",
    "qian2020_ovarian": "cell_type == 'T_cell'",
    "tirosh2016_oligodendroglioma": "cell_type == 'Oligodendrocytes (non-malignant)'",
    "zilionis2019_nsclc": "cell_type == 'tT cells'",
}
N_CELLS = 20_000


def inferred(labelled: studies.LabelledSet, reference: str | None, **options: Any) -> ad.AnnData:
    adata = labelled.adata.copy()
    if reference:
        adata.obs["normal"] = adata.obs.eval(reference).astype(str)
        options |= {"reference_key": "normal", "reference_cat": "True"}
    malignant.tl.infer_cnv(adata, scale=labelled.scale, **options)
    return adata


def placed(var: pd.DataFrame) -> pd.DataFrame:
    """infercnvpy has no positions of its own, so it gets ours."""
    genes = GeneIndex(var)
    table = gene_positions(genes).set_index("gene").reindex(genes.gene_of_column).set_axis(var.index)
    return table.assign(end=table.start, chromosome=table.chromosome.astype(object))


def peer_windows(labelled: studies.LabelledSet, key: str, categories: list[str]) -> sparse.csr_matrix:
    import infercnvpy

    expression = Expression(labelled.adata, scale=labelled.scale)
    linear = sparse.csr_matrix(expression.to_csr())
    logged = sparse.csr_matrix(linear.multiply(1e4 / np.maximum(linear.sum(axis=1), 1e-9))).log1p()
    first_columns = np.unique(expression.genes.gene_of_column, return_index=True)[1]
    adata = ad.AnnData(logged, labelled.adata.obs.copy(), placed(labelled.adata.var).iloc[first_columns])
    # Its own default takes the noise from the reference cells alone. Ours takes it from all.
    infercnvpy.tl.infercnv(adata, reference_key=key, reference_cat=categories, noise_reference="all")
    return adata.obsm["X_cnv"]


def auroc(adata: ad.AnnData, scores: object) -> float:
    """A cell without a score counts as a typical one."""
    scores = pd.Series(np.asarray(scores).ravel())
    return roc_auc_score(adata.obs.malignant, scores.fillna(scores.median()))


def tumour_rows(sets: Sets) -> Iterator[dict[str, object]]:
    for name in (*DESIGN, *HELD_OUT):
        labelled, obs = sets[name], sets[name].adata.obs
        obs["kind"] = np.where(obs.malignant, "tumour", "normal")
        commonest = obs.cell_type[~obs.malignant].astype(str).value_counts().index[:3].tolist()
        row: dict[str, object] = {"set": name}
        for label, key, kinds in (("r, one", "kind", ["normal"]), ("r, several", "cell_type", commonest)):
            ours = inferred(labelled, None, reference_key=key, reference_cat=kinds)
            theirs, kept = peer_windows(labelled, key, kinds), ours.obs.cnv_score.notna().to_numpy()
            pair = (windows[kept].toarray().ravel() for windows in (ours.obsm["X_cnv"], theirs))
            row[label] = np.corrcoef(*pair)[0, 1]
            if key == "kind":
                row["infercnvpy"] = auroc(ours, abs(theirs).mean(axis=1))
                row["named"] = auroc(ours, ours.obs.cnv_score)
        adata = inferred(labelled, None)
        score, is_called = adata.obs.cnv_score, adata.obs.cnv_call == "aneuploid"
        is_normal = (~obs.malignant & score.notna()).to_numpy()
        yield row | {
            "automatic": auroc(adata, score),
            "tumour called": is_called[obs.malignant].mean(),
            "normal called": is_called[~obs.malignant].mean(),
            "with depth": stats.spearmanr(score[is_normal], adata.X.getnnz(axis=1)[is_normal])[0],
        }


def sample_rows(sets: Sets) -> Iterator[dict[str, object]]:
    for name in HELD_OUT:
        adata = inferred(sets[name], None, sample_key="sample")
        for sample, status in adata.uns["cnv"]["samples"][["sample", "status"]].to_numpy():
            own = adata[(adata.obs["sample"] == sample) & adata.obs.cnv_score.notna()]
            area = auroc(own, own.obs.cnv_score) if own.obs.malignant.nunique() == 2 else np.nan
            tumour = own.obs[own.obs.malignant]
            yield {"set": name, "sample": sample, "status": status, "AUROC": area} | {
                "tumour cells": len(tumour),
                "of them in the reference": tumour.cnv_reference.sum(),
            }


def tumour_free_rows(sets: Sets) -> Iterator[dict[str, object]]:
    for name, narrow in (TUMOUR_FREE | TUMOUR_REMOVED).items():
        adata = sets[name].adata
        normal = replace(sets[name], adata=adata[~adata.obs.malignant].copy())
        row: dict[str, object] = {"set": name}
        for label, reference in (("called, automatic", None), ("called, narrow reference", narrow)):
            try:
                row[label] = (inferred(normal, reference).obs.cnv_call == "aneuploid").mean()
            except InputError:
                row[label] = "refused"
        yield row


def clone_rows(sets: Sets) -> Iterator[dict[str, object]]:
    lines, pancreas = sets["tian2019_lung_lines"].adata, sets[DESIGN[0]].adata
    borrowed = ad.concat([lines, pancreas[~pancreas.obs.malignant]])
    sets = sets | {"tian2019_lung_lines": studies.LabelledSet("", "", "cells", borrowed, "counts")}
    for name in (*DESIGN, "gambardella2022_breast_lines", "tian2019_lung_lines", HELD_OUT[1]):
        adata = inferred(sets[name], "~malignant")
        malignant.tl.subclones(adata, label_key="malignant", sample_key="sample" if "tian" in name else None)
        obs = adata.obs[adata.obs.subclone.notna()]
        for sample, own in obs.groupby("sample", observed=True) if "tian" in name else [("", obs)]:
            yield {"set": f"{name} {sample}", "labelled": own.cell_type.nunique()} | {
                "found": own.subclone.nunique(),
                "ARI": adjusted_rand_score(own.cell_type, own.subclone),
            }


def cycling_rows(sets: Sets) -> Iterator[dict[str, object]]:
    groups = {
        DESIGN[2]: ("minor.str.contains('Cycling')", "~minor.str.contains('Cycling') & ~malignant"),
        "trapnell2014_normal_myoblast": ("sample.str.contains('72')", "~sample.str.contains('72')"),
    } | dict.fromkeys([*TUMOUR_FREE, "tian2019_lung_lines"], ("malignant | ~malignant",))
    for name, queries in groups.items():
        for query in queries:
            adata = sets[name].adata[sets[name].adata.obs.eval(query, engine="python")].copy()
            row = {"set": name, "cells": query if len(queries) > 1 else "all", "n": adata.n_obs}
            for rule in ("level", "scanpy"):
                malignant.tl.cell_cycle(adata, rule=rule, scale=sets[name].scale)
                row[f"cycling, {rule}"] = adata.obs.cell_cycle.isin(["S", "G2M"]).mean()
            yield row


def stemness_rows(sets: Sets) -> Iterator[dict[str, object]]:
    for name in (DESIGN[0], DESIGN[2], *HELD_OUT):
        adata = sets[name].adata.copy()
        malignant.tl.stemness(adata, scale=sets[name].scale)
        tumour = adata[adata.obs.malignant].copy()
        malignant.tl.stemness(tumour, scale=sets[name].scale)
        row = {"set": name, "with depth": adata.uns["stemness"]["depth_correlation"]}
        row["within the tumour"] = tumour.uns["stemness"]["depth_correlation"]
        if sets[name].scale == "counts":
            before = tumour.obs.stemness.copy()
            tumour.X.data[:] = np.random.default_rng(0).binomial(tumour.X.data.astype(int), 0.25)
            malignant.tl.stemness(tumour)
            row["shift at a quarter of the depth, in SD"] = (
                tumour.obs.stemness - before
            ).mean() / before.std()
        yield row


def time_task(task: str, folder: Path) -> None:
    """Time the first call of this process, on logged input with a quarter of the cells as reference."""
    arrays = tuple(np.load(folder / f"{part}.npy") for part in ("data", "indices", "indptr"))
    var = pd.DataFrame(index=json.loads((folder / "about.json").read_text())["genes"])
    adata = ad.AnnData(sparse.csr_matrix(arrays, shape=(len(arrays[2]) - 1, len(var))), var=var)
    adata.obs["kind"] = np.where(np.arange(adata.n_obs) % 4, "other", "normal")
    infer = malignant.tl.infer_cnv
    if task == "infercnvpy":
        import infercnvpy

        adata.var, infer = placed(var), infercnvpy.tl.infercnv
    before, start = megabytes("VmRSS"), time.perf_counter()
    infer(adata, reference_key="kind", reference_cat="normal")
    print(json.dumps({"seconds": time.perf_counter() - start, "extra MB": megabytes("VmHWM") - before}))


def speed_rows() -> Iterator[dict[str, object]]:
    for n_cells, tasks in ((N_CELLS, ("infer_cnv", "infercnvpy")), (5 * N_CELLS, ("infer_cnv",))):
        with tempfile.TemporaryDirectory() as folder:
            write_input(Path(folder), n_cells, logged=True)
            for task in tasks:
                command = [sys.executable, __file__, "--time", task, folder]
                # Twice, so that the second process finds the kernels compiled.
                for _ in range(2):
                    measured = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
                if task == "infercnvpy":
                    del measured["extra MB"]  # Its work is done in other processes.
                yield {"task": task, "cells": n_cells} | measured


def main(parts: list[str]) -> None:
    tables = {}
    if "accuracy" in parts:
        sets = {labelled.name: labelled for labelled in studies.load_sets()}
        for rows in (tumour_rows, sample_rows, tumour_free_rows, clone_rows, cycling_rows, stemness_rows):
            tables[rows] = pd.DataFrame(rows(sets))
            print_table(tables[rows])
    targets = []
    if tables:
        tumours = tables[tumour_rows]
        called = pd.to_numeric(tables[tumour_free_rows]["called, automatic"], errors="coerce")
        targets += [
            ("lowest correlation with infercnvpy", tumours.filter(like="r, ").min(axis=None), ">=", 0.99),
            ("mean AUROC over infercnvpy's", (tumours.named - tumours.infercnvpy).mean(), ">=", 0.0),
            ("lowest AUROC in one sample", tables[sample_rows].AUROC.min(), ">=", 0.5),
            ("most of a tumour-free set called by default", called.max(), "<", 0.05),
        ]
    if "speed" in parts:
        print_table(speeds := pd.DataFrame(speed_rows()))
        ours, theirs, larger = speeds.seconds
        targets += [
            (f"times faster than infercnvpy on {N_CELLS:,} cells", theirs / ours, ">=", 10),
            ("times longer on five times the cells", larger / ours, "<", 6),
        ]
    check_targets(targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if arguments.time:
        time_task(arguments.time[0], Path(arguments.time[1]))
    else:
        main([arguments.only] if arguments.only else ["accuracy", "speed"])
