"""Models and results as earlier releases saved them. Those of 0.2.0 come from the bundled demo data."""

from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest

from oncoverse import malignant
from oncoverse.malignant._models.loading import load_model

RELEASED = Path(__file__).with_name("released")


def test_the_model_gives_the_scores_that_it_gave(whole_tumour):
    saved, adata = ad.read_h5ad(RELEASED / "results-0.1.0.h5ad"), whole_tumour[::13].copy()
    malignant.tl.classify(adata, model=RELEASED / "oncoverse-malignant-1.npz", sample_key="sample")
    np.testing.assert_allclose(adata.obs.malignancy_score, saved.obs.malignancy_score, atol=1e-5)
    assert list(adata.obs) == list(saved.obs)
    assert (
        adata.uns["malignancy"]["genes"].gene[:20].tolist()
        == saved.uns["malignancy"]["genes"].gene[:20].tolist()
    )


def test_the_results_can_be_drawn_and_evaluated():
    saved = ad.read_h5ad(RELEASED / "results-0.1.0.h5ad")
    assert all(plot(saved).has_data() for plot in (malignant.pl.composition, malignant.pl.genes))
    plt.close("all")
    malignant.tl.evaluate(saved, "cell_type", malignant_labels="Epithelial")
    assert saved.uns["evaluation"]["metrics"].auroc.iloc[0] > 0.9


@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_a_trained_model_gives_the_scores_that_it_gave(whole_tumour, kind):
    saved = ad.read_h5ad(RELEASED / "results-0.2.0.h5ad")
    adata, path = whole_tumour[saved.obs_names].copy(), RELEASED / f"{kind}-0.2.0.npz"
    malignant.tl.classify(adata, model=path)
    np.testing.assert_allclose(adata.obs.malignancy_score, saved.obs[f"{kind}_score"], atol=1e-5)
    assert load_model(path).kind == f"malignant-{kind}"
    assert malignant.pl.importance(path).has_data()
    plt.close("all")


def test_saved_calls_and_copy_number_can_be_drawn():
    saved = ad.read_h5ad(RELEASED / "results-0.2.0.h5ad")
    plots = (malignant.pl.scores, malignant.pl.cnv_heatmap, malignant.pl.cell_cycle)
    assert all(plot(saved).has_data() for plot in plots)
    plt.close("all")
    malignant.tl.evaluate(saved, "cell_type", malignant_labels="Epithelial")
    assert saved.uns["evaluation"]["metrics"].auroc.iloc[0] > 0.9
