import csv

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oncoverse import core, malignant
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.markers import G2M_GENES, S_GENES
from oncoverse.malignant.tl._stemness import WEIGHTS


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def breast(shared):
    adata = ad.read_h5ad(shared / "subtype/cells/wu2021_breast_cid4465.h5ad")
    adata.obs["cycling"] = adata.obs.minor.str.contains("Cycling").to_numpy(bool)
    return adata


@pytest.mark.parametrize(
    ("collection", "state", "n_states"), [("cancersea", "Hypoxia", 14), ("gavish", "MP6 Hypoxia", 41)]
)
def test_a_planted_state_comes_top(tumour, mirror, collection, state, n_states):
    counts = tumour.X.toarray()
    counts[:30, tumour.var_names.isin(core.datasets.gene_sets(collection)[state])] += 10
    counts[-1] = 0
    tumour.X = counts
    malignant.tl.cell_states(tumour, collection)
    top = tumour.obs[f"{collection}_top"]
    assert tumour.obsm[collection].shape == (300, n_states)
    assert (top.iloc[:30] == state).mean() > 0.9
    assert (top.iloc[30:] == state).mean() < 0.05
    assert pd.isna(top.iloc[-1])


def test_the_cycling_cells_of_a_real_tumour_have_a_cell_cycle_program_on_top(breast, mirror):
    adata = breast[breast.obs.major != "Cancer Epithelial"].copy()
    malignant.tl.cell_states(adata, "gavish")
    has_program = adata.obs.gavish_top.str.match("MP[123] ").to_numpy(bool)
    assert has_program[adata.obs.cycling].mean() > 0.5
    assert has_program[~adata.obs.cycling].mean() < 0.1


@pytest.mark.parametrize("base", [None, np.e, 2])
def test_stemness_equals_scipys_on_any_scale(tumour, mirror, normalised, base):
    weights = pd.read_table(WEIGHTS.fetch(), header=None, index_col=0)[1]
    adata = tumour[:60, tumour.var_names.isin(weights.index)].copy()
    oracle = np.array([stats.spearmanr(row, weights[adata.var_names])[0] for row in adata.X.toarray()])
    adata = normalised(adata, base=base)
    malignant.tl.stemness(adata)
    np.testing.assert_allclose(adata.obs.stemness, oracle, atol=1e-9)
    np.testing.assert_allclose(adata.obs.stemness_scaled, (oracle - oracle.min()) / np.ptp(oracle), atol=1e-7)
    with_depth = stats.spearmanr(oracle, adata.X.getnnz(axis=1))[0]
    assert adata.uns["stemness"]["depth_correlation"] == pytest.approx(with_depth)


def test_the_stemness_weights_match_the_manifest(shared):
    with (shared / "downloads/manifest.tsv").open() as file:
        rows = [(row["file"], row["url"], row["sha256"]) for row in csv.DictReader(file, delimiter="\t")]
    assert (WEIGHTS.name, WEIGHTS.url, WEIGHTS.sha256) in rows


def test_cell_cycle_equals_scanpys_when_its_controls_cover_their_bins(tumour, normalised):
    import scanpy as sc

    oracle = normalised(tumour)
    oracle.X = oracle.X.toarray()  # On sparse input, scanpy spends many seconds compiling.
    oracle.var_names = oracle.var_names.map(lambda name: {"FAM64A": "PIMREG", "HN1": "JPT1"}.get(name, name))
    for name, genes in (("S", S_GENES), ("G2M", G2M_GENES)):
        sc.tl.score_genes(oracle, oracle.var_names.intersection(genes), ctrl_size=10**5, score_name=name)
    malignant.tl.cell_cycle(tumour, rule="scanpy")
    np.testing.assert_allclose(tumour.obs.cell_cycle_s_score, oracle.obs.S, atol=1e-3)
    np.testing.assert_allclose(tumour.obs.cell_cycle_g2m_score, oracle.obs.G2M, atol=1e-3)
    # Its own call draws 43 controls a bin, which moves cells near the boundaries.
    sc.tl.score_genes_cell_cycle(oracle, s_genes=S_GENES, g2m_genes=G2M_GENES)
    assert np.mean(tumour.obs.cell_cycle.astype(str) == oracle.obs.phase) > 0.9


