"""Coordinates, slides, the neighbour graph, and how results are written."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from oncoverse import spatial
from oncoverse.core.errors import InputError
from oncoverse.spatial._regions import distance_to
from oncoverse.spatial._results import write_result
from oncoverse.spatial._slides import Slides, pieces_of
from oncoverse.spatial._structure_signatures import TLS


def placed(xy, **obs):
    frame = pd.DataFrame(obs, index=[f"s{i}" for i in range(len(xy))])
    return ad.AnnData(obs=frame, obsm={"spatial": np.asarray(xy, dtype=float)})


def lattice(kind, side=12):
    row, column = np.divmod(np.arange(side**2), side)
    return np.column_stack([column + row % 2 / 2, row * 0.75**0.5] if kind == "hexagonal" else [column, row])


@given(st.sampled_from(["hexagonal", "square"]), st.floats(0, 6.3), st.floats(0.01, 500), st.integers(0, 99))
def test_a_lattice_gets_its_first_ring_however_it_is_turned_scaled_and_holed(kind, angle, size, seed):
    grid = lattice(kind)[np.random.default_rng(seed).random(144) < 0.8]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    slides = Slides(placed(size * grid @ turn + 1000))
    (slide,) = slides
    assert (slide.layout.kind, slide.layout.spacing) == (kind, pytest.approx(size))
    np.testing.assert_array_equal(slides.graph.toarray(), np.isclose(cdist(grid, grid), 1))


def test_misprinted_spots_follow_their_rows_and_columns(real_slide):
    adata = real_slide("her2_C1")
    grid = adata.obs[["array_row", "array_col"]].to_numpy(float)
    np.testing.assert_array_equal(Slides(adata).graph.toarray(), cdist(grid, grid) == 1)


def test_rows_and_columns_that_contradict_the_coordinates_are_ignored():
    grid = lattice("square")
    rows, columns = np.random.default_rng(0).permutation(grid).T
    graph = Slides(placed(grid, array_row=rows, array_col=columns)).graph
    np.testing.assert_array_equal(graph.toarray(), cdist(grid, grid) == 1)


def test_visium_has_its_known_pieces_and_scale(real_slide):
    adata = real_slide("tnbc_396A")
    stated = adata.uns.pop("slide")["microns_per_unit"]
    slides = Slides(adata)
    assert sorted(np.bincount(pieces_of(slides.graph, slides.in_tissue))) == [1, 1, 2, 2, 8, 540]
    assert (slides.unit, slides.scale(*slides)) == ("µm", pytest.approx(stated, rel=0.01))


def test_scattered_cells_touch_their_nearest_but_not_across_a_gap():
    xy = np.random.default_rng(0).random((600, 2))
    xy[300:, 0] += 2
    graph = Slides(placed(xy)).graph.toarray()
    assert not graph[:300, 300:].any()
    assert graph[np.arange(600), np.argsort(cdist(xy, xy))[:, 1]].all()


@pytest.mark.parametrize("xy", [[[0, 0]], [[0, 0], [1, 1]], [[0, 0], [1, 0], [2.5, 0], [3, 0]]])
def test_tiny_and_straight_slides_form_a_chain(xy):
    assert Slides(placed(xy)).graph.nnz == 2 * (len(xy) - 1)


@pytest.mark.parametrize(
    ("column", "library_key"),
    [("which", "which"), ("library_id", None), ("which", None), ("Sample ID", None)],
)
def test_no_edge_joins_stacked_slides(column, library_key):
    grid = lattice("square")
    slides = Slides(placed([*grid, *(grid + 0.3)], **{column: np.repeat(["a", "b"], 144)}), None, library_key)
    assert slides.library_key == column
    assert (slides.graph != sparse.block_diag([Slides(placed(grid)).graph] * 2)).nnz == 0


def test_slides_side_by_side_are_told_apart_by_the_finest_column_and_remembered():
    grid = lattice("square")
    adata = placed(
        [*grid, *(grid + 50), *(grid + 100)],
        patient=np.repeat(list("aab"), 144),
        section=np.repeat(list("xyz"), 144),
    )
    assert Slides(adata).library_key == "section"
    spatial.pp.neighbors(adata, library_key="patient")
    assert Slides(adata).library_key == "patient"


def test_one_slides_scale_is_not_given_to_another():
    grid = lattice("square")
    adata = placed([*grid, *(grid + 50)], sample=np.repeat(["a", "b"], 144))
    adata.uns["slide"] = {"microns_per_unit": 0.4}
    assert Slides(adata).unit == "coordinate units"


def test_squidpys_graph_is_used_without_its_loops_unless_it_joins_slides():
    adata = placed(lattice("square", 2), which=list("aabb"))
    adata.obsp["spatial_connectivities"] = sparse.csr_matrix(([1, 1, 0.5], ([0, 0, 2], [0, 1, 1])), (4, 4))
    assert np.argwhere(Slides(adata).graph.toarray() == 1).tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert np.argwhere(Slides(adata, None, "which").graph.toarray()).tolist() == [
        [0, 1],
        [1, 0],
        [2, 3],
        [3, 2],
    ]


def test_the_stored_graph_is_the_one_that_tools_build(slide):
    built = Slides(slide).graph
    spatial.pp.neighbors(slide)
    assert (Slides(slide).graph != built).nnz == 0
    np.testing.assert_allclose(slide.obsp["spatial_distances"].data, 100)
    assert slide.uns["spatial_graph"]["slides"]["layout"].tolist() == ["hexagonal"]


def test_a_stored_graph_is_not_trusted_for_a_subset_or_a_joined_slide():
    plain = placed(np.random.default_rng(0).random((200, 2)))
    spatial.pp.neighbors(stored := plain.copy())
    assert (Slides(stored[::3]).graph != Slides(plain[::3]).graph).nnz == 0
    joined = ad.concat([stored, plain], join="outer", label="slide", index_unique="-", pairwise=True)
    assert Slides(joined).graph.nnz == 2 * Slides(plain).graph.nnz


def test_a_lazy_table_takes_results_twice(tmp_path):
    placed(lattice("square", 2)).write_h5ad(tmp_path / "a.h5ad")
    adata = ad.experimental.read_lazy(tmp_path / "a.h5ad")
    for values in ([1, 2, 3, 4], [4, 3, 2, 1]):
        write_result(Slides(adata), "tl.tool", "x", {}, obs={"x": np.array(values)})
    assert adata.obs.to_memory().to_dict("list") == {"x": [4, 3, 2, 1]}


def test_distances_stay_within_a_slide():
    grid = lattice("hexagonal", 5)
    is_target = np.isin(np.arange(50), [3, 17])
    found = distance_to(
        Slides(placed([*grid, *grid], which=np.repeat(["a", "b"], 25)), None, "which"), is_target
    )
    np.testing.assert_allclose(found, [*cdist(grid, grid[[3, 17]]).min(axis=1), *[np.nan] * 25])


@pytest.mark.parametrize(
    ("adata", "options", "message"),
    [
        (ad.AnnData(np.ones((3, 2))), {}, "no coordinates"),
        (placed([[0, 0], [1, np.nan]]), {}, "1 spots have no coordinates, such as 's1'"),
        (placed([[0, 0], [1, 1], [0, 0]]), {}, "1 duplicate positions, such as 's2'.*library_key"),
        (placed([[0], [1]]), {}, "x and y are needed"),
        (placed([[0, 0]]), {"library_key": "nope"}, "library_key='nope'"),
        (placed([[0, 0]]), {"table_key": "table"}, "for a SpatialData"),
    ],
)
def test_bad_places_are_named(adata, options, message):
    with pytest.raises(InputError, match=message):
        Slides(adata, **options)


def test_a_rerun_replaces_its_own_results_and_keeps_the_users():
    adata = placed(lattice("square", 2), x=list("abcd"))
    adata.uns["x"] = {"params": {"by": "another tool"}}
    write_result(Slides(adata), "tl.tool", "x", {}, obs={"x": 1, "x_more": 1})
    write_result(Slides(adata), "tl.tool", "x", {}, obs={"x": 2})
    assert adata.obs.to_dict("list") == {"x": [2] * 4, "x_previous": list("abcd")}
    assert adata.uns["x_previous"] == {"params": {"by": "another tool"}}


def test_a_result_never_overwrites_the_slides():
    adata = placed(lattice("square", 2), region=list("aabb"))
    with pytest.raises(InputError, match="the slides"):
        write_result(Slides(adata, None, "region"), "tl.tool", "region", {}, obs={"region": 1})
    with pytest.raises(InputError, match="the coordinates"):
        write_result(Slides(adata), "tl.tool", "spatial", {})
    assert not adata.uns


def test_a_rerun_keeps_a_column_that_was_edited_but_not_one_that_was_saved_or_subset(tmp_path):
    adata = placed(lattice("square", 2))
    write_result(
        Slides(adata), "tl.tool", "x", {}, obs={"x": list("abab"), "y": np.float32([1, 2, 3, np.nan])}
    )
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")[:0:-1].copy()
    write_result(Slides(adata), "tl.tool", "x", {}, obs={"x": list("aba"), "y": 0})
    assert list(adata.obs) == ["x", "y"]
    adata.obs["x"] = list("baa")
    adata = adata[:2].copy()
    write_result(Slides(adata), "tl.tool", "x", {}, obs={"x": "c"})
    assert adata.obs.to_dict("list") == {"x": list("cc"), "x_previous": list("ba")}


def test_a_table_tied_to_shapes_gets_no_names_that_differ_only_in_case():
    adata = placed(lattice("square", 2), TLS=list("abab"), of=["spots"] * 4)
    adata.uns["spatialdata_attrs"] = {"region_key": "of"}
    write_result(Slides(adata), "tl.tool", "tls", {}, obs={"tls": True})
    assert list(adata.obs) == ["of", "TLS_previous", "tls"]


def test_spots_off_the_tissue_change_no_result(slide):
    slide = slide[:, slide.var_names.isin([*TLS, "EPCAM", *slide.var_names[:300]])].copy()
    x = slide.obsm["spatial"][:, 0]
    slide.obs["in_tissue"] = is_on = x > np.quantile(x, 0.3)
    labels = np.where(slide.obs["tissue"] == "tumour", "malignant", "normal")
    slide.obs["region"] = np.where(is_on, labels, "uncertain")
    slide.obs["drawn"] = np.where(is_on, labels, "normal")
    slide.obs["x"] = x
    tissue = slide[is_on].copy()
    for adata in (slide, tissue):
        spatial.tl.boundaries(adata, "region")
        spatial.tl.margins(adata)
        spatial.tl.structures(adata)
        spatial.tl.compare_regions(adata, "x", "drawn")
        spatial.tl.moran(adata, ["x", "EPCAM"])
        spatial.tl.local_moran(adata, "x")
    for key, table in (
        ("boundaries", "boundaries"),
        ("tls", "structures"),
        ("compare_regions", "comparisons"),
        ("moran", "moran"),
    ):
        pd.testing.assert_frame_equal(slide.uns[key][table], tissue.uns[key][table])
    for name in ("margins_distance", "tls_score", "local_moran"):
        pd.testing.assert_series_equal(slide.obs[name], tissue.obs[name].reindex(slide.obs_names))
