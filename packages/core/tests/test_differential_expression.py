import inspect
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

from oncoverse import core
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression


def markers(adata, groupby="cluster", **options):
    core.tl.differential_expression(adata, groupby, **options)
    return adata.uns["differential_expression"]["genes"].astype({"group": str, "gene": str})


def by_name(table):
    return table.set_index(["group", "gene"]).sort_index()


@pytest.fixture
def clustered(tumour):
    """Real clusters, with the rare cell types unlabelled and no two columns of one gene."""
    common = tumour.obs.cell_type.value_counts().index[:3]
    tumour.obs["cluster"] = tumour.obs.cell_type.astype(object).map(dict(zip(common, "abc", strict=True)))
    tumour.obs["cluster"] = tumour.obs.cluster.astype("category")
    assert tumour.obs.cluster.isna().any()
    first = np.unique(Expression(tumour).genes.gene_of_column, return_index=True)[1]
    return tumour[:, first[::6]].copy()


def assert_equals_scanpy(ours, logged, atol, **options):
    logged = ad.AnnData(sparse.csr_matrix(logged.X).toarray(), obs=logged.obs, var=logged.var)
    module = sys.modules[sc.tl.rank_genes_groups.__module__]
    with pytest.MonkeyPatch.context() as patch, np.errstate(invalid="ignore"):
        for name in ("rankdata", "_tiecorrect"):  # Compiling them takes far longer than running them.
            patch.setattr(module, name, inspect.unwrap(getattr(module, name)))
        sc.tl.rank_genes_groups(logged, "cluster", method="wilcoxon", **options)
    groups = logged.uns["rank_genes_groups"]["names"].dtype.names
    oracle = pd.concat(sc.get.rank_genes_groups_df(logged, name).assign(group=name) for name in groups)
    oracle, ours = by_name(oracle.rename(columns={"names": "gene"})), by_name(ours)
    assert ours.index.tolist() == oracle.index.tolist()
    np.testing.assert_allclose(ours.score, oracle.scores, atol=atol)
    np.testing.assert_allclose(ours.log2_fold_change, oracle.logfoldchanges, atol=1e-4)
    np.testing.assert_allclose(ours.pvalue, oracle.pvals, rtol=10 * atol)
    np.testing.assert_allclose(ours.qvalue, oracle.pvals_adj, rtol=10 * atol)


@pytest.mark.parametrize("tie_correct", [False, True])
@pytest.mark.parametrize("options", [{}, {"reference": "b"}, {"groups": ["c"]}])
def test_counts_give_scanpys_result(clustered, options, tie_correct):
    logged = clustered.copy()
    counts = clustered.X.toarray().astype(float)
    logged.X = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)
    ours = markers(clustered, tie_correct=tie_correct, **options)
    assert_equals_scanpy(ours, logged, 1e-5, tie_correct=tie_correct, **options)


@pytest.mark.parametrize("target_sum", [1e4, None])
def test_the_users_own_normalisation_and_its_ties_are_kept(clustered, target_sum):
    clustered.X = clustered.X.toarray()  # On sparse input, scanpy spends many seconds compiling.
    sc.pp.normalize_total(clustered, target_sum=target_sum)
    sc.pp.log1p(clustered)
    # Values one float32 step apart can meet once the log is undone.
    assert_equals_scanpy(markers(clustered, tie_correct=True), clustered, 5e-3, tie_correct=True)
    assert not clustered.uns["differential_expression"]["params"]["normalise"]
    selected = clustered[:, ::5].copy()
    assert_equals_scanpy(markers(selected, normalise=False), selected, 5e-3)


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["csr-unsorted", "csr-stored-zeros", "view", "dask-csr", "read-lazy", "pooled-scales", "cut-with-raw"],
    indirect=True,
)
def test_other_forms_give_the_same_ranks(tumour, tumour_in_any_form):
    expected, found = (by_name(markers(adata, "sample")) for adata in (tumour, tumour_in_any_form))
    np.testing.assert_allclose(found.score, expected.score, atol=0.02)
    np.testing.assert_array_equal(found.share, expected.share)


def test_planted_markers_lead_and_depth_alone_makes_none():
    rng = np.random.default_rng(0)
    planted, deep = np.arange(400) % 2 == 0, np.arange(400) < 200
    rates = np.full((400, 300), 30.0)
    rates[planted, :3] *= 1.3
    rates[deep] *= 2
    adata = ad.AnnData(sparse.csr_matrix(rng.poisson(rates)))
    adata.obs["planted"], adata.obs["deep"] = planted, deep
    assert set(markers(adata, "planted", groups=True).gene[:3]) == {"0", "1", "2"}
    assert markers(adata, "deep").qvalue.min() > 0.05
    adata.X = np.log1p(adata.X.toarray())
    assert markers(adata, "deep", scale="log1p").qvalue.min() > 0.05


def test_shuffled_labels_give_five_percent(tumour):
    tumour.obs["cluster"] = np.random.default_rng(0).integers(6, size=tumour.n_obs)
    table = markers(tumour, tie_correct=True)
    assert 0.035 < (table.pvalue[table.other_share > 0.2] < 0.05).mean() < 0.065


def test_the_table_can_be_saved(clustered, tmp_path):
    clustered.obs["cluster"] = clustered.obs.cluster.cat.rename_categories({"a": "T/NK"})
    table = markers(clustered)
    clustered.write_h5ad(tmp_path / "a.h5ad")
    assert (
        ad.read_h5ad(tmp_path / "a.h5ad").uns["differential_expression"]["genes"].to_csv() == table.to_csv()
    )


@pytest.mark.parametrize(
    ("groupby", "options", "message"),
    [
        ("absent", {}, "not a column"),
        ("cluster", {"groups": ["z"]}, "no group"),
        ("cluster", {"reference": "z"}, "no group"),
        ("cluster", {"groups": "a", "reference": "a"}, "nothing to compare"),
        ("same", {}, "nothing to compare"),
        ("barcode", {}, "have one cell"),
    ],
)
def test_bad_groups_are_refused(clustered, groupby, options, message):
    clustered.obs["same"], clustered.obs["barcode"] = "x", clustered.obs_names
    with pytest.raises(InputError, match=message):
        markers(clustered, groupby, **options)
    assert "differential_expression" not in clustered.uns
