import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score

from oncoverse import core
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning

METHODS = ["aucell", "ucell", "singscore", "ssgsea", "module", "mean"]
SETS = {
    "Fibroblast": ["COL1A1", "COL1A2", "COL3A1", "DCN", "LUM"],
    "Macrophage": ["CD68", "TYROBP", "AIF1", "FCER1G", "C1QA"],
}


def scores(adata, gene_sets=SETS, methods=METHODS, **options):
    core.tl.score_signatures(adata, gene_sets, method=methods, **options)
    return np.stack([adata.obsm[f"score_{name}"].to_numpy() for name in methods])


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize(
    "tumour_in_any_form",
    [
        "csr-unsorted",
        "csr-stored-zeros",
        "view",
        "backed-csr",
        "zarr-csr",
        "read-lazy",
        "pooled-scales",
        "cut-with-raw",
    ],
    indirect=True,
)
def test_other_forms_give_the_same_scores(tumour, tumour_in_any_form):
    np.testing.assert_allclose(scores(tumour_in_any_form), scores(tumour), atol=2e-5)


@given(seed=st.integers(0, 2**16), n_genes=st.integers(8, 60), depth=st.sampled_from([0.3, 3, 300]))
def test_order_of_genes_and_cells_does_not_matter(seed, n_genes, depth):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(depth * rng.random(n_genes), (12, n_genes)).astype(np.float32)
    adata = ad.AnnData(counts, var=pd.DataFrame(index=[f"gene{i}" for i in range(n_genes)]))
    sets = {"a": adata.var_names[:3], "b": adata.var_names[2:7]}
    cells = rng.permutation(12)
    shuffled = adata[cells][:, rng.permutation(n_genes)].copy()
    expected = scores(adata, sets)
    np.testing.assert_allclose(scores(shuffled, sets), expected[:, cells], atol=1e-6)
    bounded = expected[:3] + np.array([0, 0, 0.5])[:, None, None]
    assert not (np.abs(bounded - 0.5) > 0.5 + 1e-9).any()


def test_one_pass_equals_separate_calls_on_any_threads(tumour):
    together = scores(tumour, n_jobs=1)
    for expected, name in zip(together, METHODS, strict=True):
        np.testing.assert_array_equal(scores(tumour, methods=[name], n_jobs=3)[0], expected)


def test_a_cells_score_ignores_other_cells(tumour):
    alone = [name for name in METHODS if name != "module"]
    np.testing.assert_array_equal(
        scores(tumour[5:6].copy(), SETS, alone), scores(tumour, SETS, alone)[:, 5:6]
    )


def test_markers_find_their_cells_and_shuffled_names_do_not(whole_tumour):
    adata = whole_tumour.copy()
    is_fibroblast = adata.obs.cell_type == "Fibroblast"
    for by_method in scores(adata):
        assert roc_auc_score(is_fibroblast, by_method[:, 0]) > 0.9
    rng = np.random.default_rng(0)
    random_sets = {f"s{i}": rng.choice(adata.var_names, 100, replace=False) for i in range(60)}
    singscore, module = scores(adata, random_sets, ["singscore", "module"])
    assert abs(singscore.mean()) < 0.005
    assert abs(module.mean()) < 0.03


def test_a_planted_programme_is_recovered(tumour):
    rng = np.random.default_rng(0)
    genes, planted = rng.choice(tumour.n_vars, 50, replace=False), rng.random(tumour.n_obs) < 0.3
    tumour.X = tumour.X.toarray()
    tumour.X[np.ix_(planted, genes)] += rng.poisson(3, (planted.sum(), 50))
    for by_method in scores(tumour, {"planted": tumour.var_names[genes]}):
        assert roc_auc_score(planted, by_method[:, 0]) > 0.97
        assert abs(roc_auc_score(rng.permutation(planted), by_method[:, 0]) - 0.5) < 0.12


def test_a_gene_split_over_two_columns_scores_as_one(tumour, normalised):
    counts = tumour.X.toarray()
    at = tumour.var_names.get_indexer(SETS["Fibroblast"])
    half = counts[:, at] // 2
    counts[:, at] -= half
    names = [*tumour.var_names, *(f"{gene}-1" for gene in SETS["Fibroblast"])]
    split = ad.AnnData(np.hstack([counts, half]), var=pd.DataFrame(index=names))
    np.testing.assert_allclose(scores(normalised(split)), scores(tumour), atol=2e-5)


