"""Malignant regions: the default method and scMalignantFinder's recipe."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from oncoverse import malignant, spatial
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import _rows
from oncoverse.spatial._calling import scmalignantfinder as recipe
from oncoverse.spatial._calling.terms import agreement_with_slide
from oncoverse.spatial._slides import Slides

regions = spatial.tl.malignant_regions


def scores_of(adata, **options):
    regions(adata, **options)
    return adata.obs["region_score"].to_numpy()


def called(adata, **options):
    regions(adata, **options)
    return (adata.obs["region"] == "malignant").to_numpy()


def in_bins(adata, microns):
    places, bin_of_cell = np.unique(adata.obsm["spatial"] // microns, axis=0, return_inverse=True)
    adder = sparse.csr_matrix((np.ones(adata.n_obs), (bin_of_cell.ravel(), np.arange(adata.n_obs))))
    binned = ad.AnnData(adder @ adata.X, var=adata.var, obsm={"spatial": places * microns}, uns=adata.uns)
    return binned, adder @ (adata.obs["tissue"] == "tumour").to_numpy() > 0


def test_it_finds_planted_tumours_and_none_without_them(slide):
    is_tumour = (slide.obs["tissue"] == "tumour").to_numpy()
    assert not called(slide[~is_tumour].copy()).any()
    assert called(slide[is_tumour].copy()).mean() > 0.6
    assert balanced_accuracy_score(is_tumour, called(slide)) > 0.9
    assert np.corrcoef(slide.obs["region_cancer_share"], slide.obsm["cell_types"]["Epithelial"])[0, 1] > 0.9
    assert slide.uns["region"]["slides"].loc[0, ["resolution", "copy_number"]].tolist() == ["spots", "used"]


def test_a_tumour_of_a_few_spots_is_not_drowned(slide):
    is_tumour = (slide.obs["tissue"] == "tumour").to_numpy()
    is_kept = ~is_tumour | (np.linalg.norm(slide.obsm["spatial"] - [900, 866], axis=1) < 110)
    found = called(slide[is_kept].copy())
    assert found[is_tumour[is_kept]].mean() > 0.5
    assert not found[~is_tumour[is_kept]].any()


def test_shuffled_expression_says_nothing_of_the_planted_tumours(slide):
    slide.X = slide.X[np.random.default_rng(0).permutation(slide.n_obs)]
    assert roc_auc_score(slide.obs["tissue"] == "tumour", scores_of(slide)) == pytest.approx(0.5, abs=0.07)


def test_cells_are_called_one_by_one_and_small_bins_in_tiles(monkeypatch):
    cells = spatial.datasets.simulated_slide(1600, layout="cells")
    assert roc_auc_score(cells.obsm["cell_types"]["Epithelial"], scores_of(cells)) > 0.97
    assert cells.uns["region"]["slides"]["resolution"].tolist() == ["cells"]
    binned, is_tumour = in_bins(cells, 16)
    scores = scores_of(binned)
    assert roc_auc_score(is_tumour, scores) > 0.97
    assert binned.uns["region"]["slides"]["resolution"].tolist() == ["bins"]
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 50_000)  # Tiles now span blocks.
    order = np.random.default_rng(0).permutation(binned.n_obs)
    np.testing.assert_allclose(scores_of(binned[order].copy()), scores[order], atol=2e-3)


def test_pooled_slides_get_what_they_get_alone(real_slide, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 100_000)
    slides = {name: real_slide(name) for name in ("her2_C1", "her2_C3", "breast_xenium_sample")}
    slides["breast_xenium_sample"] = slides["breast_xenium_sample"][:500].copy()
    pooled = ad.concat(slides, join="outer", label="library_id", index_unique="-")
    order = np.random.default_rng(0).permutation(pooled.n_obs)
    alone = np.concatenate([scores_of(slide) for slide in slides.values()])
    np.testing.assert_allclose(scores_of(pooled[order].copy(), n_jobs=2), alone[order], atol=0.01)


def test_logs_and_threads_change_nothing(slide, normalised):
    logged = normalised(slide)
    scores = scores_of(slide, n_jobs=1)
    np.testing.assert_array_equal(scores_of(slide, n_jobs=2), scores)
    np.testing.assert_allclose(scores_of(logged), scores, atol=1e-4)


@pytest.mark.parametrize("cause", ["empty", "off the tissue"])
def test_spots_that_cannot_be_read_are_uncertain_and_change_no_other(real_slide, cause):
    adata = real_slide("her2_H1")
    is_lost = adata.obs["array_col"].to_numpy() > adata.obs["array_col"].quantile(0.8)
    alone = scores_of(adata[~is_lost].copy())
    if cause == "empty":
        adata.X = (sparse.diags(1.0 * ~is_lost) @ adata.X).tocsr()
    else:
        adata.obs["in_tissue"] = 1 - is_lost
    np.testing.assert_allclose(scores_of(adata)[~is_lost], alone, atol=1e-4)
    assert set(adata.obs["region"][is_lost]) == {"uncertain"}
    assert adata.uns["region"]["slides"]["n_unread"].tolist() == [is_lost.sum()]


def test_variable_genes_alone_are_refused(slide):
    cut = slide[:, :2000].copy()
    cut.var["highly_variable"] = True
    with pytest.raises(CoverageError, match="highly variable"):
        regions(cut)
    cut.raw = slide
    np.testing.assert_array_equal(scores_of(cut), scores_of(slide))


def test_the_boundary_of_the_calls_runs_through_the_uncertain_band(slide):
    distance = np.linalg.norm(slide.obsm["spatial"] - 1300, axis=1)
    slide.obs["region"] = pd.cut(
        distance, [-1, 600, 850, np.inf], labels=["malignant", "uncertain", "normal"]
    )
    spatial.tl.boundaries(slide, "region")
    table = slide.uns["boundaries"]["boundaries"]
    assert table[["cluster_a", "cluster_b"]].to_numpy().tolist() == [["malignant", "normal"]]
    assert distance[slide.obsm["boundaries"].nonzero()[0]].mean() == pytest.approx(725, abs=40)


def test_known_normal_spots_show_how_much_tumour_rna_has_spread(real_slide):
    adata = real_slide("her2_F1")
    adata = adata[~adata.obs["malignant"].fillna(True).to_numpy(bool)].copy()
    adata.obs["known"] = is_known = np.arange(adata.n_obs) % 3 == 0
    assert called(adata)[~is_known].mean() > 0.5
    assert called(adata, reference_key="known", reference_cat=True)[~is_known].mean() < 0.25
    assert (adata.obs["region"][is_known] == "normal").all()


@pytest.mark.parametrize(
    ("name", "least"), [("her2_H1", 0.95), ("pdac_A", 0.88), ("breast_xenium_sample", 0.99)]
)
def test_it_ranks_labelled_spots_and_cells(real_slide, name, least):
    adata = real_slide(name)
    is_labelled, scores = adata.obs["malignant"].notna().to_numpy(), scores_of(adata)
    assert roc_auc_score(adata.obs["malignant"][is_labelled].astype(bool), scores[is_labelled]) > least


def test_agreement_equals_the_dense_formula_with_each_spot_left_out():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.7, 2, 150) * rng.uniform(0.5, 3, (40, 1)) * rng.gamma(3, 0.3, (40, 150)))
    counts = counts[:, counts.any(axis=0)]
    target, weights = rng.random(40), rng.uniform(0.2, 1, 40)
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    own, typical = np.log1p(counts / (expected + 1)), np.log1p(expected / (expected + 1))
    departure = own / own.sum(axis=1, keepdims=True) - typical / typical.sum(axis=1, keepdims=True)
    departure -= np.average(departure, axis=0, weights=weights)
    kernel = departure / typical.mean(axis=0) @ departure.T
    np.fill_diagonal(kernel, 0)
    wanted = kernel @ (weights * (target - np.average(target, weights=weights)))
    found = agreement_with_slide(
        [sparse.csr_array(part, dtype=np.float32) for part in np.split(counts, [15])], target, weights
    )
    np.testing.assert_allclose(found, wanted, atol=0.03 * wanted.std())


def test_a_spatialdatas_own_region_column_keeps_its_job(slide, tmp_path):
    import spatialdata as sd

    slide = slide[:300, :2000].copy()
    scores = scores_of(slide.copy())
    spots = sd.models.ShapesModel.parse(slide.obsm.pop("spatial"), geometry=0, radius=27.0)
    slide.obs["region"], slide.obs["id"] = pd.Categorical(["spots"] * slide.n_obs), np.arange(slide.n_obs)
    table = sd.models.TableModel.parse(slide, region="spots", region_key="region", instance_key="id")
    sdata = sd.SpatialData(shapes={"spots": spots}, tables={"table": table})
    regions(sdata)
    regions(sdata, table_key="table")
    sdata.write(tmp_path / "a.zarr")
    saved = sd.read_zarr(tmp_path / "a.zarr")["table"]
    assert saved.uns["spatialdata_attrs"]["region_key"] == "region_previous"
    assert set(saved.obs["region_previous"]) == {"spots"}
    np.testing.assert_allclose(saved.obs["region_score"], scores, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method='best'"),
        ({"resolution": "nuclei"}, "resolution='nuclei'"),
        ({"reference_key": "tissue"}, "together with reference_cat"),
        ({"reference_key": "tissue", "reference_cat": "fat"}, "fat"),
        ({"reference_key": "tissue", "reference_cat": "stroma", "key_added": "tissue"}, "overwrite"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(slide, options, message):
    with pytest.raises(InputError, match=message):
        regions(slide, **options)
    assert (list(slide.obs), list(slide.uns)) == (["tissue"], ["spatial"])


def test_too_small_a_panel_is_refused(slide):
    with pytest.raises(CoverageError, match="a call needs 100"):
        regions(slide[:, :60].copy())


def test_the_recipe_follows_the_papers_steps(real_slide, mirror):
    adata = real_slide("her2_A1")
    found = called(adata, method="scMalignantFinder")
    malignant.tl.classify(adata, model="scmalignantfinder")
    features = adata.obs[["malignancy_score", "region_signature", "region_image"]]
    clusters = AgglomerativeClustering(3, linkage="ward").fit_predict(features)
    first = clusters == features.groupby(clusters).mean().rank().mean(axis=1).idxmax()
    votes = [first[row.nonzero()[0]] for row in Slides(adata).graph.toarray()]
    assert found.tolist() == [
        vote.mean() > 0.5 if len(vote) > 1 and vote.mean() != 0.5 else own
        for own, vote in zip(first, votes, strict=True)
    ]
    # The tumour is the darker tissue.
    assert roc_auc_score(adata.obs["malignant"].fillna(False).astype(bool), -features["region_image"]) > 0.8
    regions(adata)
    assert "region_image" not in adata.obs


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_tied_ranks_go_to_the_higher_probability(order):
    centres = np.array([[0.9, 0.5], [0.5, 0.9], [0.1, 0.1]])[np.repeat(order, 5)]
    features = pd.DataFrame(
        centres + np.random.default_rng(0).normal(0, 0.01, (15, 2)), columns=["probability", "signature"]
    )
    np.testing.assert_array_equal(recipe.best_cluster(features), np.repeat(order, 5) == 0)


def test_the_recipe_refuses_a_slide_too_large_for_ward(slide, monkeypatch):
    monkeypatch.setattr(recipe, "MAX_SPOTS", 899)
    with pytest.raises(InputError, match="up to 899 spots"):
        regions(slide, method="scmalignantfinder")
