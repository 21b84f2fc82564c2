"""Each score against an implementation that is not ours."""

import inspect
import sys

import anndata as ad
import decoupler as dc
import gseapy
import numpy as np
import pandas as pd
import pytest
import pyucell
import scanpy as sc
from scipy import stats

from oncoverse import core


@pytest.fixture(autouse=True)
def _uncompiled(monkeypatch):
    """Run the peers' kernels as Python: compiling them takes far longer."""
    kernels = {"decoupler.mt._aucell": ["_auc", "_getset"], sc.tl.rank_genes_groups.__module__: ["rankdata"]}
    for name, functions in kernels.items():
        module = sys.modules[name]
        for function in functions:
            monkeypatch.setattr(module, function, inspect.unwrap(getattr(module, function)))


@pytest.fixture(scope="module")
def gene_sets(whole_tumour):
    rng = np.random.default_rng(0)
    genes = whole_tumour.var_names.to_numpy()
    return {f"set{size}": rng.choice(genes, size, replace=False).tolist() for size in (5, 40, 200, 900)}


@pytest.fixture
def cells(tumour):
    return tumour[:40].copy()


@pytest.fixture
def untied(cells):
    """Every gene has a value of its own, so tie rules do not come into it."""
    rng = np.random.default_rng(1)
    order = np.argsort(np.argsort(cells.X.toarray() + rng.random(cells.shape), axis=1), axis=1)
    return ad.AnnData(order.astype(np.float32) + 1, obs=cells.obs[[]], var=cells.var)


def ours(adata, gene_sets, method, **options):
    core.tl.score_signatures(adata, gene_sets, method=method, **options)
    return adata.obsm[f"score_{method}"]


def decouplers_aucell(adata, gene_sets, **options):
    net = pd.DataFrame(
        [(k, g) for k, genes in gene_sets.items() for g in genes], columns=["source", "target"]
    )
    adata = adata.copy()
    dc.mt.aucell(adata, net, tmin=1, empty=False, **options)
    return adata.obsm["score_aucell"][list(gene_sets)]


@pytest.mark.parametrize("max_rank", [None, 100])
def test_aucell_equals_decoupler_without_ties(untied, gene_sets, max_rank):
    expected = decouplers_aucell(untied, gene_sets, n_up=max_rank)
    pd.testing.assert_frame_equal(
        ours(untied, gene_sets, "aucell", max_rank=max_rank), expected, atol=1e-9, check_column_type=False
    )


