import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from oncoverse import malignant
from oncoverse.core.errors import InputError

PLOTS = [getattr(malignant.pl, name) for name in ("scores", "composition", "embedding", "genes")]


@pytest.fixture
def adata(tumour):
    malignant.tl.classify(tumour, sample_key="sample")
    yield tumour
    plt.close("all")


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_uses_the_given_axes_and_changes_nothing(adata, fingerprint, tmp_path, plot):
    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    before, ax = fingerprint(saved), plt.subplots()[1]
    assert plot(saved, ax=ax) is ax
    assert ax.has_data()
    assert fingerprint(saved) == before


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_before_classify_says_what_to_run(tumour, plot):
    with pytest.raises(InputError, match=r"Run malignant\.tl\.classify"):
        plot(tumour)


def test_composition_draws_the_shares_of_each_sample(adata):
    ax = malignant.pl.composition(adata)
    expected = 100 * pd.crosstab(adata.obs["sample"], adata.obs.malignancy, normalize="index", dropna=False)
    drawn = [[bar.get_width() for bar in bars] for bars in ax.containers]
    np.testing.assert_allclose(drawn, expected[["malignant", "uncertain", "normal"]].T, atol=1e-9)
    assert row_labels(ax) == [f"{k} ({n})" for k, n in adata.obs["sample"].value_counts(sort=False).items()]


def test_scores_draws_each_groups_histogram(adata):
    ax = malignant.pl.scores(adata, "cell_type")
    for row, (_, group) in enumerate(adata.obs.groupby("cell_type", observed=True).malignancy_score):
        heights = sum(
            step.baseline - step.values for step in (p.get_data() for p in ax.patches[3 * row :][:3])
        )
        expected = np.histogram(group, bins=40, range=(0, 1))[0]
        np.testing.assert_allclose(heights / heights.max(), expected / expected.max(), atol=1e-9)


def test_embedding_gives_each_cell_its_own_colour_or_score(adata):
    cell_at = {tuple(point): i for i, point in enumerate(adata.obsm["X_umap"].astype(float))}
    points = malignant.pl.embedding(adata).collections[0]
    cells = [cell_at[tuple(point)] for point in points.get_offsets()]
    expected = np.array(adata.uns["malignancy_colors"])[adata.obs.malignancy.cat.codes.to_numpy()[cells]]
    assert [to_hex(colour).upper() for colour in points.get_facecolors()] == expected.tolist()
    by_score = malignant.pl.embedding(adata, "X_umap", color="score").collections[0]
    np.testing.assert_allclose(by_score.get_array(), adata.obs.malignancy_score.to_numpy()[cells])
    with pytest.raises(InputError, match="no embedding 'tsne'"):
        malignant.pl.embedding(adata, "tsne")


def test_genes_draws_the_largest_contributions(adata):
    ax = malignant.pl.genes(adata, n_genes=7)
    drawn = dict(zip(row_labels(ax), (bar.get_width() for bar in ax.containers[0]), strict=True))
    assert drawn == pytest.approx(
        adata.uns["malignancy"]["genes"].set_index("gene").contribution[:7].to_dict()
    )


@pytest.mark.parametrize("plot", [malignant.pl.scores, malignant.pl.composition])
def test_awkward_groups_are_drawn_as_text(adata, plot):
    adata.obs["odd"] = [r"$\nope$", None, "T/NK"] * 100
    adata.obs["malignancy_score"] = adata.obs.malignancy_score.where(adata.obs.odd.notna())
    ax = plot(ad.concat([adata[:150], adata[150:]]), "odd")
    ax.figure.canvas.draw()
    assert row_labels(ax) == [r"$\nope$ (100)", "T/NK (100)", "(missing) (100)"]


def test_grouping_by_a_measurement_is_refused(adata):
    pooled = ad.concat([adata, adata], index_unique="-")
    pooled.obs["depth"] = np.arange(pooled.n_obs)
    with pytest.raises(InputError, match="600 groups"):
        malignant.pl.scores(pooled, "depth")
