import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from oncoverse import core, malignant, spatial
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning
from oncoverse.core.genes import GeneIndex
from oncoverse.malignant._cnv.positions import gene_positions

tl, pl = spatial.tl, spatial.pl
SETS = {
    "epithelium": ["EPCAM", "KRT8", "KRT18", "KRT19", "CD24"],
    "matrix": ["COL1A1", "COL1A2", "DCN", "LUM"],
    "T/B": ["CD3D", "CD2", "NKG7", "CD79A", "CD52", "PTPRC", "CD69"],
}


@pytest.fixture(scope="module")
def plain():
    adata = spatial.datasets.simulated_slide(289)
    common = np.argsort(-np.ravel(adata.X.sum(axis=0)), kind="stable")[:7000]
    genes = [*(gene for genes in SETS.values() for gene in genes), *adata.var_names[common]]
    return adata[:, adata.var_names.isin(genes)].copy()


@pytest.fixture(scope="module")
def _small(plain):
    adata = plain
    common = np.argsort(-np.asarray(adata.X.sum(axis=0)).ravel(), kind="stable")[:1500]
    genes = [*(gene for genes in SETS.values() for gene in genes), *adata.var_names[common]]
    adata = adata[:, adata.var_names.isin(genes)].copy()
    adata.obs["region"] = np.where(adata.obs.tissue == "tumour", "malignant", "normal")
    return adata


@pytest.fixture
def small(_small):
    yield _small.copy()
    plt.close("all")


@pytest.fixture
def three(small):
    parts = {name: small[np.arange(small.n_obs) % 3 != rest] for rest, name in enumerate("abc")}
    return ad.concat(parts, label="library_id", index_unique="-", uns_merge="first")


def texts(ax):
    return " ".join(text.get_text() for text in ax.texts)


def test_planted_phenotypes_are_found_and_unlabelled_spots_counted(small):
    small.obs.loc[small.obs_names[:7], "region"] = ["uncertain"] * 4 + [None] * 3
    tl.phenotypes(small, gene_sets=SETS)
    record = small.uns["phenotypes"]
    table, scores = record["comparisons"].set_index("key"), small.obsm["phenotypes"]
    assert table.ci_low["epithelium"] > 0 > table.ci_high["matrix"]
    assert (table.qvalue[["epithelium", "matrix"]] < 0.01).all()
    means = scores.groupby(small.obs.region).mean()
    np.testing.assert_allclose(table.difference, means.loc["malignant"] - means.loc["normal"])
    np.testing.assert_allclose(table.qvalue, stats.false_discovery_control(table.pvalue))
    assert record["slides"].n_left_out.tolist() == [7]
    assert (table.n + table.n_other == small.n_obs - 7).all()
    assert record["pooled"].empty
    assert "***" in texts(pl.phenotypes(small))


@pytest.mark.parametrize("method", ["mean", "module"])
def test_the_papers_recipe_equals_cores_scores_and_scipys_test(small, method):
    tl.phenotypes(small, "tissue", gene_sets=SETS, method=method, test="wilcoxon")
    core.tl.score_signatures(small, SETS, method=method)
    scores = small.obsm[f"score_{method}"]
    pd.testing.assert_frame_equal(small.obsm["phenotypes"], scores)
    table = small.uns["phenotypes"]["comparisons"]
    assert len(table) == 9
    for row in table.itertuples():
        sides = (scores[row.key][small.obs.tissue == name] for name in (row.group, row.other))
        assert row.pvalue == pytest.approx(stats.mannwhitneyu(*sides, method="asymptotic").pvalue)


def test_the_relative_score_follows_its_formula_on_counts_and_logs(small, normalised):
    small.X.data[: small.X.indptr[1]] = 0
    counts = small.X[1:].toarray()
    shares = counts / counts.sum(axis=1, keepdims=True)
    means = shares.mean(axis=0)

    def level(genes):
        weights = small.var_names.isin(genes) / (means + 1 / np.count_nonzero(means))
        return shares @ weights / (means @ weights)

    expected = (level(SETS["epithelium"]) - level(["DCN"])) / level(small.var_names)
    for adata in (small, normalised(small)):
        tl.phenotypes(adata, gene_sets={"signed": [*SETS["epithelium"], "DCN-"]})
        np.testing.assert_allclose(adata.obsm["phenotypes"].signed, [np.nan, *expected], atol=0.01)


