import anndata as ad
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from oncoverse import core, spatial
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.spatial._communities import communities, modularity, shared_neighbour_graph
from oncoverse.spatial._variable_genes import normalised_dispersions
from oncoverse.spatial.tl import _clusters, _programs


def planted(usage, strength=8):
    """Spots of 200 genes, of which each program raises its own 30."""
    random = np.random.default_rng(0)
    profiles = np.ones((usage.shape[1], 200)) * random.lognormal(0, 0.5, 200)
    for number, profile in enumerate(profiles):
        profile[30 * number : 30 * number + 30] *= strength
    counts = random.poisson(usage @ profiles * random.lognormal(0, 0.5, (len(usage), 1)))
    adata = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    adata.var_names = [f"g{number}" for number in range(200)]
    adata.obsm["spatial"] = np.column_stack(np.divmod(np.arange(len(usage)), 20))
    return adata


KINDS = np.repeat([0, 1, 2], [150, 100, 50])


@pytest.fixture
def three():
    return planted(np.eye(3)[KINDS])


@pytest.mark.parametrize("resolution", [0.5, 1.5])
def test_louvain_is_as_good_as_networkx(resolution):
    random = np.random.default_rng(0)
    graph = shared_neighbour_graph(random.normal(size=(300, 4)), 10)
    labels, theirs = communities(graph, resolution, random), nx.from_scipy_sparse_array(graph)
    parts = [set(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)]
    ours = nx.community.modularity(theirs, parts, resolution=resolution)
    assert modularity(graph, labels, resolution) == pytest.approx(ours)
    found = nx.community.louvain_communities(theirs, resolution=resolution, seed=0)
    assert ours > nx.community.modularity(theirs, found, resolution=resolution) - 0.002
    assert all(nx.is_connected(theirs.subgraph(part)) for part in parts)


