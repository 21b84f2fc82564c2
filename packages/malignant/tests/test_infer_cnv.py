from types import SimpleNamespace

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from oncoverse import malignant
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning
from oncoverse.core.genes import GeneIndex
from oncoverse.malignant._calls import call_codes
from oncoverse.malignant._cnv import reference
from oncoverse.malignant._cnv.clones import find_clones
from oncoverse.malignant._cnv.kernels import median
from oncoverse.malignant._cnv.positions import gene_positions
from oncoverse.malignant._cnv.score import bimodal_threshold, cell_scores, density

STROMA = {"reference_key": "cell_type", "reference_cat": ["Fibroblast", "Macrophage"]}
NORMAL = {"reference_key": "truth", "reference_cat": "normal"}
TRUNK = {"1q": 2, "8q": 2, "3p": 0.5, "17p": 0.5}
CLONES = {"a": TRUNK | {"7q": 2, "10q": 0.5, "12q": 2}, "b": TRUNK | {"2q": 2, "11q": 0.5, "5q": 2}}


def positions_of(names):
    return gene_positions(GeneIndex(pd.DataFrame(index=names)))


def auroc(truth, scores):
    truth, scores = np.asarray(truth)[np.isfinite(scores)], np.asarray(scores)[np.isfinite(scores)]
    return stats.mannwhitneyu(scores[truth], scores[~truth])[0] / truth.sum() / (~truth).sum()


def plant(source, sizes, depth=1.0):
    """Draw cells from the mean fibroblast, with each clone's arms at its copy number."""
    rng = np.random.default_rng(0)
    mean = np.asarray(source.X[(source.obs.cell_type == "Fibroblast").to_numpy()].mean(axis=0)).ravel()
    arms = positions_of(source.var_names).set_index("gene").arm.astype(object).reindex(range(source.n_vars))
    truth = np.repeat(list(sizes), list(sizes.values()))
    rates = {name: mean * arms.map(CLONES.get(name, {})).fillna(1).to_numpy(float) for name in sizes}
    counts = rng.poisson(np.array([rates[name] for name in truth]) * np.reshape(depth, (-1, 1)))
    obs = pd.DataFrame({"truth": truth}, index=[f"cell {i}" for i in range(len(truth))])
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs, var=source.var.copy())


@pytest.fixture(scope="module")
def planted(whole_tumour):
    adata = plant(whole_tumour, {"normal": 100, "a": 80, "b": 40})
    malignant.tl.infer_cnv(adata, **NORMAL)
    malignant.tl.subclones(adata)
    return adata


@pytest.fixture(scope="module")
def expected(whole_tumour):
    adata = whole_tumour[:300].copy()
    malignant.tl.infer_cnv(adata, **STROMA, dynamic_threshold=None)
    return adata