def test_depth_alone_moves_the_average_expression_but_not_the_default(small):
    random = np.random.default_rng(0)
    small.obs["deep"] = is_deep = random.random(small.n_obs) < 0.5
    kept = np.repeat(np.where(is_deep, 1, 0.2), np.diff(small.X.indptr))
    small.X.data = random.binomial(small.X.data.astype(int), kept).astype(np.float32)
    sets = {f"set {i}": random.choice(small.var_names, 100, replace=False) for i in range(20)}
    shifts = {}
    for method in ("relative", "mean"):
        tl.phenotypes(small, "deep", gene_sets=sets, method=method)
        shifts[method] = small.uns["phenotypes"]["comparisons"].effect.mean()
    assert abs(shifts["relative"]) < 0.1
    assert shifts["mean"] > 1


@pytest.mark.parametrize("method", ["relative", "module"])
def test_a_slide_gets_the_same_alone_and_slides_are_the_replicates(three, method):
    alone = three[three.obs.library_id == "b"].copy()
    tl.phenotypes(alone, gene_sets=SETS, method=method, n_jobs=1)
    tl.phenotypes(three, gene_sets=SETS, method=method, library_key="library_id", n_jobs=2)
    table, numbers = three.uns["phenotypes"]["comparisons"], ["difference", "pvalue", "qvalue"]
    np.testing.assert_allclose(
        table[table.slide == "b"][numbers], alone.uns["phenotypes"]["comparisons"][numbers]
    )
    assert three.uns["phenotypes"]["pooled"].n_replicates.tolist() == [3] * 3
    assert pl.phenotypes(three).get_title() == "Across 3 slides"
    with pytest.raises(InputError, match="one slide"):
        pl.phenotypes(three, kind="boxes")


def test_pooling_is_students_t_on_slides_or_patients(three):
    shift = three.obs.library_id.map({"a": 1.0, "b": 2.0, "c": 6.0}).astype(float)
    three.obs["value"] = shift * (three.obs.region == "malignant") + np.random.default_rng(0).normal(
        size=len(shift)
    )
    three.obs["patient"] = np.where(three.obs.library_id == "c", "second", "first")
    for sample_key, weights in ((None, np.eye(3)), ("patient", [[0.5, 0.5, 0], [0, 0, 1]])):
        tl.compare_regions(three, "value", library_key="library_id", sample_key=sample_key)
        record = three.uns["compare_regions"]
        expected = stats.ttest_1samp(np.dot(weights, record["comparisons"].difference), 0)
        found = record["pooled"].iloc[0][["pvalue", "ci_low", "ci_high"]].tolist()
        assert found == pytest.approx([expected.pvalue, *expected.confidence_interval()])
    with pytest.raises(InputError, match="several values of sample_key"):
        tl.compare_regions(three, "value", library_key="library_id", sample_key="tissue")


def test_genes_gaps_and_constant_columns(small):
    is_tumour = (small.obs.region == "malignant").to_numpy()
    small.obs["flat"], small.obs["gaps"] = 1.0, np.where(is_tumour, np.nan, 1.0)
    tl.compare_regions(small, ["KRT8", "flat", "gaps"])
    table = small.uns["compare_regions"]["comparisons"]
    assert table.status.tolist() == ["tested", "constant", "too few spots"]
    shares = 1e4 * small[:, "KRT8"].X.toarray() / np.asarray(small.X.sum(axis=1))
    assert table.difference[0] == pytest.approx(
        shares[is_tumour].mean() - shares[~is_tumour].mean(), rel=1e-4
    )
    assert table.qvalue[0] == table.pvalue[0]
    assert "Nothing was tested" in texts(pl.compare_regions(small, "gaps"))


def test_one_call_finds_the_gain_of_17q_in_a_her2_tumour(real_slide, mirror):
    adata = real_slide("her2_F1")
    adata.obs["region"] = adata.obs.malignant.astype(object).map({True: "malignant", False: "normal"})
    columns = set(adata.obs)
    tl.compare_regions(adata, gene_sets="cancersea")
    table = (
        adata.uns["compare_regions"]["comparisons"].set_index("key").loc[["cnv_score", "17q", "Cell_Cycle"]]
    )
    assert (table.effect > 0.3).all()
    assert (table.qvalue < 0.05).all()
    assert table.n_other.tolist() == [41, 82, 82]
    assert set(adata.obs) == columns


def redrawn(adata, gain=1.0):
    """Draw every spot from one profile, the tumour 15 times as deeply, and with 1q raised by `gain`."""
    random, is_tumour = np.random.default_rng(0), (adata.obs.tissue == "tumour").to_numpy()
    adata.obs["region"] = np.where(is_tumour, "malignant", "normal")
    profiles = np.tile(np.ravel(adata.X.sum(axis=0)).astype(float), (2, 1))
    profiles[1, gene_positions(GeneIndex(adata.var)).query("arm == '1q'").gene] *= gain
    depths = np.where(is_tumour, 15_000, 1000) * random.lognormal(0, 0.4, adata.n_obs)
    means = (profiles / profiles.sum(axis=1, keepdims=True))[is_tumour.astype(int)] * depths[:, None]
    adata.X = sparse.csr_matrix(random.poisson(means).astype(np.float32))
    return adata


