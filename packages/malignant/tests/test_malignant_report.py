import anndata as ad
import numpy as np
import pandas as pd
import pytest

from oncoverse import malignant
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.report import _cells

NAME = r"<b>$\oops$ & co"


def report_of(adata, folder):
    malignant.io.write_report(adata, folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def test_saved_results_are_reported_without_the_matrix(tumour, tmp_path):
    tumour.obs["sample"] = np.resize([NAME, "other"], tumour.n_obs)
    malignant.tl.classify(tumour, sample_key="sample", key_added="ours")
    malignant.tl.infer_cnv(tumour, reference_key="cell_type", reference_cat=["Fibroblast", "Macrophage"])
    tumour.X = None
    tumour.write_h5ad(tmp_path / "cells.h5ad")
    page = report_of(ad.read_h5ad(tmp_path / "cells.h5ad"), tmp_path)
    n_malignant, n_aneuploid = (
        (tumour.obs.ours == "malignant").sum(),
        (tumour.obs.cnv_call == "aneuploid").sum(),
    )
    assert f"Of 300 cells in 2 samples, {n_malignant} ({n_malignant / 300:.1%}) are called malignant" in page
    assert f"{n_aneuploid} ({n_aneuploid / 300:.1%}) cells are aneuploid" in page
    assert "against cells labelled Fibroblast, Macrophage" in page
    assert page.count("<img") == 5
    assert "&lt;b&gt;" in page
    assert not any(text in page for text in ("<b>", "Simulated", "doi:", str(tmp_path)))


def test_doubts_come_first_and_many_cells_are_cut(tumour, tmp_path, monkeypatch):
    monkeypatch.setattr(_cells, "MAX_POINTS", 50)
    monkeypatch.setattr(_cells, "MAX_GROUPS", 3)
    panel = tumour[:, :1000].copy()
    panel.obs["sample"] = pd.Categorical(np.arange(300) % 40)
    with pytest.warns(OncoverseWarning, match="genes are measured"):
        malignant.tl.classify(panel, sample_key="sample")
    n_genes = panel.uns["malignancy"]["input"]["n_model_genes_measured"]
    del panel.uns["malignancy"]["genes"]
    top, rest = report_of(panel[:200], tmp_path).split('id="methods"')
    assert f"Only {n_genes} of the model" in top
    assert "has 200 cells, but had 300" in top
    assert "A random 50 of 200 cells" in rest
    assert "The first 30 of 40 rows" in rest


def test_small_groups_are_pooled_without_losing_a_cell(monkeypatch):
    monkeypatch.setattr(_cells, "MAX_GROUPS", 3)
    assert _cells.pooled(pd.Categorical(list("abbbcdd"))).value_counts().to_dict() == {
        "b": 3,
        "d": 2,
        "2 smaller ones, pooled": 2,
    }


def test_nothing_to_report_is_an_error(tumour, tmp_path):
    with pytest.raises(InputError, match=r"Run malignant\.tl\.classify first"):
        report_of(tumour, tmp_path)
    assert not list(tmp_path.iterdir())
