"""A bulk model on single cells and spots."""

from dataclasses import replace

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from scipy import sparse
from scipy.stats import spearmanr, ttest_ind

from oncoverse import survival
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning, ScaleError
from oncoverse.survival._single_cell import holds_cells, scoring, weights

N_GENES, N_HARMFUL = 400, 80
LEVELS = np.random.default_rng(1).normal(0, 1.2, N_GENES)
EFFECTS = np.r_[np.resize([0.5, -0.5], N_HARMFUL), np.zeros(N_GENES - N_HARMFUL)]
GENES = pd.DataFrame(index=[f"SIM{number}" for number in range(N_GENES)])


def log_levels(state, rng, noise=0.2):
    return LEVELS + np.outer(state, EFFECTS) + rng.normal(0, noise, (len(state), N_GENES))


def draw_cells(state, depth, noise=0.2):
    rng = np.random.default_rng(0)
    levels = np.exp(log_levels(state, rng, noise))
    counts = rng.poisson(levels / levels.sum(axis=1, keepdims=True) * np.reshape(depth, (-1, 1)))
    obs = pd.DataFrame({"state": state, "n": depth}, index=[f"cell{row}" for row in range(len(state))])
    return ad.AnnData(sparse.csr_array(counts, dtype=np.float32), obs=obs, var=GENES)


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(2)
    state = rng.normal(size=120)
    obs = {"time": rng.exponential(900 * np.exp(-state)), "event": True, "age": rng.normal(60, 9, 120)}
    obs = pd.DataFrame(obs, index=[f"p{row}" for row in range(120)])
    return ad.AnnData((8 + log_levels(state, rng)).astype(np.float32), obs=obs, var=GENES)


@pytest.fixture(scope="module")
def model(cohort):
    return survival.tl.fit(cohort, covariates="age", n_jobs=1)


@pytest.fixture
def cells():
    return draw_cells(np.random.default_rng(3).normal(size=600), np.resize([150, 600], 600))


def test_the_planted_state_is_found_whatever_the_depth(cells, model, caplog):
    survival.tl.predict(cells, model)
    obs, record = cells.obs, cells.uns["risk"]["input"]
    assert record["reference"] == "cells"
    assert spearmanr(obs.risk_score, obs.state).statistic > 0.9
    # The same line holds at both depths.
    shallow, deep = (np.polyfit(own.state, own.risk_score, 1) for _, own in obs.groupby("n"))
    np.testing.assert_allclose(shallow, deep, atol=0.06)
    assert record["depth_correlation"] == pytest.approx(spearmanr(obs.risk_score, obs.risk_depth).statistic)
    np.testing.assert_array_equal(obs.risk_depth, cells.X.sum(axis=1))
    np.testing.assert_array_equal(obs.risk_group == "high", obs.risk_score > obs.risk_score.median())
    assert obs.risk_score.std(ddof=0) == pytest.approx(1)
    assert record["covariates_left_out"] == "age"
    assert "expression alone, without age" in caplog.text


def test_reliability_is_the_correlation_of_two_libraries_of_the_same_cells(model):
    state = np.random.default_rng(3).normal(0, 0.5, 800)
    twice = draw_cells(np.tile(state, 2), np.full(1600, 150), noise=0)
    first, second = model.assess(twice[:800].copy()), model.assess(twice[800:].copy())
    expected = np.corrcoef(first.score, second.score)[0, 1]
    assert 0.3 < expected < 0.85
    # Half the molecules show the principal components less well, so it errs low.
    assert expected - 0.15 < first.summary["reliability"] < expected + 0.05


def test_cells_that_differ_only_in_depth_draw_a_warning(model):
    alike = draw_cells(np.zeros(600), np.resize([100, 600], 600), noise=0)
    with pytest.warns(OncoverseWarning, match="mostly noise"):
        survival.tl.predict(alike, model)
    assert alike.uns["risk"]["input"]["reliability"] < 0.25
    assert abs(alike.uns["risk"]["input"]["depth_correlation"]) < 0.1


def test_a_model_of_pairs_and_forests(cohort, cells):
    quick = {"ensemble": "all", "n_folds": 2, "n_trees": 10, "max_genes": 30, "training_sets": 1}
    small = cohort[:60, : N_HARMFUL + 20].copy()
    recipe = survival.tl.fit(small, method="3s", options=quick, n_jobs=1)
    assert len(recipe.pairs)
    found = recipe.assess(cells)
    assert spearmanr(found.score, cells.obs.state).statistic > 0.8
    assert abs(found.summary["depth_correlation"]) < 0.1


