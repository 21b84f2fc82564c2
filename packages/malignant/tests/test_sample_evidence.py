from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors

from oncoverse import malignant
from oncoverse.malignant._calls import NORMAL, UNCERTAIN, call_codes, probabilities
from oncoverse.malignant._models import sample
from oncoverse.malignant._models._sample_kernels import find_nearest
from oncoverse.malignant._models.network import Network, default_network


def classified(adata, sample_key="sample", **options):
    adata = adata.copy()
    malignant.tl.classify(adata, sample_key=sample_key, **options)
    return adata


def scores(adata, sample_key="sample", **options):
    return classified(adata, sample_key, **options).obs.malignancy_score.to_numpy()


def is_cancer(adata):
    return (adata.obs.cell_type == "Epithelial").to_numpy()


def thinned(adata, share):
    counts = np.random.default_rng(0).binomial(adata.X.toarray().astype(int), share)
    return ad.AnnData(counts, obs=adata.obs, var=adata.var)


@pytest.fixture(scope="module")
def pooled(whole_tumour):
    return classified(whole_tumour)


def test_nearest_cells_equal_scikit_learns():
    points = np.random.default_rng(0).normal(size=(300, 16)).astype(np.float32)
    nearest, squared = np.zeros((300, 20), np.int32), np.full((300, 20), np.inf, np.float32)
    find_nearest(np.ascontiguousarray(points.T), nearest, squared)
    distances, expected = NearestNeighbors(n_neighbors=20).fit(points).kneighbors()
    np.testing.assert_array_equal(nearest, expected)
    np.testing.assert_allclose(squared, distances**2, rtol=1e-4)


@settings(max_examples=10)
@given(names=st.sets(st.sampled_from([11, 12, 13, 14]), min_size=1), n_jobs=st.sampled_from([1, 3]))
def test_a_sample_gets_the_same_bits_alone_or_pooled(whole_tumour, pooled, names, n_jobs):
    cells = whole_tumour.obs["sample"].isin([f"sample {name}" for name in names]).to_numpy()
    assert classified(whole_tumour[cells], n_jobs=n_jobs).obs.to_csv() == pooled.obs[cells].to_csv()


def test_neither_the_order_of_cells_nor_their_scale_matters(whole_tumour, pooled, normalised):
    order = np.random.default_rng(0).permutation(whole_tumour.n_obs)
    found = scores(normalised(whole_tumour[order].copy()))
    np.testing.assert_allclose(found, pooled.obs.malignancy_score.to_numpy()[order], atol=2e-3)


def test_samples_help_shallow_cells(whole_tumour):
    shallow, truth = thinned(whole_tumour, 0.1), is_cancer(whole_tumour)
    alone, helped = (balanced_accuracy_score(truth, scores(shallow, key) > 0.5) for key in (None, "sample"))
    assert helped > alone


@pytest.mark.filterwarnings("ignore::oncoverse.core.errors.OncoverseWarning")
@pytest.mark.parametrize("case", ["no tumour", "no reference", "few genes", "few cells"])
def test_samples_do_no_harm(whole_tumour, case):
    cancer = is_cancer(whole_tumour)
    adata = {
        "no tumour": whole_tumour[~cancer],
        "no reference": whole_tumour[cancer],
        "few genes": whole_tumour[:, ::25],
        "few cells": whole_tumour[::20],
    }[case]
    alone, helped = (np.mean((scores(adata, key) > 0.5) == is_cancer(adata)) for key in (None, "sample"))
    assert helped >= alone - 0.005


