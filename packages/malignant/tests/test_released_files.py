"""A model and its results, as oncoverse-malignant 0.1.0 saved them."""

from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np

from oncoverse import malignant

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