@pytest.fixture(scope="module")
def ovarian_model(model, whole_tumour):
    """The simulated weights, on genes that the real cells express."""
    detected = np.asarray((whole_tumour.X > 0).sum(axis=0)).ravel()
    genes = whole_tumour.var_names[np.argsort(-detected, kind="stable")[: 5 * N_GENES : 5]]
    return replace(model, scorer=replace(model.scorer, genes=genes.to_numpy(str)))


@pytest.fixture(scope="module")
def plain_scores(whole_tumour, ovarian_model):
    return ovarian_model.assess(whole_tumour[:300].copy())


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["backed-csr", "backed-csc", "log2-cpm", "scaled-with-layer", "cut-with-raw"],
    indirect=True,
)
def test_real_cells_in_any_form(tumour_in_any_form, ovarian_model, plain_scores):
    found = ovarian_model.assess(tumour_in_any_form, n_jobs=2)
    np.testing.assert_allclose(found.score, plain_scores.score, atol=1e-3)
    np.testing.assert_allclose(found.depth, plain_scores.depth, rtol=1e-4)


def test_thinning_real_cells_leaves_their_scores_in_place(tumour, ovarian_model, plain_scores):
    is_thinned = np.arange(tumour.n_obs) % 2 == 0
    rate = np.repeat(np.where(is_thinned, 0.15, 1), np.diff(tumour.X.indptr))
    tumour.X.data[:] = np.random.default_rng(0).binomial(tumour.X.data.astype(int), rate)
    score = ovarian_model.assess(tumour).score
    change = score - plain_scores.score
    assert ttest_ind(change[is_thinned], change[~is_thinned], equal_var=False).pvalue > 0.01
    assert spearmanr(score[is_thinned], plain_scores.score[is_thinned]).statistic > 0.6


def test_the_shared_part_is_that_of_the_eigenvectors():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 50)) + rng.normal(size=(200, 3)) @ rng.normal(size=(3, 50))
    matrix, weight = np.cov(values.T), rng.normal(size=50)
    variances, vectors = np.linalg.eigh(matrix)
    expected = vectors @ (np.clip(1 - 2.5 / variances, 0, 1) * (weight @ vectors))
    np.testing.assert_allclose(weights._shared_part(matrix.__matmul__, weight, 2.5), expected, atol=1e-4)


def test_cells_outside_the_sample_are_scored_alike(cells, model, monkeypatch):
    whole = model.assess(cells).score
    monkeypatch.setattr(scoring, "SAMPLE_CELLS", 250)
    assert np.corrcoef(model.assess(cells).score, whole)[0, 1] > 0.99


def test_tables_mudata_and_files(cells, model, tmp_path):
    table = survival.tl.predict(cells.to_df().assign(age=np.nan, cluster="a"), model)
    mdata = MuData({"protein": ad.AnnData(np.ones((600, 2)), obs=cells.obs[[]]), "rna": cells})
    survival.tl.predict(mdata, model)
    pd.testing.assert_frame_equal(table, mdata.mod["rna"].obs[table.columns])
    mdata.mod["rna"].write_h5ad(tmp_path / "cells.h5ad")
    assert ad.read_h5ad(tmp_path / "cells.h5ad").uns["risk"]["input"] == table.attrs["input"]


def test_an_empty_cell_gets_no_score(cells, model):
    cells.X.data[: cells.X.indptr[1]] = 0
    found = model.assess(cells)
    assert np.flatnonzero(np.isnan(found.score)).tolist() == [0]
    assert pd.isna(found.group[0])


def test_reference_overrules(cells, cohort, model, caplog):
    cells.obs["age"] = 60.0
    assert model.assess(cells, reference="training").depth is None
    assert model.assess(cells[:30].copy()).depth is None
    assert "reference='cells'" in caplog.text
    assert model.assess(cells[:30].copy(), reference="cells").summary["reference"] == "cells"
    np.testing.assert_array_equal(
        model.assess(cohort).score, model.assess(cohort, reference="training").score
    )


def test_scoring_again_as_bulk_leaves_no_depth(cells, model):
    cells.obs["age"] = 60.0
    for reference in (None, "training"):
        survival.tl.predict(cells, model, reference=reference)
        assert ("risk_depth" in cells.obs) == (reference is None)


