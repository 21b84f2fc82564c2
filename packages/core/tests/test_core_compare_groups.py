import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oncoverse import core
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.statistics import sample_means, sample_test


def apart(values, n_first):
    first, second = values.copy(), values.copy()
    first[n_first:] = second[:n_first] = np.nan
    return first, second


def assert_like(test, expected):
    np.testing.assert_allclose(test.pvalue, expected.pvalue)
    np.testing.assert_allclose(test.interval, expected.confidence_interval())


def test_the_tests_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 9, 5))
    assert_like(sample_test(first, second), stats.ttest_rel(first, second))
    assert_like(sample_test(*apart(first, 4)), stats.ttest_ind(first[:4], first[4:], equal_var=False))


@pytest.mark.parametrize("sizes", [(2, 10), (3, 3), (4, 20), (10, 12)])
def test_false_positives_are_held(sizes):
    values = np.random.default_rng(0).normal(size=(sum(sizes), 20_000))
    pvalues = sample_test(*apart(values, sizes[0])).pvalue
    assert 0.005 < np.mean(pvalues < 0.05) < 0.056
    assert np.mean(pvalues < 0.001) < 0.002


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ("bbbfs", ("paired", 3, 3)),
        ("bbfffssss", ("unpaired", 5, 4)),
        ("bfsss", ("unpaired", 2, 3)),
        ("fsss", ("none", 1, 3)),
    ],
)
def test_the_design_follows_the_samples(held, expected):
    first, second = np.random.default_rng(0).normal(size=(2, len(held), 1))
    first[np.array(list(held)) == "s"] = second[np.array(list(held)) == "f"] = np.nan
    test = sample_test(first, second)
    assert (test.design, test.n_first, test.n_second) == expected


def test_rounding_is_no_evidence():
    values = np.random.default_rng(0).random((6, 1))
    assert np.isnan(sample_test(values + 0.1, values).pvalue).all()


def test_means_skip_missing_cells():
    values = np.array([[1, 1], [3, np.nan], [5, 2], [7, 7], [9, 9]])
    np.testing.assert_array_equal(
        sample_means(values, np.array([0, 0, 0, 1, -1]), 2, 2), [[3, 1.5], [np.nan] * 2]
    )