def dense_windows(adata, kinds, size, threshold):
    counts = adata.X.toarray().astype(float)
    logged = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    means = np.array([logged[adata.obs.cell_type == kind].mean(axis=0) for kind in kinds])
    above, below = np.maximum(logged - means.max(axis=0), 0), np.minimum(logged - means.min(axis=0), 0)
    change, table = np.clip(above + below, -3, 3), positions_of(adata.var_names)
    triangle = np.r_[1 : size // 2 + 1, size // 2 : 0 : -1]
    columns, starts = [], {}
    for name in (f"chr{number}" for number in range(1, 23)):
        own, starts[name] = change[:, table.gene[table.chromosome == name]], len(columns)
        if own.shape[1] <= size:
            columns.append(own.mean(axis=1))
        else:
            firsts = range(0, own.shape[1] - size + 1, size // 10)
            columns += [np.average(own[:, first : first + size], 1, triangle) for first in firsts]
    windows = np.array(columns).T
    windows -= np.median(windows, axis=1, keepdims=True)
    return np.where(np.abs(windows) < (threshold or 0) * windows.std(), 0, windows), starts


def test_positions_agree_with_an_independent_table(shared):
    table = pd.read_table(shared / "malignant/reference/gene_positions_grch38.tsv.gz")
    table.columns = ["symbol", "id", "chromosome", "start", "end", "strand", "biotype"]
    table = table[table.biotype == "protein_coding"].reset_index(drop=True)
    for names in (table.symbol, table.id):
        genes = GeneIndex(pd.DataFrame(index=names.tolist()))
        starts = gene_positions(genes).set_index("gene").start.reindex(genes.gene_of_column)
        assert np.mean(starts.to_numpy() == table.start) > 0.96


@pytest.mark.parametrize(
    "arms",
    [
        {
            "TP53": "17p",
            "ERBB2": "17q",
            "FAM64A": "17p",
            "ENSG00000136997": "8q",
            "CDKN2A": "9p",
            "XIST": "Xq",
        },
        {"Trp53": "11", "Myc": "15", "Kras": "6", "Cd3e": "9", "Lyz2": "10"},
    ],
)
def test_well_known_genes_lie_on_their_arms_under_any_name(arms):
    table = positions_of([*arms, "not a gene"])
    assert table.sort_values("gene").arm.tolist() == list(arms.values())


@pytest.mark.parametrize(
    ("kinds", "size", "threshold"),
    [
        (["Fibroblast"], 100, 1.5),
        (["Fibroblast", "Macrophage", "T_cell"], 100, None),
        (["Macrophage"], 250, 1),
    ],
)
def test_windows_equal_a_dense_oracle(tumour, kinds, size, threshold):
    windows, starts = dense_windows(tumour, kinds, size, threshold)
    options = {"window_size": size, "dynamic_threshold": threshold}
    malignant.tl.infer_cnv(tumour, reference_key="cell_type", reference_cat=kinds, **options)
    # A value within rounding of the threshold may fall on either side.
    assert np.sum(np.abs(tumour.obsm["X_cnv"].toarray() - windows) > 1e-5) <= (5 if threshold else 0)
    assert tumour.uns["cnv"]["chr_pos"] == starts
    assert len(tumour.uns["cnv"]["windows"]) == windows.shape[1]


@given(st.lists(st.sampled_from([0.0, 1.0]) | st.floats(-3, 3, width=32), min_size=1, max_size=70))
def test_the_median_is_numpys(values):
    values = np.array(values, np.float32)
    assert median(values, np.empty(len(values), np.int32)) == np.median(values)


def test_arm_changes_equal_a_least_squares_oracle(expected):
    table = positions_of(expected.var_names).query("chromosome not in ['chrX', 'chrY']")
    counts = expected.X.toarray().astype(float)
    logged = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))[:, table.gene]
    design = np.column_stack([np.ones(len(table)), logged[expected.obs.cnv_reference].mean(axis=0)])
    fitted = (design @ np.linalg.lstsq(design, logged.T, rcond=None)[0]).T
    for arm, changes in expected.obsm["cnv_arms"].items():
        own = (table.arm == arm).to_numpy()
        np.testing.assert_allclose(
            changes, logged[:, own].sum(axis=1) / fitted[:, own].sum(axis=1) - 1, atol=1e-4
        )


def test_scores_equal_a_brute_force_oracle():
    z = np.random.default_rng(0).normal(size=(600, 39)).astype(np.float32)
    is_reference = np.arange(600) < 200
    centred = z - z[:200].mean(axis=0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    nearest = np.argsort(-directions @ directions.T, axis=1)[:, 1:11]
    sizes = np.linalg.norm(centred + centred[nearest].mean(axis=1), axis=1)
    np.testing.assert_allclose(cell_scores(z, is_reference), sizes / np.median(sizes[:200]), rtol=1e-4)


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["csr-unsorted", "view", "backed-csr", "zarr-csr", "read-lazy", "pooled-scales", "cut-with-raw"],
    indirect=True,
)
def test_other_forms_of_input_give_one_result(tumour_in_any_form, expected):
    adata = tumour_in_any_form
    malignant.tl.infer_cnv(adata, **STROMA, dynamic_threshold=None, n_jobs=2)
    assert abs(adata.obsm["X_cnv"] - expected.obsm["X_cnv"]).max() < 1e-4
    np.testing.assert_allclose(np.asarray(adata.obs["cnv_score"]), expected.obs.cnv_score, rtol=1e-3)


def test_planted_changes_are_found_where_they_were_put(planted):
    assert ((planted.obs.cnv_call == "aneuploid") == (planted.obs.truth != "normal")).mean() > 0.99
    means = pd.Series(planted[planted.obs.truth == "a"].obsm["X_cnv"].mean(axis=0).A1)
    by_arm = means.groupby(planted.uns["cnv"]["windows"].arm).mean()
    assert set(by_arm.nlargest(4).index) == {"1q", "8q", "7q", "12q"}
    assert set(by_arm.nsmallest(3).index) == {"3p", "17p", "10q"}


def test_genes_in_shuffled_places_hide_the_changes(planted):
    adata = ad.AnnData(planted.X, obs=planted.obs[["truth"]].copy())
    adata.var_names = np.random.default_rng(0).permutation(planted.var_names)
    malignant.tl.infer_cnv(adata, **NORMAL)
    assert (adata.obs.cnv_call == "uncertain").all()