def test_refusals(cells, model, scaled_tumour, tumour):
    with pytest.raises(InputError, match="against each other"):
        model.assess(cells[:5].copy(), reference="cells")
    with pytest.raises(ScaleError, match="counts"):
        model.assess(scaled_tumour)
    with pytest.raises(CoverageError, match="0 of its"):
        model.assess(tumour)
    with pytest.raises(InputError, match="cells or spots"):
        model.explain(cells, "cell1")


def sparse_bulk():
    rng = np.random.default_rng(0)
    means = np.exp(rng.normal(-1, 3.5, 3000) + rng.normal(0, 0.7, (80, 3000)))
    arrays = rng.normal(8, 2, (80, 3000))
    panels = rng.random((4, 3000)) < 0.4
    yield "counts, half of them zero", sparse.csr_array(rng.poisson(means))
    yield "logs of those", np.log2(1 + rng.poisson(means))
    yield "zeros for missing values", arrays * (rng.random(arrays.shape) < 0.4)
    deep = rng.poisson(np.exp(rng.normal(4, 2, 3000) + rng.normal(0, 0.5, (80, 3000))))
    yield "deep counts with zeros strewn in", deep * (rng.random(deep.shape) < 0.6)
    yield "panels joined with zeros", arrays * np.repeat(panels, 20, axis=0)


@pytest.mark.parametrize("values", [pytest.param(values, id=name) for name, values in sparse_bulk()])
def test_bulk_with_many_zeros_is_bulk(values):
    assert not holds_cells(ad.AnnData(values), None, None, [])


@pytest.mark.parametrize("key", ["time", "OS_months", "patient_id", "barcodes"])
def test_rows_with_follow_up_or_a_patient_of_their_own_are_patients(cells, key):
    for n_patients in (60, 600):
        cells.obs[key] = numbers = np.arange(600) % n_patients
        if key == "barcodes":
            cells.obs_names = [f"TCGA-AB-{number:04}-01_{row}" for row, number in enumerate(numbers)]
        assert holds_cells(cells, None, None, ["time"]) == (n_patients == 60)


def test_cells_are_not_tested_as_patients_but_their_means_are(cells, model):
    survival.tl.predict(cells, model)
    obs = cells.obs.assign(time=np.arange(600) % 30 + 1, event=1)
    for tool, column in [("kaplan_meier", "risk_group"), ("cox", "risk_score"), ("evaluate", "risk_score")]:
        with pytest.raises(InputError, match="about patients"):
            getattr(survival.tl, tool)(obs, column)
    means = obs.groupby("time", as_index=False).mean(numeric_only=True)
    assert survival.tl.cox(means, "risk_score").models.n_patients.item() == 30


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("malignant/neftel2019_gbm", True),
        ("malignant/trapnell2014_normal_myoblast", True),
        ("spatial/her2_H1", True),
        ("spatial/breast_xenium_sample", True),
        ("malignant/bulk/tcga_lihc_pairs", False),
        ("survival/luad_tcga", False),
    ],
)
def test_real_data_are_recognised(shared, name, expected):
    adata = ad.read_h5ad(shared / f"{name}.h5ad")
    assert (
        holds_cells(adata[np.resize(np.arange(adata.n_obs), max(adata.n_obs, 60))], None, None, [])
        is expected
    )


def test_the_plot_draws_the_mean_at_each_depth(cells, cohort, model):
    with pytest.raises(InputError, match=r"tl\.predict"):
        survival.pl.depth(cells)
    survival.tl.predict(cells, model)
    cells.obs["kind"] = np.where(cells.obs.state > 0, "_$high", "low")
    ax = survival.pl.depth(cells)
    expected = cells.obs.sort_values("risk_depth").risk_score.to_numpy().reshape(2, -1).mean(axis=1)
    np.testing.assert_allclose(ax.lines[-1].get_ydata().reshape(2, -1).mean(axis=1), expected)
    legend = survival.pl.depth(cells, groupby="kind").get_legend()
    assert {text.get_text() for text in legend.get_texts()} == {"_$high", "low"}
    plt.close("all")
    survival.tl.predict(patients := cohort.copy(), model)
    with pytest.raises(InputError, match="bulk"):
        survival.pl.depth(patients)
