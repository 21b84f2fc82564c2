from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from oncoverse import subtype
from oncoverse.core.errors import InputError
from oncoverse.subtype._colours import label_colours
from oncoverse.subtype._names import LINEAGE_COLOURS, LINEAGES
from oncoverse.subtype._vocabulary import vocabulary

pl, tl = subtype.pl, subtype.tl
PLOTS = ["similarity", "similarity_map", "marker_expression", "composition", "tissue_preference", "embedding"]
ODD = r"_$\nope$/"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def adata(whole_tumour, tmp_path_factory):
    """Every tool's results, read back from a file."""
    adata = whole_tumour[::2].copy()
    obs = adata.obs
    obs["tme_subtype"] = obs.cell_type.cat.rename_categories({"T_cell": ODD})
    obs["tme_lineage"] = np.where(obs.cell_type.isin(["T_cell", "B_cell", "Macrophage"]), "immune", "other")
    obs["tissue"] = np.where(obs["sample"].isin(["sample 11", "sample 12"]), ODD, "tumour")
    references = {"fine": obs.tme_subtype, "coarse": obs["sample"].where(obs.tme_lineage == "immune")}
    adata.obsm["tme_labels"] = pd.DataFrame(references)
    tl.similarity(adata)
    tl.composition(adata, sample_key="sample")
    tl.tissue_preference(adata, "tissue", within_lineage=True, sample_key="sample")
    tl.marker_expression(adata, markers={ODD: ["CD3D", "CD2"], ODD * 2: ["EPCAM"]})
    path = tmp_path_factory.mktemp("plots") / "a.h5ad"
    adata.write_h5ad(path)
    return ad.read_h5ad(path)


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_uses_the_given_axes_draws_labels_as_text_and_changes_nothing(adata, fingerprint, name):
    before, (figure, ax) = fingerprint(adata), plt.subplots()
    options = {"embedding": {"labels": "fine"}, "composition": {"lineage": "immune"}}.get(name, {})
    assert getattr(pl, name)(adata, ax=ax, **options) is (figure if name == "embedding" else ax)
    figure.canvas.draw()
    assert any(ODD in text.get_text() for text in ax.findobj(plt.Text))
    assert fingerprint(adata) == before


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_before_its_tool_says_what_to_run(tumour, name):
    with pytest.raises(InputError, match=r"Run subtype\.tl\."):
        getattr(pl, name)(tumour)


def test_the_heatmap_has_each_pair_under_its_names_and_the_tree_above(adata):
    ax = pl.similarity(adata, "immune")
    names, record = texts(ax.get_yticklabels()), adata.uns["similarity"]
    drawn = pd.DataFrame(ax.images[0].get_array(), names, names)
    for row in record["pairs"].itertuples():
        assert (
            drawn.loc[f"{row.label} · {row.reference}", f"{row.other_label} · {row.other_reference}"]
            == row.jaccard
        )
    links = np.array(ax.child_axes[0].collections[0].get_segments())
    np.testing.assert_allclose(links[:, 1, 1], record["tree"].height)
    assert sorted(links[..., 0][links[..., 1] == 0]) == list(range(len(names)))
    with pytest.raises(InputError, match="several data sets"):
        pl.similarity(adata, show="variance")
    with pytest.raises(InputError, match=r"Use one of \['immune'\]"):
        pl.similarity(adata, "other")


