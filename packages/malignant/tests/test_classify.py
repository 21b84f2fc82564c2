import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from oncoverse import malignant
from oncoverse.core.errors import CoverageError, InputError, ModelFileError, OncoverseWarning, ScaleError
from oncoverse.core.genes._nomenclature import nomenclature


def scores(adata, **options):
    malignant.tl.classify(adata, **options)
    return adata.obs["malignancy_score"].to_numpy()


@pytest.fixture(scope="module")
def classified(whole_tumour):
    adata = whole_tumour.copy()
    malignant.tl.classify(adata, sample_key="sample")
    return adata


@pytest.fixture(scope="module")
def by_cell(whole_tumour):
    adata = whole_tumour.copy()
    malignant.tl.classify(adata)
    return adata


def test_a_tumour_from_a_study_that_the_model_never_saw(classified):
    is_cancer = classified.obs.cell_type == "Epithelial"
    assert roc_auc_score(is_cancer, classified.obs.malignancy_score) > 0.97
    assert balanced_accuracy_score(is_cancer, classified.obs.malignancy_score >= 0.5) > 0.85
    assert (classified.obs.malignancy[~is_cancer] == "malignant").mean() < 0.01


def test_shuffled_gene_names_carry_no_signal(whole_tumour):
    areas = []
    for seed in range(12):
        adata = whole_tumour.copy()
        adata.var_names = np.random.default_rng(seed).permutation(adata.var_names)
        areas.append(roc_auc_score(adata.obs.cell_type == "Epithelial", scores(adata)))
    assert abs(np.mean(areas) - 0.5) < 0.15


def test_the_score_rises_as_cancer_is_planted_in_normal_cells(classified):
    cancer = classified[classified.obs.malignancy == "malignant"].X.toarray()[:100]
    normal = classified[classified.obs.cell_type == "Fibroblast"].X.toarray()[:100]
    rng, means = np.random.default_rng(0), []
    for share in (0, 0.3, 0.7, 1):
        mixed = rng.binomial(cancer.astype(int), share) + rng.binomial(normal.astype(int), 1 - share)
        means.append(scores(ad.AnnData(mixed, var=classified.var)).mean())
    assert means == sorted(means)
    assert means[0] < 0.1
    assert means[-1] > 0.8


def test_what_is_written(classified):
    obs, record = classified.obs, classified.uns["malignancy"]
    assert list(obs.malignancy.cat.categories) == ["malignant", "normal", "uncertain"]
    expected = np.select(
        [obs.malignancy_score >= 0.6, obs.malignancy_score <= 0.4], ["malignant", "normal"], "uncertain"
    )
    assert obs.malignancy.tolist() == expected.tolist()
    counts = pd.crosstab(obs["sample"], obs.malignancy, dropna=False)
    assert record["calls"].set_index("sample").to_dict() == counts.to_dict()
    assert record["params"]["sample_key"] == "sample"
    assert record["input"]["scale"] == "counts"
    assert 0.85 < record["input"]["coverage"] < 1


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_every_form_gives_the_same_scores(tumour, tumour_in_any_form):
    np.testing.assert_allclose(scores(tumour_in_any_form), scores(tumour), atol=2e-5)
    genes = [adata.uns["malignancy"]["genes"].gene[:10].tolist() for adata in (tumour, tumour_in_any_form)]
    assert genes[0] == genes[1]


@given(
    seed=st.integers(0, 2**16), n_cells=st.sampled_from([1, 3, 50, 1200]), n_jobs=st.sampled_from([1, 2, 5])
)
def test_subsetting_pooling_and_threads_change_no_bit(by_cell, seed, n_cells, n_jobs):
    cells = np.random.default_rng(seed).integers(by_cell.n_obs, size=n_cells)
    drawn = ad.AnnData(by_cell.X[cells], var=by_cell.var)
    np.testing.assert_array_equal(
        scores(drawn, n_jobs=n_jobs), by_cell.obs.malignancy_score.to_numpy()[cells]
    )


def test_order_and_spelling_of_genes_do_not_matter(tumour):
    expected = scores(tumour.copy())
    shuffled = tumour[:, np.random.default_rng(0).permutation(tumour.n_vars)].copy()
    shuffled.var_names = shuffled.var_names.str.lower().str.replace("-", ".")
    np.testing.assert_allclose(scores(shuffled), expected, atol=2e-5)

    human = nomenclature("human")
    id_of = {symbol: name for name, symbol in human.ids.items()}
    tumour.var_names = [f"{id_of.get(human.official.get(name.upper()), name)}.4" for name in tumour.var_names]
    np.testing.assert_allclose(scores(tumour), expected, atol=0.02)


def test_mouse_names_are_mapped_and_the_result_says_so(tumour):
    expected = special.expit(special.logit(scores(tumour)) - tumour.obs.malignancy_cnv_evidence)
    mouse_of = {human: mouse.capitalize() for mouse, human in nomenclature("mouse").human_ortholog.items()}
    mouse = tumour[:, tumour.var_names.isin(list(mouse_of))].copy()
    mouse.var_names = mouse.var_names.map(mouse_of)
    with pytest.warns(OncoverseWarning, match="Mouse genes"):
        assert np.corrcoef(scores(mouse), expected)[0, 1] > 0.98
    assert mouse.uns["malignancy"]["input"]["species"] == "mouse"
    assert not mouse.obs.malignancy_cnv_evidence.any()