def test_depth_alone_makes_no_score_and_no_call(whole_tumour, caplog):
    adata = plant(whole_tumour, {"normal": 100, "deep": 100}, depth=np.repeat([0.2, 2], 100))
    adata.obs["truth"] = np.tile(["normal", "other"], 100)
    malignant.tl.infer_cnv(adata, **NORMAL)
    assert 0.3 < auroc(np.arange(200) >= 100, adata.obs.cnv_score) < 0.7
    assert adata.uns["cnv"]["samples"].status.tolist() == ["not bimodal"]
    assert "not bimodal" in caplog.text


@pytest.mark.parametrize("name", ["moncada2020_pdac", "tirosh2016_oligodendroglioma"])
def test_real_tumours_are_called_with_nothing_supplied(shared, name):
    adata = ad.read_h5ad(shared / f"malignant/{name}.h5ad")
    columns = list(adata.obs)
    malignant.tl.infer_cnv(adata)
    assert list(adata.obs) == [*columns, "cnv_score", "cnv_call", "cnv_reference"]
    assert auroc(adata.obs.malignant, adata.obs.cnv_score) > 0.98
    assert ((adata.obs.cnv_call == "aneuploid") == adata.obs.malignant).mean() > 0.95


@pytest.mark.parametrize("options", [{}, {"reference_key": "epithelial", "reference_cat": False}])
def test_normal_epithelium_is_not_called(shared, options):
    normal = ad.read_h5ad(shared / "malignant/li2017_normal_colon.h5ad")
    malignant.tl.infer_cnv(normal, **options)
    assert (normal.obs.cnv_call == "uncertain").all()


def test_oligodendroglioma_has_lost_1p_and_19q(shared):
    adata = ad.read_h5ad(shared / "malignant/tirosh2016_oligodendroglioma.h5ad")
    malignant.tl.infer_cnv(adata, reference_key="malignant", reference_cat=False)
    assert {"1p", "19q"} <= set(adata.obsm["cnv_arms"][adata.obs.malignant].mean().nsmallest(4).index)


def test_a_pure_tumour_is_refused(shared, fingerprint):
    adata = ad.read_h5ad(shared / "malignant/tian2019_lung_lines.h5ad")
    before = fingerprint(adata)
    with pytest.raises(InputError, match="too few reference cells"):
        malignant.tl.infer_cnv(adata)
    assert fingerprint(adata) == before


def pretend_the_model_gives(scores, monkeypatch):
    prediction = SimpleNamespace(scores=scores, codes=call_codes(scores, scores >= 0))
    model = SimpleNamespace(call=lambda *_: prediction)
    monkeypatch.setattr(reference, "default_network", lambda: model)


def test_a_sample_whose_tumour_the_model_takes_for_normal_gets_nothing(whole_tumour, monkeypatch):
    adata = plant(whole_tumour, {"normal": 40, "a": 160})
    pooled = ad.concat({"missed": adata, "seen": adata}, label="sample", index_unique="-")
    pretend_the_model_gives(np.repeat([0.0, 1.0], [240, 160]), monkeypatch)
    with pytest.warns(OncoverseWarning, match="missed: mixed reference"):
        malignant.tl.infer_cnv(pooled, sample_key="sample")
    assert pooled.obsm["X_cnv"][:200].nnz == 0
    assert pooled.obs.cnv_score.isna().tolist() == [True] * 200 + [False] * 200


def test_a_real_tumour_is_refused_if_the_model_takes_every_cell_for_normal(shared, monkeypatch):
    adata = ad.read_h5ad(shared / "malignant/tirosh2016_oligodendroglioma.h5ad")
    pretend_the_model_gives(np.zeros(adata.n_obs), monkeypatch)
    with pytest.raises(InputError, match="mixed reference"):
        malignant.tl.infer_cnv(adata)


def test_samples_get_the_same_alone_or_pooled_and_one_without_a_reference_gets_nothing(whole_tumour):
    obs = whole_tumour.obs
    pooled = whole_tumour[(obs["sample"] != "sample 14") | (obs.cell_type == "Epithelial")].copy()
    alone = pooled[pooled.obs["sample"] == "sample 13"].copy()
    with pytest.warns(OncoverseWarning, match="154 cells.*sample 14: too few"):
        malignant.tl.infer_cnv(pooled, sample_key="sample", n_jobs=2)
    malignant.tl.infer_cnv(alone, n_jobs=1)
    same, lacking = pooled[alone.obs_names], pooled[pooled.obs["sample"] == "sample 14"]
    assert abs(same.obsm["X_cnv"] - alone.obsm["X_cnv"]).max() < 1e-6
    np.testing.assert_allclose(same.obs.cnv_score, alone.obs.cnv_score, rtol=1e-5)
    assert same.obs.cnv_call.tolist() == alone.obs.cnv_call.tolist()
    assert lacking.obs.cnv_score.isna().all()
    assert (lacking.obs.cnv_call == "uncertain").all()
    assert lacking.obsm["X_cnv"].nnz == 0


