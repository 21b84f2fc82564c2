import statistics

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy

from oncoverse import subtype
from oncoverse.core.errors import InputError
from oncoverse.subtype._jaccard import classical_mds, cluster

PAIR = ["reference", "label", "other_reference", "other_label"]


def cells(references, **obs):
    labels = pd.DataFrame(references).astype("category").rename(index=str)
    return ad.AnnData(obs=pd.DataFrame(obs, index=labels.index), obsm={"tme_labels": labels})


def pairs_of(adata, *arguments, **options):
    subtype.tl.similarity(adata, *arguments, **options)
    first = next(iter(adata.values())) if isinstance(adata, dict) else adata
    return first.uns["similarity"]["pairs"].astype(dict.fromkeys(PAIR, str)).set_index(PAIR)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 12))
def test_pairs_equal_those_from_sets_of_cells(seed, n_datasets, min_cells):
    rng = np.random.default_rng(seed)
    columns = {name: rng.choice(["x", "x", "y", "z", "unknown", None], 150) for name in "abc"}
    dataset = rng.integers(n_datasets, size=150)
    pairs = pairs_of(cells(columns, study=dataset), dataset_key="study", min_cells=min_cells)
    n_labels = [sum(np.sum(column == label) >= min_cells for label in "xyz") for column in columns.values()]
    assert len(pairs) == sum(n_labels) ** 2 - np.sum(np.square(n_labels))
    for (a, x, b, y), row in pairs[::5].iterrows():
        seen = pd.notna(columns[a]) & pd.notna(columns[b])
        sets = [
            [set(np.flatnonzero(seen & (dataset == d) & (columns[c] == v))) for c, v in ((a, x), (b, y))]
            for d in range(n_datasets)
        ]
        each = [len(s & t) / len(s | t) for s, t in sets if len(s | t) >= min_cells]
        shared, either = sum(len(s & t) for s, t in sets), sum(len(s | t) for s, t in sets)
        mean = statistics.mean(each) if each else shared / either
        variance = statistics.variance(each) if len(each) > 1 else np.nan
        np.testing.assert_allclose(
            row[1:].astype(float), [mean, variance, len(each), shared, either], atol=1e-12
        )


def test_the_tree_and_the_plane_equal_rs():
    # R: hclust(dist(J), "ward.D2")$height; cmdscale(dist(J), eig = TRUE)
    jaccard = np.zeros((5, 5))
    jaccard[[0, 0, 1, 1, 0], [2, 3, 3, 4, 4]] = 0.6, 0.25, 0.2, 0.5, 0.05
    jaccard += jaccard.T + np.eye(5)
    order, tree = cluster(jaccard)
    np.testing.assert_allclose(tree[:, 2], [0.62048368, 0.73654599, 1.51684981, 2.05077221])
    assert [set(order[row.astype(int)]) for row in tree[:2, :2]] == [{0, 2}, {1, 4}]
    assert hierarchy.leaves_list(tree).tolist() == [0, 1, 2, 3, 4]
    places, shares = classical_mds(jaccard)
    first = [0.75158347, -0.77740313, 0.78235974, -0.01567237, -0.74086771]
    second = [0.04942427, 0.05443117, 0.35873160, -0.85246613, 0.38987908]
    np.testing.assert_allclose(places.T * [[1], [-1]], [first, second], atol=1e-7)
    np.testing.assert_allclose(shares, np.array([2.330451, 1.012798]) / 3.717, atol=1e-5)


def test_planted_synonyms_are_neighbours_and_shuffled_ones_are_at_chance():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=4000)
    noisy = {c: np.where(rng.random(4000) < 0.9, truth, rng.integers(4, size=4000)) for c in "abc"}
    adata = cells(noisy, study=np.arange(4000) % 5)
    pairs_of(adata, dataset_key="study")
    labels = adata.uns["similarity"]["labels"]
    assert (labels.label.to_numpy().reshape(4, 3) == labels.label.to_numpy()[::3, None]).all()
    shuffled = cells({c: rng.permutation(v) for c, v in noisy.items()}, study=np.arange(4000) % 5)
    np.testing.assert_allclose(pairs_of(shuffled, dataset_key="study").jaccard, 1 / 7, atol=0.03)