def test_cycling_calls_follow_the_authors_labels_whatever_cells_are_given(breast):
    resting = breast[~breast.obs.cycling & (breast.obs.major != "Cancer Epithelial")].copy()
    everyone, cycling = breast.copy(), breast[breast.obs.cycling].copy()
    for adata in (everyone, cycling, resting):
        malignant.tl.cell_cycle(adata)
    assert (cycling.obs.cell_cycle != "G1").mean() > 0.8
    assert (resting.obs.cell_cycle != "G1").mean() < 0.05
    for part in (cycling, resting):
        assert ((part.obs.cell_cycle == "G1") == (everyone.obs.cell_cycle[part.obs_names] == "G1")).all()


def test_planted_phases_are_called_and_an_empty_cell_is_not(tumour):
    counts = tumour.X.toarray()
    counts[:10, tumour.var_names.isin(S_GENES)] += 20
    counts[10:20, tumour.var_names.isin(G2M_GENES)] += 20
    counts[20] = 0
    tumour.X = counts
    malignant.tl.cell_cycle(tumour)
    assert tumour.obs.cell_cycle.cat.codes.iloc[:21].tolist() == [1] * 10 + [2] * 10 + [-1]


def test_bad_input_is_refused(tumour, mirror):
    listed = tumour.var_names.isin([*S_GENES, *G2M_GENES])
    panel = tumour[:, listed | (np.arange(tumour.n_vars) < 400)].copy()
    with pytest.raises(CoverageError, match="rule='scanpy'"):
        malignant.tl.cell_cycle(panel)
    with pytest.raises(CoverageError, match="a phase needs"):
        malignant.tl.cell_cycle(tumour[:, ~listed].copy())
    with pytest.raises(CoverageError, match="stemness needs"):
        malignant.tl.stemness(panel)
    with pytest.raises(InputError, match="not known"):
        malignant.tl.cell_cycle(tumour, rule="seurat")
    with pytest.raises(InputError, match="score_signatures"):
        malignant.tl.cell_states(tumour, "hallmark")


@pytest.mark.parametrize("name", ["cell_states", "stemness", "cell_cycle", "cnv_heatmap"])
def test_a_plot_names_the_tool_that_it_needs(tumour, name):
    with pytest.raises(InputError, match=r"Run malignant\.tl\."):
        getattr(malignant.pl, name)(tumour)


def test_plots_of_a_saved_result_show_its_numbers(tumour, mirror, tmp_path):
    tumour.obs["group"] = np.where(tumour.obs.cell_type == "Epithelial", "$^$ tumour", "other")
    malignant.tl.cell_states(tumour, "gavish")
    malignant.tl.stemness(tumour)
    malignant.tl.cell_cycle(tumour)
    tumour.write_h5ad(tmp_path / "a.h5ad")
    saved, obs = ad.read_h5ad(tmp_path / "a.h5ad"), tumour.obs[tumour.obs.cell_type == "Epithelial"]
    states, boxes, phases = (
        getattr(malignant.pl, name)(saved, "group") for name in ("cell_states", "stemness", "cell_cycle")
    )
    z = stats.zscore(tumour.obsm["gavish"].to_numpy(), ddof=1)[tumour.obs.cell_type == "Epithelial"]
    np.testing.assert_allclose(states.images[0].get_array()[:, 0], z.mean(axis=0))
    assert boxes.patches[0].get_x() == pytest.approx(obs.stemness.quantile(0.25))
    assert phases.patches[0].get_width() == pytest.approx(100 * (obs.cell_cycle == "S").mean())
    assert (
        malignant.pl.cell_states(saved).patches[0].get_width() == tumour.obs.gavish_top.value_counts().max()
    )
    for ax in (states, boxes, phases):
        ax.figure.canvas.draw()  # The label would fail here if it were read as mathematics.
    with pytest.raises(InputError, match="Cannot draw 0 cells"):
        malignant.pl.cell_cycle(saved[:0])