@pytest.fixture(scope="module")
def _depth_alone(plain):
    return redrawn(plain.copy())


@pytest.fixture
def depth_alone(_depth_alone):
    yield _depth_alone.copy()
    plt.close("all")


def compared(adata, *keys, **options):
    tl.compare_regions(adata, *keys, **options)
    return adata.uns["compare_regions"]["comparisons"].set_index("key")


def test_depth_is_not_taken_for_copy_number_even_beside_a_stored_result(depth_alone, normalised):
    inexact = normalised(depth_alone)
    inexact.X.data *= np.random.default_rng(0).uniform(0.98, 1.02, inexact.X.nnz).astype(np.float32)
    depth_alone.obs["half"] = (depth_alone.obs.region == "normal") & (np.arange(depth_alone.n_obs) % 2 == 0)
    malignant.tl.infer_cnv(depth_alone, reference_key="half", reference_cat="True")
    assert compared(depth_alone, "obs:cnv_score").effect.item() > 1
    named = compared(depth_alone, ["cnv_score", "1q"])
    for table in (compared(inexact, scale="log1p"), compared(depth_alone)):
        assert abs(table.effect["cnv_score"]) < 0.4
        assert (table.qvalue > 0.05).all()
    np.testing.assert_array_equal(named.effect, table.effect[["cnv_score", "1q"]])
    np.testing.assert_allclose(depth_alone.uns["compare_regions"]["depths"].median_matched, 1000, rtol=0.15)


def test_a_planted_gain_is_found_under_unequal_depth(plain):
    table = compared(redrawn(plain.copy(), gain=1.5))
    assert table.effect.idxmax() == "1q"
    assert table.qvalue["1q"] < 0.001


def test_depth_is_not_taken_for_a_signature(depth_alone):
    with pytest.raises(InputError, match="Only 0 genes"):
        tl.derive_signature(depth_alone, "region", "malignant")


def test_copy_number_follows_the_regions_and_leaves_infercnvpys_result(depth_alone):
    depth_alone.obsm["X_cnv"], depth_alone.uns["cnv"] = np.ones((depth_alone.n_obs, 3)), {"chr_pos": {"1": 0}}
    fresh = depth_alone.copy()
    compared(depth_alone)
    for adata in (depth_alone, fresh):
        adata.obs["region"] = np.where(adata.obs.tissue == "stroma", "malignant", "normal")
    both = ad.concat({"a": fresh, "b": fresh}, label="library_id", index_unique="-")
    pd.testing.assert_frame_equal(compared(depth_alone), alone := compared(fresh))
    np.testing.assert_array_equal(compared(both, n_jobs=2).query("slide == 'b'").effect, alone.effect)
    assert (depth_alone.obsm["X_cnv"].shape[1], depth_alone.uns["cnv"]) == (3, {"chr_pos": {"1": 0}})


@pytest.mark.filterwarnings("ignore:Copy number was not compared")
@pytest.mark.parametrize(("only", "absent"), [("normal", "malignant"), ("malignant", "normal")])
def test_a_slide_of_one_region_gets_scores_and_no_test(depth_alone, only, absent, tmp_path):
    depth_alone.obs["region"] = only
    tl.compare_regions(depth_alone)
    tl.phenotypes(depth_alone, gene_sets=SETS)
    assert depth_alone.obsm["phenotypes"].notna().all(axis=None)
    depth_alone[:, :1].copy().write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    for name in ("phenotypes", "compare_regions"):
        assert saved.uns[name]["comparisons"].pvalue.isna().all()
        for kind in ("boxes", "effects"):
            note = getattr(pl, name)(saved, kind=kind).texts[-1].get_text()
            assert "Nothing was tested" in note
            assert absent in note


@pytest.mark.parametrize("tool", [tl.phenotypes, tl.compare_regions, tl.margins])
def test_spatialdatas_link_is_not_taken_for_regions(small, tool):
    small.obs["region"], small.obs["spot"] = "spots", np.arange(small.n_obs)
    small.uns["spatialdata_attrs"] = {"region": "spots", "region_key": "region", "instance_key": "spot"}
    with pytest.raises(InputError, match=r"tl\.malignant_regions"):
        tool(small)


def test_a_panel_skips_copy_number_and_names_the_sets_it_lacks(small):
    panel = small[:, ~small.var_names.isin(SETS["T/B"])].copy()
    with pytest.raises(InputError, match="give keys or gene_sets"):
        tl.compare_regions(panel)
    with pytest.warns(OncoverseWarning, match="T/B"):
        tl.phenotypes(panel, gene_sets=SETS)
    with pytest.warns(OncoverseWarning, match="Copy number was not compared"):
        tl.compare_regions(panel)
    assert panel.uns["compare_regions"]["comparisons"].key.tolist() == ["epithelium", "matrix"]


