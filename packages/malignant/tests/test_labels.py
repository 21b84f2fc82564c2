import anndata as ad
import numpy as np
import pandas as pd
import pytest

from oncoverse import malignant
from oncoverse.core.errors import InputError
from oncoverse.malignant._labels import read_labels

CANCER = {"label_key": "cell_type", "malignant_labels": "Epithelial"}


@pytest.mark.parametrize(
    ("labels", "named", "expected"),
    [
        ([True, False], None, [1, 0]),
        ([1.0, 0.0, np.nan], None, [1, 0, -1]),
        ([" Tumour", "Non-malignant", "NON_MALIGNANT", "", "Unknown"], None, [1, 0, 0, -1, -1]),
        ([1, -1], 1, [1, 0]),
        (["11", "1_1", "1-1"], ["11"], [1, 0, 0]),
        (["CD24", "CD24-"], "cd24", [1, 0]),
        (["Cancer_clone_A", "Ductal"], "cancer clone a", [1, 0]),
    ],
)
def test_labels_as_people_write_them(labels, named, expected):
    adata = ad.AnnData(obs=pd.DataFrame({"label": labels}, index=list("abcde")[: len(labels)]))
    assert read_labels(adata, "label", named).tolist() == expected


def test_a_misspelt_or_forgotten_tumour_label_is_refused(tumour):
    malignant.tl.classify(tumour)
    for tool in (malignant.tl.evaluate, malignant.tl.train):
        with pytest.raises(InputError, match=r"names \['Tumour cycling'\]"):
            tool(tumour, "cell_type", malignant_labels=["Epithelial", "Tumour cycling"])
    other = tumour.copy()
    other.obs["cell_type"] = other.obs.cell_type.cat.rename_categories({"Epithelial": "Malignant cells"})
    with pytest.raises(InputError, match=r"In 'b'.*would count as normal"):
        malignant.tl.train({"a": tumour, "b": other}, **CANCER)


def test_labelled_cells_without_a_sample_cannot_be_validated(tumour):
    tumour.obs.loc[tumour.obs_names[::2], "sample"] = None
    with pytest.raises(InputError, match="150 labelled cells have no sample"):
        malignant.tl.train(tumour, **CANCER, sample_key="sample")


def test_a_users_column_in_the_way_is_kept_once(tumour):
    tumour.obs["malignancy"] = own = tumour.obs.cell_type == "Epithelial"
    malignant.tl.classify(tumour)
    malignant.tl.classify(tumour)
    assert [name for name in tumour.obs if "previous" in name] == ["malignancy_previous"]
    assert tumour.obs.malignancy_previous.equals(own)
    with pytest.raises(InputError, match="compared with themselves"):
        malignant.tl.evaluate(tumour, "malignancy")