def test_the_map_names_seventy_labels_and_none_covers_another():
    rng = np.random.default_rng(0)
    truth = rng.integers(14, size=3000)
    noisy = {c: np.where(rng.random(3000) < 0.5, truth, rng.integers(14, size=3000)) for c in "abcde"}
    adata = ad.AnnData(obs=pd.DataFrame(noisy).map("CD8_C{:02}-ZNF683".format).rename(index=str))
    tl.similarity(adata, list("abcde"))
    ax = pl.similarity_map(adata)
    ax.figure.draw_without_rendering()
    names, labels = [text for text in ax.texts if text.get_text()], adata.uns["similarity"]["labels"]
    expected = zip(labels.label, labels.mds_1, labels.mds_2, strict=True)
    assert sorted((name.get_text(), *name.xy) for name in names) == sorted(expected)
    boxes = [name.get_window_extent() for name in names]
    assert len(boxes) == 70
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_each_panel_gives_a_label_one_colour_and_names_it_on_its_own_cells(adata):
    figure = pl.embedding(adata)
    assert [ax.get_title() for ax in figure.axes] == ["fine", "coarse"]
    for ax in figure.axes:
        label_at = dict(
            zip(map(tuple, adata.obsm["X_umap"]), adata.obsm["tme_labels"][ax.get_title()], strict=True)
        )
        points = ax.collections[-1]
        drawn = {
            (label_at[tuple(xy)], to_hex(c))
            for xy, c in zip(points.get_offsets(), points.get_facecolors(), strict=True)
        }
        named = [text for text in ax.texts if text.get_text()]
        assert drawn == {(text.get_text(), to_hex(text.get_bbox_patch().get_edgecolor())) for text in named}
        assert all(label_at[tuple(text.xy)] == text.get_text() for text in named)
    assert [ax.get_title() for ax in pl.embedding(adata, lineage="other").axes] == ["fine"]
    with pytest.raises(InputError, match="Give one for each"):
        pl.embedding(adata, ax=figure.axes[0])


def test_dots_have_the_tables_shares_and_means(adata):
    ax, table = pl.marker_expression(adata), adata.uns["marker_expression"]["table"]
    dots, (x, y) = ax.collections[0], ax.collections[0].get_offsets().T.astype(int)
    assert np.array(texts(ax.get_xticklabels()))[x].tolist() == table.gene.tolist()
    assert [texts(ax.get_yticklabels())[row].rpartition(" (")[0] for row in y] == table.label.tolist()
    np.testing.assert_allclose(dots.get_sizes() / dots.get_sizes().max(), table.share / table.share.max())
    np.testing.assert_allclose(dots.get_array(), table.relative)


def test_composition_draws_the_shares_of_each_sample(adata):
    obs = adata.obs
    for lineage, own, column in (
        (None, obs, "tme_lineage"),
        ("immune", obs[obs.tme_lineage == "immune"], "tme_subtype"),
    ):
        ax = pl.composition(adata, lineage)
        expected = 100 * pd.crosstab(own["sample"], own[column], normalize="index")
        drawn = [[bar.get_width() for bar in bars] for bars in ax.containers]
        np.testing.assert_allclose(drawn, expected[texts(ax.get_legend().get_texts())].T, atol=1e-9)
    ax = pl.composition(adata, kind="heatmap")
    expected = 100 * pd.crosstab(obs.tme_subtype, obs["sample"], normalize="columns")
    np.testing.assert_allclose(ax.images[0].get_array(), expected.loc[texts(ax.get_yticklabels())])


def test_ro_e_is_written_greyed_where_cells_are_few_and_marked_as_patients_point(adata):
    adata = adata.copy()
    table = adata.uns["tissue_preference"]["table"]
    table.loc[0, ["n_cells", "expected"]] = 1, 2.0
    table.loc[1, ["ro_e", "difference", "qvalue"]] = 2.0, -0.1, 0.01
    ax = pl.tissue_preference(adata)
    expected = [f"{ratio:.2f}" for ratio in table.ro_e]
    assert texts(ax.texts)[: len(table)] == [expected[0], "2.00 ↓", *expected[2:]]
    assert ax.images[0].get_array()[0].tolist() == [None, 1]


def test_colours_are_fixed_for_built_in_labels_and_differ_for_others():
    assert label_colours([*LINEAGES, "unknown"]) == list(LINEAGE_COLOURS)
    names = vocabulary().index.tolist()
    colours = label_colours(names)
    assert len(set(colours)) == len(names)
    assert label_colours(names[::-3]) == colours[::-3]
    assert len(set(label_colours([*"abcdefghijklmnopqr", "Treg", "unknown"]))) == 20