def test_shallow_cells_are_counted_and_left_out(tumour):
    tumour.X = sparse.csr_matrix(tumour.X.multiply((np.arange(300) >= 5)[:, None]))
    malignant.tl.infer_cnv(tumour, **STROMA)
    assert tumour.uns["cnv"]["input"]["n_shallow_cells"] == tumour.obs.cnv_score.isna().sum() == 5
    assert not tumour.obs.cnv_reference.iloc[:5].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_key": "cell_type"}, "together with"),
        ({"reference_cat": "T_cell"}, "together with"),
        (STROMA | {"reference_cat": "T cell"}, "T_cell"),
        (STROMA | {"reference_cat": []}, "is not in obs"),
        (STROMA | {"reference_cat": "B_cell"}, "too few reference"),
        (STROMA | {"sample_key": "barcode"}, "too few reference"),
        ({"window_size": 101}, "multiple of 10"),
        ({"dynamic_threshold": -1}, "0 or more"),
        ({"key_added": "a/b"}, "could not be saved"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(tumour, fingerprint, options, message):
    tumour.obs["barcode"] = tumour.obs_names
    before = fingerprint(tumour)
    with pytest.raises(InputError, match=message):
        malignant.tl.infer_cnv(tumour, **options)
    assert fingerprint(tumour) == before


def test_a_panel_is_refused(tumour):
    with pytest.raises(CoverageError, match="panel"):
        malignant.tl.infer_cnv(tumour[:, :500].copy())


def test_the_density_equals_scipys():
    values = np.random.default_rng(0).gamma(3, size=500)
    grid, height = density(values)
    bandwidth = 0.9 * min(values.std(ddof=1), stats.iqr(values) / 1.34) * 500**-0.2
    oracle = stats.gaussian_kde(values, bandwidth / values.std(ddof=1))(grid)
    np.testing.assert_allclose(height / height.max(), oracle / oracle.max(), atol=1e-3)


@pytest.mark.parametrize(
    ("modes", "between"),
    [
        ({1: 500, 2.2: 100}, (1.3, 1.9)),
        ({1: 100, 2: 400, 3: 400}, (1.25, 1.7)),  # Two clones make the two highest peaks.
        ({0.95: 400, 1.35: 400, 2.3: 100}, (1.5, 2.1)),  # Two normal cell types do.
        ({1: 500}, None),
        ({0.95: 400, 1.35: 400}, None),
        ({1: 100, 3: 5}, None),
    ],
)
def test_the_threshold_lies_between_normal_and_changed_cells(modes, between):
    threshold = bimodal_threshold(
        np.random.default_rng(0).normal(np.repeat([*modes], [*modes.values()]), 0.09)
    )
    assert np.isnan(threshold) if between is None else between[0] <= threshold <= between[1]


def test_planted_clones_and_their_arms_are_found(planted):
    assert pd.crosstab(planted.obs.truth, planted.obs.subclone).loc[["a", "b"]].to_numpy().trace() == 120
    clones = planted.uns["subclone"]["clones"]
    assert clones.n_cells.tolist() == planted.obs.subclone.value_counts().tolist()
    for row, copies in zip(clones.itertuples(), CLONES.values(), strict=True):
        assert set(row.gains.split()) == {arm for arm in copies if copies[arm] > 1}
        assert set(row.losses.split()) == {arm for arm in copies if copies[arm] < 1}
    means = planted.obsm["cnv_arms"].groupby(planted.obs.subclone, observed=True).mean()
    np.testing.assert_allclose(planted.uns["subclone"]["arms"].change, means.to_numpy().ravel(), atol=1e-6)


def test_one_clone_at_two_depths_is_one_clone(whole_tumour):
    adata = plant(whole_tumour, {"normal": 60, "a": 200}, depth=np.tile([0.15, 2], 130))
    malignant.tl.infer_cnv(adata, **NORMAL)
    malignant.tl.subclones(adata, label_key="truth", malignant_labels="a")
    assert adata.uns["subclone"]["clones"].n_cells.tolist() == [200]


@given(st.integers(1, 300), st.sampled_from([0, 0.5]), st.sampled_from([0, 0.3]), st.integers(0, 1000))
def test_noise_uneven_noise_and_gradients_are_one_clone(n_cells, unevenness, slope, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 0.2, (n_cells, 39)) * np.exp(rng.normal(0, unevenness, (n_cells, 1)))
    assert not find_clones(noise + rng.random((n_cells, 1)) * rng.normal(0, slope, 39), np.ones(39)).any()


def test_a_chain_of_unequal_clones_is_found_among_many_cells():
    rng = np.random.default_rng(0)
    truth = rng.choice(5, 100_000, p=[0.45, 0.3, 0.15, 0.07, 0.03])
    changes = rng.normal(0, 0.08, (len(truth), 39)) + 0.3 * (np.arange(39) < 3 * truth[:, None])
    assert np.mean(find_clones(changes, np.ones(39)) == truth) > 0.99


def test_real_clones_are_found_and_the_cell_cycle_makes_none(shared):
    pancreas = ad.read_h5ad(shared / "malignant/moncada2020_pdac.h5ad")
    breast = ad.read_h5ad(shared / "subtype/cells/wu2021_breast_cid4465.h5ad")
    for adata in (pancreas, breast):
        malignant.tl.infer_cnv(adata)
        malignant.tl.subclones(adata)
    table = pd.crosstab(pancreas.obs.cell_type, pancreas.obs.subclone).loc[
        ["Cancer clone B", "Cancer clone A"]
    ]
    assert table.shape == (2, 2)
    assert table.to_numpy().trace() >= 73
    assert breast.obs.minor[breast.obs.subclone.notna()].nunique() > 1
    assert breast.obs.subclone.nunique() == 1


def test_clones_stay_within_their_samples(planted):
    pooled = ad.concat({"x": planted, "y/z": planted[:180]}, label="sample", index_unique="-")
    malignant.tl.infer_cnv(pooled, **NORMAL, sample_key="sample")
    malignant.tl.subclones(pooled)
    assert pooled.uns["subclone"]["clones"].clone.tolist() == ["x: clone 1", "x: clone 2", "y/z: clone 1"]


def test_subclones_need_copy_number_and_a_tumour(tumour, planted):
    with pytest.raises(InputError, match="infer_cnv first"):
        malignant.tl.subclones(tumour)
    with pytest.raises(InputError, match="malignant_labels names"):
        malignant.tl.subclones(planted, label_key="truth", malignant_labels="c")
    with pytest.raises(InputError, match="overwrite"):
        malignant.tl.subclones(planted, key_added="cnv")


def test_the_heatmap_of_a_saved_result_shows_each_clone_in_its_band(planted, tmp_path):
    planted.copy().write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    malignant.tl.subclones(saved)
    ax = malignant.pl.cnv_heatmap(saved)
    names = [label.get_text().split(" (")[0] for label in ax.get_yticklabels()]
    assert names[:3] == ["clone 1", "clone 2", "diploid"]
    assert [label.get_text().strip() for label in ax.get_xticklabels()] == [str(n) for n in range(1, 23)]
    band = ax.images[0].get_array()[: int(2 * ax.get_yticks()[0])]
    own = planted[planted.obs.subclone == "clone 1"].obsm["X_cnv"].mean(axis=0).A1
    np.testing.assert_allclose(band.mean(axis=0), own, atol=0.02)
    plt.close("all")


def test_the_heatmap_averages_many_cells_and_leaves_out_those_without_a_score():
    obs = pd.DataFrame({"cnv_score": np.r_[np.nan, np.ones(50_000)]}, index=np.arange(50_001).astype(str))
    windows = sparse.csr_matrix(np.tile(np.float32([0.2, 0, -0.1]), (len(obs), 1)))
    adata = ad.AnnData(obs=obs, obsm={"X_cnv": windows}, uns={"cnv": {"chr_pos": {"chr1": 0, "chr2": 2}}})
    ax = malignant.pl.cnv_heatmap(adata, ax=plt.subplots()[1])
    np.testing.assert_allclose(ax.images[0].get_array(), np.tile([0.2, 0, -0.1], (400, 1)), atol=1e-5)
    assert ax.get_yticklabels()[0].get_text() == "all cells (50,000)"
    with pytest.raises(InputError, match="None of these cells"):
        malignant.pl.cnv_heatmap(adata[:1])
    plt.close("all")


def test_a_quieter_tumour_pooled_with_louder_ones_is_not_called_diploid(whole_tumour):
    adata = whole_tumour.copy()
    malignant.tl.infer_cnv(adata)
    is_cancer = adata.obs.cell_type == "Epithelial"
    assert np.mean(adata.obs.cnv_call[is_cancer] == "diploid") < 0.1
    assert np.mean(adata.obs.cnv_call[~is_cancer] == "diploid") > 0.95
