"""Each tool's scores for a labelled file, from a model that has not seen its study where we control that."""

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from aeacus import Profiler
from report import studies

from oncoverse import malignant
from oncoverse.core.errors import CoverageError

FOLDS = Path(__file__).parents[1] / "build/folds"
# `by sample` is classify with sample_key, and `by cell` without.
OURS = ("by sample", "by cell")
PUBLISHED = ("scmalignantfinder", "sccancer2")
TOOLS = (*OURS, "aeacus", *PUBLISHED)


def aeacus_scores(file: studies.LabelledSet) -> np.ndarray:
    """Give aeacus its best input: the right scale, and its own upper-case spelling of genes."""
    adata = file.adata.copy()
    adata.var_names = adata.var_names.str.upper()
    if file.scale.startswith("log"):
        adata.X.data = np.expm1(adata.X.data * (np.log(2) if file.scale == "log2" else 1)).astype(np.float32)
    with contextlib.redirect_stdout(io.StringIO()):
        return Profiler(adata, norm_type="cpm_log1p").load().profile().obs["malignancy_score"].to_numpy()


def score(file: studies.LabelledSet, tools: Sequence[str] = TOOLS) -> pd.DataFrame:
    """A row a cell: its labels, each tool's score, and our calls. A tool that refuses the file has NaN."""
    # The shipped model has seen neither the demo's study nor the Xenium slide.
    ours = "default" if file.study in (studies.DEMO_STUDY, "xenium") else FOLDS / f"{file.study}.npz"
    obs = file.adata.obs
    cells = obs[["malignant", "epithelial"]].astype(bool).join(obs[["cell_type", "sample"]].astype(str))
    for tool in tools:
        if tool == "aeacus":
            cells[tool] = aeacus_scores(file)
            continue
        options = {
            "model": ours if tool in OURS else tool,
            "sample_key": "sample" if tool == OURS[0] else None,
        }
        try:
            malignant.tl.classify(file.adata, **options)
        except CoverageError:
            cells[tool] = np.nan
        else:
            cells[tool], cells[f"call {tool}"] = file.adata.obs.malignancy_score, file.adata.obs.malignancy
    about = {"file": file.name, "study": file.study, "genes": file.adata.n_vars}
    return cells.assign(**about, development=file.study in studies.DEVELOPMENT_STUDIES).reset_index(drop=True)


def labelled_cells() -> list[studies.LabelledSet]:
    adata = ad.read_h5ad(studies.DATA / "spatial/breast_xenium_sample.h5ad")
    adata.obs = adata.obs.assign(
        epithelial=adata.obs.malignant, cell_type=adata.obs.annotation, sample="slide"
    )
    adata.X = adata.X.astype(np.float32)
    xenium = studies.LabelledSet("breast_xenium_sample", "xenium", "cells", adata, "counts")
    return [*(file for file in studies.load_sets() if file.kind == "cells"), xenium]