def test_an_unmeasured_gene_is_not_a_zero(tumour):
    longer = {name: [*genes, "INS", "ALB9"] for name, genes in SETS.items()}
    np.testing.assert_array_equal(scores(tumour.copy()), scores(tumour, longer))
    assert tumour.uns["score_mean"]["coverage"].coverage.tolist() == [5 / 7, 5 / 7]


def test_dict_file_and_table_are_the_same(tumour, tmp_path):
    (tmp_path / "a.gmt").write_text("".join("\t".join([k, "na", *v]) + "\n" for k, v in SETS.items()))
    table = pd.DataFrame(
        [(k, g, 1.0) for k, v in SETS.items() for g in v], columns=["source", "target", "weight"]
    )
    for form in (tmp_path / "a.gmt", str(tmp_path / "a.gmt"), table, {k: set(v) for k, v in SETS.items()}):
        np.testing.assert_array_equal(scores(tumour, form), scores(tumour))
        assert list(tumour.obsm["score_aucell"]) == list(SETS)


def test_low_genes_are_subtracted(tumour):
    signed = {"both": [*SETS["Fibroblast"], *(f"{gene}-" for gene in SETS["Macrophage"])]}
    apart = scores(tumour, SETS, ["singscore", "mean"])
    np.testing.assert_allclose(scores(tumour, signed, ["singscore", "mean"]), -np.diff(apart), atol=1e-12)


def test_a_thinly_covered_set_is_left_out_and_listed(tumour):
    with pytest.warns(OncoverseWarning, match="1 of 3 gene sets"):
        core.tl.score_signatures(tumour, SETS | {"thin": ["EPCAM", "NO1", "NO2", "NO3"]})
    assert list(tumour.obsm["score_aucell"]) == list(SETS)
    assert tumour.uns["score_aucell"]["coverage"].scored.tolist() == [True, True, False]


def test_an_empty_cell_has_no_score(tumour):
    expected = scores(tumour.copy(), methods=METHODS[:4])
    tumour.X = sparse.csr_matrix(tumour.X.multiply(np.arange(tumour.n_obs)[:, None] != 3))
    found = scores(tumour)
    assert np.isnan(found[:, 3]).all()
    np.testing.assert_array_equal(np.delete(found[:4], 3, axis=1), np.delete(expected, 3, axis=1))


@pytest.mark.parametrize(
    ("gene_sets", "options", "error", "message"),
    [
        ({"a": ["NO1", "NO2", "NO3"]}, {}, CoverageError, "NO1"),
        ({}, {}, InputError, "empty"),
        ({"a": "EPCAM"}, {}, InputError, "one string"),
        (["EPCAM"], {}, TypeError, "For one set"),
        (pd.DataFrame({"set": ["a"], "gene": ["EPCAM"]}), {}, InputError, "'source'"),
        ({"a/b": ["EPCAM"], "a_b": ["KRT8"]}, {}, InputError, "Two names"),
        (SETS, {"method": "gsva"}, InputError, "not known"),
        (SETS, {"method": "ucell", "max_rank": 3}, InputError, "Raise max_rank"),
        (SETS, {"max_rank": 0.05}, InputError, "whole number"),
        (SETS, {"key_added": "a/b"}, InputError, "could not be saved"),
        (SETS, {"key_added": "a", "method": METHODS}, InputError, "several methods"),
        (SETS, {"n_jobs": 0}, InputError, "n_jobs"),
    ],
)
def test_bad_arguments_change_nothing(tumour, fingerprint, gene_sets, options, error, message):
    before = fingerprint(tumour)
    with pytest.raises(error, match=message):
        core.tl.score_signatures(tumour, gene_sets, **options)
    assert fingerprint(tumour) == before


def test_a_slash_in_a_name_can_be_saved(tumour, tmp_path):
    core.tl.score_signatures(tumour, {"T/NK": ["CD3D", "NKG7"]}, key_added="lineage")
    tumour.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    assert list(saved.obsm["lineage"]) == ["T_NK"]
    assert saved.uns["lineage"]["coverage"].gene_set.tolist() == ["T/NK"]


def test_negative_weights_are_not_ignored_in_silence(tumour):
    table = pd.DataFrame({"source": "a", "target": SETS["Fibroblast"], "weight": [1, 1, 1, -1, -1]})
    with pytest.warns(OncoverseWarning, match="Negative weights"):
        core.tl.score_signatures(tumour, table)
