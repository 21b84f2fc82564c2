"""Composition by sample, and tissue preference."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oncoverse import subtype
from oncoverse.core.errors import InputError
from oncoverse.subtype import _preference
from oncoverse.subtype._preference import compare_tissues


def cells(**columns):
    return ad.AnnData(obs=pd.DataFrame(columns).rename(index=str))


def cohort(n_marked, tissues, patients, size=1000):
    """A sample for each entry, in which so many cells have the label "a"."""
    return cells(
        tme_subtype=np.concatenate([np.where(np.arange(size) < n, "a", "b") for n in n_marked]),
        tissue=np.repeat(tissues, size),
        patient=np.repeat(patients, size),
        sample=np.repeat(np.arange(len(tissues)), size),
    )


def preference(adata, *arguments, **options):
    subtype.tl.tissue_preference(adata, "tissue", *arguments, **options)
    return adata.uns["tissue_preference"]["table"]


@pytest.fixture(scope="module")
def lung(shared):
    return ad.read_h5ad(shared / "subtype/cells/zilionis2019_lung_mixed.h5ad")


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 60))
def test_composition_equals_a_cross_table(seed, n_cells):
    rng = np.random.default_rng(seed)
    adata = cells(
        tme_subtype=rng.choice(["x", "y", "unknown", None], n_cells),
        tme_lineage=rng.choice(["T/NK", "myeloid"], n_cells),
        sample=rng.choice(["s", "t", "u"], n_cells),
    )
    subtype.tl.composition(adata, sample_key="sample", lineage_key="tme_lineage")
    obs, record = adata.obs.fillna("(missing)"), adata.uns["composition"]
    counts = pd.crosstab(obs["sample"], [obs.tme_lineage, obs.tme_subtype])
    assert (len(record["labels"]), record["labels"].n_cells.sum()) == (counts.size, n_cells)
    for row in record["labels"].itertuples():
        own = counts.loc[row.sample]
        n, of_lineage = own[row.lineage, row.label], own[row.lineage].sum()
        np.testing.assert_allclose(row[4:], [n, n / own.sum(), n / of_lineage if of_lineage else np.nan])
    expected = pd.crosstab(obs["sample"], obs.tme_lineage, normalize="index")
    np.testing.assert_allclose(record["lineages"].share, expected.to_numpy().ravel())


def test_a_references_labels_nest_in_lineages_and_your_own_do_not():
    adata = cells(mine=list("xxy"), tme_lineage=["T/NK", "myeloid", "myeloid"])
    adata.obsm["tme_labels"] = pd.DataFrame({"atlas": [None, "m", "m"]}, index=adata.obs_names)
    subtype.tl.composition(adata, "mine")
    assert adata.uns["composition"]["labels"].n_cells.tolist() == [2, 1]
    subtype.tl.composition(adata, "atlas")
    assert adata.uns["composition"]["labels"].lineage.tolist() == ["T/NK", "myeloid"]
    with pytest.raises(InputError, match=r"Run subtype\.tl\.annotate"):
        subtype.tl.composition(adata)
    with pytest.raises(InputError, match="no cells"):
        subtype.tl.composition(adata[:0].copy(), "mine")


@pytest.mark.parametrize("options", [{}, {"within_lineage": True, "lineage_key": "lineage"}])
def test_ro_e_is_observed_over_scipys_expected_on_real_cells(lung, options):
    table = preference(lung.copy(), "major", **options)
    assert "pvalue" not in table
    for lineage, own in table.groupby("lineage", observed=True):
        obs = (lung.obs[lung.obs.lineage == lineage] if options else lung.obs).astype(str)
        counts = pd.crosstab(obs.major, obs.tissue)
        expected = (counts / stats.chi2_contingency(counts).expected_freq).stack()
        found = own.dropna().astype({"label": str, "tissue": str}).set_index(["label", "tissue"]).ro_e
        assert found.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(("key", "kind"), [("sample_key", "independent"), ("patient_key", "samples")])
def test_the_p_value_equals_scipys_exact_permutation_test(key, kind):
    normal, tumour = np.array([100, 300, 500, 200, 650, 420]), np.array([190, 380, 480, 340, 760, 500])
    adata = cohort([*normal, *tumour], ["normal"] * 6 + ["tumour"] * 6, [*range(6)] * 2)
    table = preference(adata, **{key: key.removesuffix("_key")})
    oracle = stats.permutation_test((tumour, normal), lambda a, b: a.mean() - b.mean(), permutation_type=kind)
    row = table.query("label == 'a' and tissue == 'tumour'").iloc[0]
    assert row.difference == pytest.approx(oracle.statistic / 1000)
    assert row.pvalue == pytest.approx(oracle.pvalue, abs=0.015)
    assert row.n_patients == (6 if key == "patient_key" else 12)
    np.testing.assert_allclose(table.qvalue, stats.false_discovery_control(table.pvalue))


def test_a_planted_preference_is_found_and_one_patients_is_not():
    tissues, patients = ["normal"] * 8 + ["tumour"] * 8, np.arange(16)
    planted = preference(
        cohort([*range(40, 120, 10), *range(140, 220, 10)], tissues, patients), sample_key="sample"
    )
    assert planted.qvalue.max() < 0.002
    lone = preference(cohort([20] * 15 + [900], tissues, patients), sample_key="sample")
    assert lone.ro_e.max() > 1.7
    assert lone.pvalue.min() > 0.3


@pytest.mark.parametrize(
    ("n_patients", "sizes", "is_paired"),
    [((8, 8), (1000, 1000), False), ((4, 16), (50, 3000), False), ((10, 10), (50, 3000), True)],
)
def test_p_values_hold_their_level_when_patients_and_sizes_differ(n_patients, sizes, is_paired, monkeypatch):
    monkeypatch.setattr(_preference, "N_DRAWS", 199)
    rng, tissues = np.random.default_rng(0), np.repeat([0, 1], n_patients)
    patients = np.arange(len(tissues)) % (n_patients[0] if is_paired else len(tissues))
    pvalues = []
    for _ in range(500):
        shares = rng.dirichlet(200 * np.array([0.5, 0.3, 0.15, 0.04, 0.008, 0.002]), len(tissues))
        counts = rng.multinomial(np.repeat(sizes, n_patients), shares)
        pvalues.append(compare_tissues(counts, patients, tissues, 2, rng)["pvalue"][:, 0])
    rates = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert rates.max() < 0.075
    assert rates[:3].mean() > 0.025


def test_real_patients_dealt_to_tissues_at_random_show_no_preference(shared, monkeypatch):
    monkeypatch.setattr(_preference, "N_DRAWS", 199)
    obs = ad.read_h5ad(shared / "subtype/cells/zilionis2019_lung_dc.h5ad").obs
    counts, rng = pd.crosstab(obs["sample"], obs.subtype).to_numpy(), np.random.default_rng(0)
    deals = [rng.permutation(7) % 2 for _ in range(200)]
    ours = [compare_tissues(counts, np.arange(7), deal, 2, rng)["pvalue"] for deal in deals]
    pooled = [stats.chi2_contingency(np.eye(2)[deal].T @ counts).pvalue for deal in deals]
    assert np.mean(np.array(ours) <= 0.05) < 0.06
    assert np.mean(np.array(pooled) <= 0.05) > 0.5  # A test on pooled cells would not do.


def test_cells_that_are_left_out_are_counted():
    adata = cohort([5, 9, 2, 7], list("ntnt"), [1, 1, 2, None], size=20)[:-1].copy()
    adata.obs.loc[adata.obs_names[:12], "tissue"] = None
    table = preference(adata, patient_key="patient")
    assert list(adata.uns["tissue_preference"]["input"].values()) == [12, 19, 8]
    assert table.n_cells.sum() == 67
    assert preference(adata, patient_key="patient", min_cells=50).pvalue.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tissue_key": "patient"}, "from 1 tissues"),
        ({"tissue_key": "sample"}, "from 60 tissues"),
        ({"within_lineage": True}, "needs lineages"),
        ({"lineage_key": "tissue"}, "only with within_lineage"),
        ({"patient_key": "nope"}, "patient_key='nope'"),
        ({"label_key": "nope"}, "label_key='nope'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(options, message):
    adata = cohort([1] * 60, list("nt") * 30, [0] * 60, size=2)
    with pytest.raises(InputError, match=message):
        subtype.tl.tissue_preference(adata, **{"tissue_key": "tissue"} | options)
    assert not adata.uns