@pytest.fixture
def cells():
    """Six patients with 40 cells of each group. Their differences vary far more than cells explain."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {"Patient_ID": np.repeat(list("uvwxyz"), 120), "group": np.tile(np.repeat(list("abc"), 40), 6)}
    )
    obs["score"] = np.repeat(rng.normal(size=18), 40) + rng.normal(size=720) + 4 * (obs.group == "a")
    obs["stage"] = np.where(obs.Patient_ID < "x", "early", "late")
    return ad.AnnData(obs=obs.set_axis(obs.index.astype(str)))


def compared(adata, keys="score", groupby="group", **options):
    core.tl.compare_groups(adata, keys, groupby, **options)
    return adata.uns["compare_groups"]["tests"]


def test_patients_are_found_and_paired(cells, caplog):
    cells.obs.loc["0", "score"] = np.nan
    table = compared(cells, reference="c")
    means = cells.obs.pivot_table("score", "Patient_ID", "group")
    expected = stats.ttest_rel(means[["a", "b"]], means[["c"]])
    np.testing.assert_allclose(table.pvalue, expected.pvalue)
    np.testing.assert_allclose(table[["difference_low", "difference_high"]].T, expected.confidence_interval())
    np.testing.assert_allclose(table.qvalue, stats.false_discovery_control(expected.pvalue))
    assert list(table.loc[0, ["unit", "design", "n"]]) == ["sample", "paired", 6]
    assert "Patient_ID" in caplog.text


@pytest.mark.parametrize("sample_key", [None, "Patient_ID"])
def test_patients_are_found_in_the_obs_of_a_mudata(cells, sample_key):
    from mudata import MuData

    expected, patients = compared(cells[40:].copy()), cells.obs.pop("Patient_ID")
    mdata = MuData({"protein": ad.AnnData(obs=cells.obs[[]][::-1]), "rna": cells[40:].copy()})
    mdata.obs["Patient_ID"] = patients
    core.tl.compare_groups(mdata, "score", "group", sample_key=sample_key)
    pd.testing.assert_frame_equal(mdata["rna"].uns["compare_groups"]["tests"], expected)


@pytest.mark.parametrize(
    ("column", "uns", "unit"),
    [
        ("patient.no", {}, "sample"),
        ("library", {"malignancy": {"params": {"sample_key": "library"}}}, "sample"),
        ("sample_type", {}, "cell"),
    ],
)
def test_samples_are_found_or_their_absence_is_said(cells, caplog, column, uns, unit):
    cells.obs, cells.uns = cells.obs.rename(columns={"Patient_ID": column}), uns
    assert set(compared(cells).unit) == {unit}
    assert ("tested as independent" in caplog.text) == (unit == "cell")


def test_groups_of_whole_patients_and_cells_as_units(cells):
    means = cells.obs.groupby("Patient_ID").score.mean()
    by_sample = compared(cells, groupby="stage", groups="early")
    assert by_sample.pvalue[0] == pytest.approx(stats.ttest_ind(means[:3], means[3:], equal_var=False).pvalue)
    by_cell = compared(cells, groupby="stage", groups="early", sample_key=False)
    assert by_cell.pvalue[0] == pytest.approx(
        stats.ttest_ind(*np.split(cells.obs.score.to_numpy(), 2), equal_var=False).pvalue
    )
    assert list(by_cell.loc[0, ["unit", "n"]]) == ["cell", 360]


def test_cells_without_a_group_are_not_the_rest(cells):
    expected = compared(cells, groups="a", reference="b").pvalue[0]
    cells.obs["group"] = cells.obs.group.where(cells.obs.group != "c")
    assert compared(cells).pvalue.tolist() == pytest.approx([expected] * 2)


def test_a_rare_value_that_a_small_group_misses_is_no_hit(cells):
    cells.obs["small"] = np.arange(720) % 120 < 10
    cells.obs["rare"] = np.arange(720) % 120 > 116
    assert compared(cells, "rare", "small").pvalue.min() > 0.1


def test_depth_is_no_difference_in_genes(whole_tumour):
    adata, rng = whole_tumour[whole_tumour.obs.cell_type == "Epithelial"].copy(), np.random.default_rng(0)
    adata.obs["shallow"] = rng.random(adata.n_obs) < 0.5
    kept = np.repeat(np.where(adata.obs.shallow, 0.25, 1), np.diff(adata.X.indptr))
    adata.X.data[:] = rng.binomial(adata.X.data.astype(int), kept)
    table = compared(
        adata, adata.var_names[(adata.X > 0).mean(axis=0).A1 > 0.3], "shallow", groups=True, sample_key=False
    )
    assert np.mean(table.pvalue < 0.05) < 0.1
    assert abs(table.difference.mean()) < 0.02


def test_a_shallow_group_with_few_counts_by_chance_is_no_hit():
    depths = np.repeat([1, 0.2], 150)
    counts = np.random.default_rng(0).poisson(np.outer(depths, np.repeat([0.15, 20], [3000, 100])))
    adata = ad.AnnData(counts.astype(np.float32))
    adata.obs["deep"], adata.var_names = depths == 1, "G" + adata.var_names
    assert np.mean(compared(adata, adata.var_names, "deep", groups=True).pvalue < 0.01) < 0.015


def test_too_few_samples_are_said(cells):
    cells.obs["alone"] = cells.obs.Patient_ID == "u"
    with pytest.warns(OncoverseWarning, match="without a test"):
        assert compared(cells, groupby="alone").pvalue.isna().all()
    assert [text.get_text() for text in core.pl.compare_groups(cells).texts] == ["no test"] * 2
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "d"}, "no group"),
        ({"groups": "a", "reference": "a"}, "nothing to compare"),
        ({"groupby": "score"}, "720 values"),
        ({"sample_key": "group"}, "sample_key=False"),
        ({"keys": "stage"}, "not numbers"),
    ],
)
def test_bad_input_writes_nothing(cells, options, message):
    with pytest.raises(InputError, match=message):
        compared(cells, **options)
    assert not cells.uns


def test_the_plot_joins_each_patients_means(cells, tmp_path):
    compared(cells, groups="a", reference="b")
    cells.write_h5ad(tmp_path / "a.h5ad")
    ax = core.pl.compare_groups(ad.read_h5ad(tmp_path / "a.h5ad"))
    expected = cells.obs.pivot_table("score", "Patient_ID", "group")[["a", "b"]]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)
    plt.close("all")
