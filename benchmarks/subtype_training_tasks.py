"""The tasks on which trained references are compared, and their folds. No cell is in both halves."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import anndata as ad
import numpy as np
from report import studies
from scipy import sparse
from sklearn.model_selection import GroupKFold, StratifiedKFold

N_FOLDS = 5
WU, PANEL = "subtype/cells/wu2021_breast_cid4465", "subtype/cells/wu2021_breast_panel302"
BASSEZ, DENDRITIC = "subtype/cells/bassez2021_breast_immune", "subtype/cells/zilionis2019_lung_dc"
PURAM, ZILIONIS = "subtype/cells/puram2017_headneck", "subtype/cells/zilionis2019_lung_mixed"
ZHENG, QIAN = "malignant/zheng2017_pbmc", "malignant/qian2020_ovarian"
LI = "subtype/cells/li2017_colon_mucosa"
LOGGED = {BASSEZ: np.log(2), PURAM: np.log(2), ZILIONIS: 1.0}


class Task(NamedTuple):
    file: str
    label: str = "subtype"
    cells: str | None = None  # A query on obs.
    by_sample: bool = False


# The method was designed on these.
DEVELOPMENT = {
    "Wu, subtypes": Task(WU),
    "Wu, minor types": Task(WU, "minor"),
    "Wu, major types": Task(WU, "major"),
    "Wu, fibroblasts": Task(WU, cells="lineage == 'fibroblast'"),
    "Wu, endothelium": Task(WU, cells="lineage == 'endothelial'"),
    "Wu, myeloid": Task(WU, cells="lineage == 'myeloid'"),
    "Wu, T and NK": Task(WU, cells="lineage == 'T/NK'"),
    "Zheng, blood": Task(ZHENG, "cell_type"),
    "Zheng, T": Task(ZHENG, "cell_type", "cell_type.str.contains('_T')"),
    "Moncada, 7,000 genes": Task("malignant/moncada2020_pdac_7000genes", "cell_type"),
    "Moncada, all genes": Task("malignant/moncada2020_pdac", "cell_type"),
    "Puram (Smart-seq2)": Task(PURAM),
    "Tian, cell lines": Task("malignant/tian2019_lung_lines", "cell_type"),
    "Qian, by sample": Task(QIAN, "cell_type", by_sample=True),
    "Xenium, 380 genes": Task("spatial/breast_xenium_sample", "annotation"),
}
HELD_OUT = {
    "Bassez, subtypes": Task(BASSEZ),
    "Bassez, T and NK": Task(BASSEZ, cells="lineage == 'T/NK'"),
    "Bassez, B and plasma": Task(BASSEZ, cells="lineage == 'B/plasma'"),
    "Bassez, myeloid": Task(BASSEZ, cells="lineage == 'myeloid'"),
    "Zilionis, dendritic (inDrop)": Task(DENDRITIC),
    "Zilionis, dendritic, by sample": Task(DENDRITIC, by_sample=True),
    "Zilionis, subtypes": Task(ZILIONIS),
    "Zilionis, major types": Task(ZILIONIS, "major"),
    "Wu, 302 genes": Task(PANEL),
    "Wu, 302 genes, by sample": Task(PANEL, by_sample=True),
    "Gambardella, cell lines": Task("malignant/gambardella2022_breast_lines", "cell_type"),
    "Li, colon (Fluidigm)": Task(LI),
    "Baron, islets, by sample": Task("malignant/baron2016_normal_islet", "cell_type", by_sample=True),
    "Tirosh, glioma (Smart-seq2)": Task("malignant/tirosh2016_oligodendroglioma", "cell_type"),
}


@cache
def read(file: str) -> ad.AnnData:
    """Give a file's cells on a linear scale."""
    adata = ad.read_h5ad(studies.DATA / f"{file}.h5ad")
    adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
    if file in LOGGED:
        adata.X.data = np.expm1(adata.X.data * np.float32(LOGGED[file]))
    return adata[adata.X.getnnz(axis=1) > 0].copy()


def logged(adata: ad.AnnData) -> ad.AnnData:
    """Give log1p of counts per 10,000, which every method is handed."""
    matrix = adata.X.copy()
    matrix.data = np.log1p(matrix.data * np.repeat(1e4 / matrix.sum(axis=1).A1, np.diff(matrix.indptr)))
    return ad.AnnData(matrix, obs=adata.obs.copy(), var=adata.var[[]])


def cells_of(task: Task) -> ad.AnnData:
    """Give the task's cells, with `obs["label"]`. A label needs a cell for each fold."""
    adata = read(task.file)
    adata = logged(adata[adata.obs.eval(task.cells).to_numpy(bool)] if task.cells else adata)
    labels = adata.obs["label"] = adata.obs[task.label].astype(str)
    return adata[labels.map(labels.value_counts()).to_numpy() >= N_FOLDS].copy()


def folds_of(task: Task, adata: ad.AnnData) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if task.by_sample:
        samples = adata.obs["sample"].to_numpy(str)
        return GroupKFold(min(N_FOLDS, len(set(samples)))).split(samples, groups=samples)
    return StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(adata.obs, adata.obs["label"])