def test_structures_correlate_with_phenotypes_less_their_own_genes(three):
    signature, place = ["CD3D", "CD2", "CD79A"], {"library_key": "library_id"}
    tl.structures(three, {"patch": signature}, **place)
    tl.structure_correlation(three, "patch", gene_sets=SETS, **place)
    record = three.uns["structure_correlation"]
    assert set(record["coverage"].left_out.iloc[2].split()) == set(signature)
    tl.phenotypes(three, gene_sets={"rest": sorted(set(SETS["T/B"]) - set(signature))}, **place)
    expected = (
        three.obsm["phenotypes"].rest.groupby(three.obs.library_id, observed=True).corr(three.obs.patch_score)
    )
    found = record["correlations"].query("key == 'T_B'")
    np.testing.assert_allclose(found.r, expected, rtol=1e-5)
    assert (found.qvalue < 0.05).all()
    pooled = record["pooled"].set_index("key").r["T_B"]
    assert pooled == pytest.approx(np.tanh(np.arctanh(expected).mean()), rel=1e-5)
    assert pl.structure_correlation(three).get_title() == "Across 3 slides"
    tl.structure_correlation(three, "patch", gene_sets=SETS, keep_shared=True, **place)
    assert three.uns["structure_correlation"]["pooled"].set_index("key").r["T_B"] > pooled


def test_shuffled_values_do_not_correlate(small):
    tl.structures(small, {"tls": SETS["T/B"]})
    noise = np.random.default_rng(0).permuted(np.tile(small.obs.tls_score, (200, 1)), axis=1).T
    small.obsm["shuffled"] = pd.DataFrame(noise, small.obs_names).rename(columns=str)
    tl.structure_correlation(small, gene_sets=None, keys="shuffled")
    assert (small.uns["structure_correlation"]["correlations"].pvalue < 0.05).mean() <= 0.05


def test_results_survive_files_even_when_empty(small, tmp_path):
    small = small[:, :300].copy()
    sets = {"a/b": small.var_names[:20]}
    tl.structures(small, {"tls": small.var_names[15:30].tolist()})
    tl.phenotypes(small, gene_sets=sets)
    tl.structure_correlation(small, gene_sets=sets)
    tl.gradients(small, gene_sets=sets, within=(1e6, 1e7))
    small.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    for key in ("phenotypes", "structure_correlation", "gradients", "margins"):
        for name, table in small.uns[key].items():
            if isinstance(table, pd.DataFrame):
                assert saved.uns[key][name].to_csv() == table.to_csv()
    empty = small.uns["gradients"]["pooled"]
    ad.AnnData(uns={"empty": empty}).write_zarr(tmp_path / "a.zarr")
    assert ad.read_zarr(tmp_path / "a.zarr").uns["empty"].to_csv() == empty.to_csv()
    assert pl.phenotypes(saved).patches
    assert "too few spots" in texts(pl.gradients(saved)).replace("\n", " ")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: tl.phenotypes(a, "absent"), InputError, "groupby='absent'"),
        (lambda a: tl.phenotypes(a, groups=["normal"]), InputError, "2 to 20 regions"),
        (lambda a: tl.phenotypes(a, groups=["normal", "capsule"]), InputError, "capsule"),
        (lambda a: tl.phenotypes(a, test="t"), InputError, "test='t'"),
        (lambda a: tl.phenotypes(a, gene_sets=SETS, method="aucell"), InputError, "score_signatures"),
        (lambda a: tl.phenotypes(a, gene_sets={"x": ["NOPE1"]}), CoverageError, "NOPE1"),
        (lambda a: tl.compare_regions(a, groupby="tissue"), InputError, "normal='normal'"),
        (lambda a: tl.compare_regions(a, "KRT8", gene_sets={"KRT8": ["KRT8"]}), InputError, "both a key"),
        (lambda a: tl.structure_correlation(a), InputError, "tl.structures"),
        (lambda a: tl.gradients(a, within=(5, 1)), InputError, "within"),
        (lambda a: tl.gradients(a, "NOPE1"), InputError, "NOPE1"),
        (lambda a: tl.margins(a, region_key="tissue"), InputError, "with label"),
        (lambda a: tl.margins(a, width=-1), InputError, "width"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(small, call, error, message):
    before = list(small.obs), list(small.obsm), list(small.uns)
    with pytest.raises(error, match=message):
        call(small)
    assert (list(small.obs), list(small.obsm), list(small.uns)) == before