def test_data_sets_with_the_same_barcodes_do_not_collide_and_empty_ones_do_not_count():
    studies = {
        "same": cells({"a": list("x" * 10 + "y" * 10), "b": list("x" * 10 + "y" * 10)}),
        "swapped": cells({"a": list("x" * 10 + "y" * 10), "b": list("y" * 10 + "x" * 10)}),
        "neither": cells({"a": list("y" * 20), "b": list("y" * 20)}),
        "tiny": cells({"a": list("xx"), "b": list("xx")}),
        "one reference": cells({"a": list("x" * 20)}),
    }
    pairs = pairs_of(studies)
    assert pairs.loc[("a", "x", "b", "x")].tolist() == ["all cells", 0.5, 0.5, 2, 12, 32]
    with pytest.warns(UserWarning, match="not unique"):
        pooled = ad.concat(studies, label="study", join="outer")
    pd.testing.assert_frame_equal(pairs_of(pooled, dataset_key="study"), pairs)
    assert len(studies["tiny"].uns["similarity"]["pairs"]) == len(pairs)


def test_a_studys_own_label_is_compared_only_where_it_is_used():
    names = ["CD8_T"] * 10 + ["T8"] * 10
    adata = cells({"a": ["CD8"] * 20}, mine=names, study=[1] * 10 + [2] * 10)
    assert pairs_of(adata, "mine", dataset_key="study").jaccard.tolist() == [1, 1, 1, 1]


def test_each_lineage_has_its_map_and_what_is_left_out_is_explained(tmp_path):
    adata = cells(
        {"a": ["t"] * 9 + ["rare"] + ["b/c"] * 10 + ["m"] * 10 + ["t"] * 3, "b": ["t"] * 20 + [None] * 13},
        tme_lineage=["T/NK"] * 10 + ["B/plasma"] * 10 + ["myeloid"] * 10 + ["unknown"] * 3,
    )
    pairs_of(adata)
    adata.write_zarr(tmp_path / "a.zarr")
    record = ad.read_zarr(tmp_path / "a.zarr").uns["similarity"]
    assert record["pairs"].groupby("lineage", observed=True).jaccard.max().to_dict() == {
        "B/plasma": 1,
        "T/NK": 0.9,
    }
    assert dict(zip(record["left_out"].label, record["left_out"].reason, strict=True)) == {
        "rare": "too few cells",
        "m": "no other column to compare with",
    }
    assert record["input"]["n_cells_without_lineage"] == 3
    assert pairs_of(adata, by_lineage=False).jaccard["a", "t", "b", "t"] == 9 / 20


def test_lymphoid_b_is_mostly_memory_and_partly_naive(shared, mirror):
    adata = ad.read_h5ad(shared / "subtype/cells/bassez2021_breast_immune.h5ad")
    adata = adata[adata.obs.lineage == "B/plasma"].copy()
    subtype.tl.annotate(adata, references="sccancer2", lineage_key="lineage")
    pairs = pairs_of(adata).reset_index().query("label == 'Lymphoid-B'").set_index("other_label").jaccard
    found = pairs[["B cells Memory", "B cells memory", "B cells Naive", "B cells naive"]]
    # As measured with single models of these atlases. The paper, on other cells: 0.72, 0.67, 0.10, 0.17.
    np.testing.assert_allclose(found, [0.81, 0.75, 0.16, 0.24], atol=0.07)
    record = adata.uns["similarity"]
    groups = hierarchy.fcluster(record["tree"].iloc[:, 1:].to_numpy(), 3, "maxclust")
    assert {frozenset(own) for _, own in record["labels"].label.groupby(groups)} == {
        frozenset({"Lymphoid-B", "B cells Memory", "B cells memory"}),
        frozenset({"B cells Naive", "B cells naive"}),
        frozenset({"Lymphoid-B-Plasma", "Plasmablasts", "Plasma cells"}),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"references": "a"}, "needs two columns"),
        ({"references": ["a", "c"]}, r"no references \['c'\]"),
        ({"label_keys": "nope"}, "obs does not have"),
        ({"label_keys": "a"}, "both a reference and a column"),
        ({"label_keys": "many", "min_cells": 1}, "limits are 500 labels"),
        ({"dataset_key": "nope"}, "dataset_key='nope'"),
        ({"min_cells": 1000}, "Lower min_cells"),
        ({"min_cells": 0}, "whole number"),
        ({"key_added": "tme"}, "would overwrite"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(options, message):
    adata = cells({"a": ["x"] * 600, "b": ["y"] * 600}, a="z", many=np.arange(600))
    with pytest.raises(InputError, match=message):
        subtype.tl.similarity(adata, **options)
    assert not adata.uns
