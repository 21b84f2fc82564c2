import numpy as np
import pandas as pd
import pytest

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, InputError

GENES = ["EPCAM", "CD3D", "COL1A2", "C1QA"]


def table_of(adata, *arguments, **options):
    subtype.tl.marker_expression(adata, *arguments, **options)
    return adata.uns["marker_expression"]["table"]


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["dense", "view", "backed-csr", "read-lazy", "pooled-scales", "cut-with-raw"],
    indirect=True,
)
def test_other_forms_of_the_matrix_give_the_means_of_pandas(tumour_in_any_form, tumour, normalised):
    table = table_of(tumour_in_any_form, "cell_type", markers=GENES, min_cells=1)
    logged = normalised(tumour)[:, GENES].to_df()
    labels = tumour.obs.cell_type.cat.reorder_categories(table.label.cat.categories)
    mean = logged.groupby(labels, observed=True).mean()
    np.testing.assert_allclose(table["mean"], mean.to_numpy().ravel(), atol=1e-3)
    np.testing.assert_allclose(table.relative, (mean / mean.max()).to_numpy().ravel(), atol=1e-3)
    np.testing.assert_allclose(
        table.share, (logged > 0).groupby(labels, observed=True).mean().to_numpy().ravel()
    )


@pytest.mark.parametrize(
    "names",
    [
        {"T_cell": "T/NK", "Macrophage": "myeloid", "Fibroblast": "fibroblast", "Epithelial": "epithelial"},
        {
            "T_cell": "T cell",
            "Macrophage": "macrophage",
            "Fibroblast": "fibroblast",
            "Epithelial": "epithelial cell",
        },
    ],
)
def test_built_in_markers_peak_in_the_cells_that_the_study_labelled_so(tumour, names):
    tumour.obs["tme_subtype"] = tumour.obs.cell_type.astype(str).map(names).fillna("unknown")
    peaks = table_of(tumour, n_markers=2).query("relative == 1")
    assert len(peaks) == 8
    assert peaks.label.tolist() == peaks.marker_of.tolist()


def test_a_file_gives_what_its_dict_does_and_what_is_left_out_is_listed(tumour, tmp_path):
    (tmp_path / "m.txt").write_text(">T/NK\nexpressed: NOPE, CD3D\n>other\nexpressed: CD3D, EPCAM\n")
    tumour.obs["kind"] = ["lone"] + ["a"] * 299
    from_dict = table_of(tumour, "kind", markers={"T/NK": ["NOPE", "CD3D"], "other": ["CD3D", "EPCAM"]})
    pd.testing.assert_frame_equal(table_of(tumour, "kind", markers=tmp_path / "m.txt", n_jobs=2), from_dict)
    assert from_dict.marker_of.tolist() == ["T/NK", "other"]
    record = tumour.uns["marker_expression"]
    assert (record["missing"].gene.tolist(), record["left_out"].label.tolist()) == (["NOPE"], ["lone"])


def test_bad_input_is_named_and_nothing_is_written(tumour):
    for options, error, message in (
        ({}, InputError, "no built-in markers"),
        ({"markers": ["NOPE"]}, CoverageError, "None of the markers"),
        ({"markers": {"a": []}}, InputError, "empty"),
        ({"markers": "CD3D"}, InputError, "no marker file"),
        ({"markers": tumour.var_names}, InputError, "limit is 1,000"),
        ({"markers": GENES, "min_cells": 999}, InputError, "Lower min_cells"),
    ):
        with pytest.raises(error, match=message):
            table_of(tumour, "cell_type", **options)
    assert "marker_expression" not in tumour.uns