def test_a_tumour_that_expression_misses_does_not_invert_its_sample(whole_tumour):
    cancer, file = is_cancer(whole_tumour), default_network().file
    # Nine cells in ten are cancer, and a network that calls every cell normal offers them as the reference.
    adata = whole_tumour[cancer | (np.arange(len(cancer)) % 12 == 0)]
    blind = {name: file.arrays[name] * 0 for name in ("teacher_2", "teacher_2_bias", "correction_2")}
    for log_odds in (-4, -9):
        bias = np.float32([log_odds * file.metadata["temperature"]])
        network = Network(replace(file, arrays=file.arrays | blind | {"correction_2_bias": bias}))
        found = scores(adata, model=network)
        assert np.all(found[~is_cancer(adata)] < 0.5)
        assert roc_auc_score(is_cancer(adata), found) > 0.8


def test_the_reference_takes_out_a_bias_that_the_whole_sample_has(whole_tumour):
    atlas, normal = default_network().atlas, whole_tumour[~is_cancer(whole_tumour)]
    bias = np.random.default_rng(0).uniform(0.7, 1, len(atlas.gain))[atlas.arm]
    share = normal.var_names.map(dict(zip(atlas.genes, bias, strict=True))).fillna(0.85).to_numpy(float)
    alone, helped = (classified(thinned(normal, share), key) for key in (None, "sample"))
    assert helped.uns["malignancy"]["samples"].n_reference_cells.min() >= 20
    assert helped.obs.malignancy_cnv_evidence.mean() < alone.obs.malignancy_cnv_evidence.mean() - 0.3


def test_a_lone_cancer_cell_with_clear_evidence_keeps_its_call(whole_tumour):
    cancer = is_cancer(whole_tumour)
    clear = np.flatnonzero(cancer & (scores(whole_tumour, None) > 0.99))
    lone = whole_tumour.obs.iloc[clear].groupby("sample", observed=True).head(1).index
    adata = classified(whole_tumour[~cancer | whole_tumour.obs_names.isin(lone)])
    assert set(adata.obs.malignancy[lone]) == {"malignant"}


def test_neighbours_make_a_malignant_call_uncertain_at_worst():
    axes, log_odds = np.random.default_rng(0).normal(size=(4, 200)).astype(np.float32), np.full(200, -6.0)
    central = np.argsort(np.linalg.norm(axes, axis=0))[[0, 40]]
    log_odds[central] = 0.5, 0.3
    called = call_codes(probabilities(sample.with_neighbours(log_odds, axes)), np.ones(200, dtype=bool))
    assert called[central].tolist() == [UNCERTAIN, NORMAL]


def test_each_sample_says_what_it_had(whole_tumour):
    adata = whole_tumour.copy()
    adata.obs["part"] = np.where(is_cancer(adata), "tumour", "stroma")
    adata.obs.loc[adata.obs_names[:3], "part"] = "tiny"
    found = classified(adata, "part")
    table = found.uns["malignancy"]["samples"].set_index("sample")
    assert (table.n_reference_cells > 0).to_dict() == {"stroma": True, "tiny": False, "tumour": False}
    assert table.used_neighbours.to_dict() == {"stroma": True, "tiny": False, "tumour": True}
    np.testing.assert_array_equal(found.obs.malignancy_score[:3], scores(adata, None)[:3])


def test_a_large_sample_is_searched_in_halves_to_the_same_effect(whole_tumour, monkeypatch):
    adata = whole_tumour.copy()
    adata.obs["sample"] = "one"
    whole = scores(adata)
    monkeypatch.setattr(sample, "MAX_SEARCHED_CELLS", 200)
    halved = scores(adata)
    assert not np.array_equal(whole, halved)
    assert np.mean((whole > 0.5) == (halved > 0.5)) > 0.98


def test_repeated_and_empty_cells_leave_every_other_score_finite(tumour):
    counts = np.vstack([np.repeat(tumour.X[:2].toarray(), 40, axis=0), np.zeros((1, tumour.n_vars))])
    adata = ad.AnnData(counts.astype(np.float32), var=tumour.var)
    adata.obs["sample"] = "one"
    found = scores(adata)
    assert np.isfinite(found).tolist() == [True] * 80 + [False]
    assert np.ptp(found[:40]) < 1e-6