@pytest.mark.parametrize("most", [20_000, 200])
def test_clusters_and_markers_are_the_planted_ones(three, most, monkeypatch):
    monkeypatch.setattr(_clusters, "MAX_CLUSTERED_SPOTS", most)
    spatial.tl.clusters(three, n_markers=30)
    np.testing.assert_array_equal(three.obs.cluster.astype(int), KINDS)
    markers = three.uns["cluster"]["markers"]
    np.testing.assert_array_equal(markers.gene.str[1:].astype(int) // 30, np.repeat([0, 1, 2], 30))


def test_clusters_of_logged_spots_leave_the_users_slots_alone(slide, normalised):
    logged = normalised(slide)
    logged.obsm["X_pca"], values = np.zeros((slide.n_obs, 2)), logged.X.copy()
    spatial.tl.clusters(logged)
    assert pd.crosstab(logged.obs.cluster, slide.obs.tissue).max(axis=1).sum() > 0.95 * slide.n_obs
    assert logged.obs.cluster.nunique() < 8
    assert not logged.obsm["X_pca"].any()
    assert not logged.obsp
    assert (values != logged.X).nnz == 0


def test_slides_are_clustered_alone_unless_pooled(three):
    both = ad.concat({"a": three[100:], "b": three}, label="library", index_unique="-")
    spatial.tl.clusters(three, resolution=3)
    spatial.tl.clusters(both, resolution=3, library_key="library")
    assert both.obs.cluster[200:].tolist() == [f"b_{name}" for name in three.obs.cluster]
    spatial.tl.clusters(both, pooled=True, library_key="library")
    assert adjusted_rand_score(both.obs.cluster, [*KINDS[100:], *KINDS]) == 1


def test_empty_spots_and_a_single_cluster(three, tmp_path):
    three.X.data[: three.X.indptr[1]] = 0
    spatial.tl.clusters(three)
    assert three.obs.cluster.isna().tolist() == [True, *[False] * 299]
    three.obsm["noise"] = np.random.default_rng(0).normal(size=(300, 5))
    spatial.tl.clusters(three, use_rep="noise", resolution=0.01)
    three.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    assert saved.uns["cluster"]["markers"].empty
    assert [text.get_text() for text in spatial.pl.clusters(saved).get_legend().get_texts()] == ["0"]


@pytest.mark.parametrize("most", [10_000, 200])
def test_programs_are_the_planted_ones_and_no_more(most, monkeypatch, caplog):
    monkeypatch.setattr(_programs, "MAX_FACTORISED_SPOTS", most)
    usage = np.random.default_rng(1).dirichlet([0.6, 0.4, 0.25, 0.15], 400)
    adata = planted(usage)
    spatial.tl.programs(adata, 8, n_top=25)
    assert "Only 4 programs" in caplog.text
    found, genes = adata.obsm["programs"], adata.uns["programs"]["genes"]
    assert found.corrwith(pd.DataFrame(usage, found.index, found.columns)).min() > 0.95
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(genes.gene.str[1:].astype(int) // 30, np.repeat(range(4), 25))


def test_noise_has_no_programs():
    with pytest.raises(InputError, match="stands out from noise"):
        spatial.tl.programs(planted(np.eye(3)[KINDS], strength=1))


def test_programs_do_not_depend_on_scale_or_threads(three, normalised):
    logged = normalised(three)
    spatial.tl.programs(three, 3, n_jobs=1)
    spatial.tl.programs(logged, 3, n_jobs=2)
    np.testing.assert_allclose(logged.obsm["programs"], three.obsm["programs"], atol=1e-3)


def test_cell_type_scores_are_cores_means(three, caplog):
    markers = {"T/NK": ["g0", "g1", "g40-"], "other": ["g31", "XIST"]}
    core.tl.score_signatures(three, markers, method="mean", min_genes=1)
    spatial.tl.cell_types(three, markers | {"absent": ["CD3D"]})
    pd.testing.assert_frame_equal(three.obsm["cell_type_scores"], three.obsm["score_mean"])
    assert "['absent']" in caplog.text
    assert three.uns["cell_type_scores"]["coverage"].missing.tolist() == ["", "XIST", "CD3D"]
    with pytest.raises(CoverageError, match="epithelial"):
        spatial.tl.cell_types(three)


def test_cell_type_scores_find_labelled_cells(real_slide):
    adata = real_slide("breast_xenium_sample")
    spatial.tl.cell_types(adata)
    for kind, label in [("epithelial", "Breast cancer"), ("T_cell", "T cells"), ("B_cell", "B cells")]:
        assert roc_auc_score(adata.obs.annotation == label, adata.obsm["cell_type_scores"][kind]) > 0.8


@pytest.mark.parametrize(
    ("tool", "options", "message"),
    [
        ("clusters", {"resolution": 0}, "resolution"),
        ("clusters", {"use_rep": "X_harmony"}, "X_harmony"),
        ("clusters", {"n_pcs": 2.5}, "n_pcs"),
        ("programs", {"n_programs": 51}, "limit is 50"),
        ("programs", {"n_genes": 5}, "too many"),
    ],
)
def test_bad_options_write_nothing(three, fingerprint, tool, options, message):
    before = fingerprint(three)
    with pytest.raises(InputError, match=message):
        getattr(spatial.tl, tool)(three, **options)
    assert fingerprint(three) == before


def test_saved_results_are_drawn(three, tmp_path):
    with pytest.raises(InputError, match="Run it first"):
        spatial.pl.programs(three)
    spatial.pp.qc(three, min_counts={"slide": 300})
    spatial.tl.clusters(three)
    spatial.tl.programs(three, 3)
    spatial.tl.cell_types(three, {"first": ["g0"], "absent": ["CD3D"]})
    three.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    assert spatial.pl.qc(saved).axes[0].get_xlabel() == f"{three.obs.qc_pass.sum()} of 300 pass"
    assert spatial.pl.clusters(saved).get_legend().get_texts()[0].get_text().startswith("0: g")
    drawn = spatial.pl.programs(saved, "program_2").collections[0].get_array()
    np.testing.assert_array_equal(drawn, three.obsm["programs"]["program_2"])
    assert "absent" in spatial.pl.cell_types(saved).figure.get_supxlabel()
    plt.close("all")


def test_variable_genes_are_ranked_as_scanpy_ranks_them(tumour, normalised):
    import scanpy as sc

    logged = normalised(tumour)[:, tumour.X.getnnz(axis=0) >= 3].copy()
    logged.X = logged.X.toarray()  # scanpy compiles a kernel for sparse input.
    levels = np.expm1(logged.X, dtype=float)
    sc.pp.highly_variable_genes(logged)
    expected = logged.var["dispersions_norm"]
    assert (expected == 1).any()  # A gene is alone in its bin.
    found = normalised_dispersions(levels.mean(axis=0), (levels**2).mean(axis=0), len(levels))
    np.testing.assert_allclose(found, expected, atol=1e-4)