@pytest.mark.parametrize("max_rank", [150, 1250])  # The second reaches into the undetected genes.
def test_aucell_is_decouplers_mean_over_orders_of_the_genes(cells, gene_sets, max_rank):
    cells = cells[:4, ::4].copy()
    gene_sets = {name: cells.var_names[:: 3000 // len(genes)].tolist() for name, genes in gene_sets.items()}
    rng = np.random.default_rng(2)
    draws = np.array(
        [
            decouplers_aucell(cells[:, rng.permutation(cells.n_vars)], gene_sets, n_up=max_rank)
            for _ in range(60)
        ]
    )
    error = np.abs(ours(cells, gene_sets, "aucell", max_rank=max_rank).to_numpy() - draws.mean(axis=0))
    assert (error <= 4 * draws.std(axis=0) / np.sqrt(len(draws)) + 1e-4).all()


@pytest.mark.parametrize("max_rank", [1500, 4000])
def test_ucell_equals_pyucell(cells, gene_sets, max_rank):
    sets = gene_sets | {
        "signed": ["EPCAM+", "KRT8", "COL1A1-", "VIM-"],
        "gaps": ["KRT18", "CD74", "B2M", "NOPE"],
    }
    expected = cells.copy()
    pyucell.compute_ucell_scores(expected, sets, max_rank=max_rank, missing_genes="skip", suffix="", n_jobs=1)
    np.testing.assert_allclose(
        ours(cells, sets, "ucell", max_rank=max_rank), expected.obs[list(sets)], atol=1e-6
    )


def test_singscore_is_the_centred_mann_whitney_statistic(cells, gene_sets):
    values = cells.X.toarray().astype(np.float64)
    for name, scores in ours(cells, gene_sets, "singscore").items():
        inside = cells.var_names.isin(gene_sets[name])
        u = stats.mannwhitneyu(values[:, inside], values[:, ~inside], axis=1).statistic
        np.testing.assert_allclose(scores, u / (inside.sum() * (~inside).sum()) - 0.5, atol=1e-9)


def test_singscore_equals_scanpys_wilcoxon_with_genes_as_the_observations(cells, gene_sets):
    genes = cells.T.copy()
    genes.obs["inside"] = pd.Categorical(np.where(genes.obs_names.isin(gene_sets["set200"]), "yes", "no"))
    genes.X = genes.X.log1p().toarray()
    sc.tl.rank_genes_groups(genes, "inside", groups=["yes"], method="wilcoxon")
    z = sc.get.rank_genes_groups_df(genes, "yes").set_index("names").scores[cells.obs_names]
    expected = z * np.sqrt((cells.n_vars + 1) / (12 * 200 * (cells.n_vars - 200)))
    np.testing.assert_allclose(ours(cells, gene_sets, "singscore")["set200"], expected, atol=1e-6)


def test_ssgsea_equals_gseapy_without_ties(untied, gene_sets):
    result = gseapy.ssgsea(
        untied.to_df().T, gene_sets, min_size=1, max_size=1000, outdir=None, threads=1
    ).res2d
    expected = result.pivot(index="Name", columns="Term", values="ES").loc[untied.obs_names, list(gene_sets)]
    np.testing.assert_allclose(
        ours(untied, gene_sets, "ssgsea"), expected.astype(float), rtol=1e-6, atol=1e-6
    )


def test_ssgsea_is_the_area_under_the_walk_with_ties_stepping_together(cells, gene_sets):
    inside = cells.var_names.isin(gene_sets["set40"])
    expected = []
    for values in cells.X.toarray().astype(np.float64):
        weight = stats.rankdata(values) ** 0.25
        steps = pd.Series(np.where(inside, weight / weight[inside].sum(), -1 / (~inside).sum()))
        shared_steps = steps.groupby(values).transform("mean").to_numpy()
        expected.append(np.cumsum(shared_steps[np.argsort(-values)]).sum())
    np.testing.assert_allclose(ours(cells, gene_sets, "ssgsea")["set40"], expected, atol=1e-5)


def test_module_score_equals_scanpy_with_every_control_gene(tumour, gene_sets, normalised):
    logged = normalised(tumour)
    logged.X = logged.X.toarray().astype(np.float64)
    for name, scores in ours(tumour, gene_sets, "module").items():
        sc.tl.score_genes(logged, gene_sets[name], ctrl_size=logged.n_vars)
        np.testing.assert_allclose(scores, logged.obs["score"], atol=1e-5)


def test_mean_is_the_mean_of_scanpys_log_normalised_values(cells, gene_sets):
    logged = cells.copy()
    logged.X = logged.X.toarray()
    sc.pp.normalize_total(logged, target_sum=1e4)
    sc.pp.log1p(logged)
    for name, scores in ours(cells, gene_sets, "mean").items():
        np.testing.assert_allclose(scores, sc.get.obs_df(logged, gene_sets[name]).mean(axis=1), atol=1e-5)


def test_hallmark_on_a_real_tumour_follows_the_peers(shared):
    adata = ad.read_h5ad(shared / "malignant/qian2020_ovarian.h5ad")[:80].copy()
    hallmark = core.io.read_gmt(shared / "malignant/reference/hallmark.gmt")
    sets = {name: adata.var_names.intersection(genes).tolist() for name, genes in hallmark.items()}
    assert ours(adata, sets, "aucell").corrwith(decouplers_aucell(adata, sets)).median() > 0.97
    pyucell.compute_ucell_scores(adata, sets, suffix="", n_jobs=1)
    np.testing.assert_allclose(ours(adata, sets, "ucell"), adata.obs[list(sets)], atol=1e-6)
