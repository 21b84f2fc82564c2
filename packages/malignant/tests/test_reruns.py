"""What one tool leaves for the next must not outlive its cause."""

import matplotlib.pyplot as plt
import pytest

from oncoverse import malignant
from oncoverse.core.errors import OncoverseWarning


def test_another_model_removes_the_first_ones_evidence(tumour, mirror):
    malignant.tl.classify(tumour)
    malignant.tl.classify(tumour, model="scmalignantfinder")
    assert "malignancy_cnv_evidence" not in tumour.obs
    malignant.tl.evaluate(tumour, "cell_type", malignant_labels="Epithelial")
    assert malignant.pl.roc(tumour).get_title() == "scmalignantfinder"
    plt.close("all")
    with pytest.warns(OncoverseWarning, match="misses many malignant cells"):
        malignant.tl.classify(tumour[:, ::4].copy(), model="scmalignantfinder")


def test_copy_number_keeps_the_samples_and_outdates_old_clones(whole_tumour):
    adata = whole_tumour.copy()
    malignant.tl.classify(adata, sample_key="sample")
    malignant.tl.infer_cnv(adata)
    assert len(adata.uns["cnv"]["samples"]) == 4
    malignant.tl.subclones(adata)

    def draws_clones():
        return any("clone" in label.get_text() for label in malignant.pl.cnv_heatmap(adata).get_yticklabels())

    assert draws_clones()
    malignant.tl.infer_cnv(adata, reference_key="cell_type", reference_cat="Fibroblast")
    assert not draws_clones()
    plt.close("all")


def test_a_column_in_the_way_of_the_top_state_is_kept_once(tumour, mirror):
    tumour.obs["cancersea_top"] = "mine"
    for _ in range(2):
        malignant.tl.cell_states(tumour)
    assert tumour.obs.filter(like="cancersea").columns.tolist() == ["cancersea_top", "cancersea_top_previous"]
    assert (tumour.obs.cancersea_top_previous == "mine").all()
    assert tumour.obs.cancersea_top.nunique() > 5