def test_unmeasured_genes_do_less_harm_than_zeros(classified):
    full = classified.obs.malignancy_score.to_numpy()
    # As with variable genes, what goes is no random draw: here, the genes that cancer cells favour.
    cancer = (classified.obs.cell_type == "Epithelial").to_numpy()
    ratio = (classified.X[cancer].mean(axis=0).A1 + 0.01) / (classified.X[~cancer].mean(axis=0).A1 + 0.01)
    kept = ratio < np.quantile(ratio, 0.7)
    zeroed = ad.AnnData(sparse.csr_matrix(classified.X.multiply(kept)), var=classified.var)
    missing = scores(classified[:, kept].copy())
    assert np.abs(missing - full).mean() < 0.7 * np.abs(scores(zeroed) - full).mean()


def test_genes_that_the_model_does_not_read_change_nothing(tumour):
    expected = scores(tumour.copy())
    tumour.X = tumour.X.toarray()
    tumour.X[:, tumour.var_names.str.match("MT-|MALAT1")] *= 50
    assert tumour.X.sum() > 2 * tumour.X[:, ~tumour.var_names.str.match("MT-|MALAT1")].sum()
    np.testing.assert_array_equal(scores(tumour), expected)


def test_a_panel_is_called_with_a_caveat(tumour):
    with pytest.warns(OncoverseWarning, match="normal epithelium"):
        assert np.isfinite(scores(tumour[:, ::15].copy())).all()


def test_empty_and_nearly_empty_cells_get_no_call(tumour):
    expected = scores(tumour.copy())
    tumour.X = tumour.X.toarray()
    tumour.X[:2] = 0
    tumour.X[1, tumour.var_names.isin(["EPCAM", "KRT8", "KRT18"])] = 5
    found = scores(tumour)
    assert tumour.obs.malignancy[:2].tolist() == ["uncertain", "uncertain"]
    assert np.isnan(found[:2]).tolist() == [True, False]
    assert tumour.uns["malignancy"]["input"]["n_empty_cells"] == 1
    np.testing.assert_array_equal(found[2:], expected[2:])


def test_a_cell_below_the_usual_quality_cut_is_uncertain_whatever_its_score(classified):
    cancer = classified[classified.obs.malignancy_score > 0.95].X.toarray()[:50]
    thinned = np.random.default_rng(0).binomial(cancer.astype(int), 120 / cancer.sum(axis=1, keepdims=True))
    shallow = ad.AnnData(thinned, var=classified.var)
    assert (scores(shallow) > 0.6).any()
    assert set(shallow.obs.malignancy) == {"uncertain"}


def with_nan(adata):
    adata.X.data[-1] = np.nan
    return adata


def renamed(adata):
    adata.var_names = [f"feature_{i}" for i in range(adata.n_vars)]
    return adata


@pytest.mark.parametrize(
    ("spoil", "options", "error", "message"),
    [
        (with_nan, {}, InputError, "NaN"),
        (lambda a: a.T.copy(), {}, InputError, r"transposed.*adata\.T"),
        (renamed, {}, CoverageError, "Only 0 of.*feature_0"),
        (lambda a: a[:, :60].copy(), {}, CoverageError, "a call needs 100"),
        (lambda a: a[:0].copy(), {}, InputError, "no cells"),
        (lambda a: a[:, :0].copy(), {}, InputError, "no genes"),
        (lambda a: ad.AnnData(a.X * 0, var=a.var), {}, InputError, "all zeros"),
        (lambda a: a, {"sample_key": "patient"}, InputError, "not a column"),
        (lambda a: a, {"model": "best"}, InputError, "neither 'default'"),
        (lambda a: a, {"model": __file__}, ModelFileError, "not an oncoverse model"),
        (lambda a: a, {"key_added": "my calls"}, InputError, "could not be saved"),
        (lambda a: a, {"key_added": "sample", "sample_key": "sample"}, InputError, "would overwrite"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(tumour, fingerprint, spoil, options, error, message):
    adata = spoil(tumour)
    before = fingerprint(adata)
    with pytest.raises(error, match=message):
        malignant.tl.classify(adata, **options)
    assert fingerprint(adata) == before


def test_scaled_data_with_nothing_to_fall_back_on(scaled_tumour, fingerprint):
    before = fingerprint(scaled_tumour)
    with pytest.raises(ScaleError, match=r"z-scored.*layers\['counts'\]"):
        malignant.tl.classify(scaled_tumour)
    assert fingerprint(scaled_tumour) == before


def test_cells_without_a_sample_are_counted(tumour):
    tumour.obs["batch"] = [1, 2, None] * 100
    malignant.tl.classify(tumour, sample_key="batch", key_added="calls")
    table = tumour.uns["calls"]["calls"].set_index("sample")
    assert table.sum(axis=1).to_dict() == {"1.0": 100, "2.0": 100, "(missing)": 100}
    assert {"calls", "calls_score"} <= set(tumour.obs)
    assert "malignancy" not in tumour.obs


def test_an_object_with_one_kind_of_call_is_still_explained(by_cell):
    normal = by_cell[by_cell.obs.malignancy == "normal"].copy()
    malignant.tl.classify(normal)
    record = normal.uns["malignancy"]
    assert record["genes_contrast"] == "the model's average cell against normal calls"
    assert record["genes"].contribution.sum() > 0


@pytest.mark.filterwarnings("ignore::oncoverse.core.errors.OncoverseWarning")
def test_every_real_file_runs_and_its_tumours_are_found(shared):
    """The shipped model has seen most of these. This guards the pipeline; benchmarks/ measures accuracy."""
    for path in sorted((shared / "malignant").glob("*.h5ad")):
        adata = ad.read_h5ad(path)
        assert np.mean((scores(adata) >= 0.5) == adata.obs.malignant) > 0.9, path.name
