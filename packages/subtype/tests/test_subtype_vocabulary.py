"""The tree of subtypes, and the votes that go down it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncoverse import subtype
from oncoverse.core.errors import InputError
from oncoverse.core.genes import GeneIndex
from oncoverse.subtype._names import LINEAGES
from oncoverse.subtype._vocabulary import tree
from oncoverse.subtype._vote import consensus, descend

TABLE, TREE = subtype.datasets.vocabulary(), tree()
T_CELLS = list(TABLE.index[TABLE.lineage == "T/NK"])


def ancestry(name):
    return [*ancestry(TABLE.parent[name]), name] if name else []


def test_the_vocabulary_is_a_tree_for_each_lineage():
    assert list(TABLE.lineage[TABLE.parent == ""]) == list(LINEAGES)
    assert (TABLE.lineage.drop(TABLE.parent, errors="ignore") != "epithelial").sum() >= 35
    for node, name in enumerate(TABLE.index):
        assert list(TREE.names[TREE.within[node]]) == ancestry(name)
        assert LINEAGES[TREE.lineage[node]] == TABLE.lineage[name]


def test_ontology_ids_are_distinct_and_markers_are_current_symbols():
    ids = TABLE.cell_ontology_id[TABLE.cell_ontology_id != ""]
    assert ids.is_unique
    assert ids.str.fullmatch(r"CL:\d{7}").all()
    markers = sorted(set(" ".join(TABLE.markers).split()))
    assert GeneIndex(pd.DataFrame(index=markers)).symbols() == markers


def test_the_mapping_uses_the_vocabulary_and_gives_each_finest_subtype_a_source():
    mapping = subtype.datasets.label_mapping()
    assert set(mapping.subtype) <= {*TABLE.index, "", "unknown"}
    assert set(TABLE.index) - set(TABLE.parent) <= set(mapping.subtype)
    assert not mapping.duplicated(["source", "label"]).any()


def test_the_mapping_has_every_label_of_the_templates_and_agrees_with_the_cells_lineages(shared):
    mapping = subtype.datasets.label_mapping().set_index(["source", "label"]).subtype.sort_index()
    for path in (shared / "subtype/templates/sccancer2").glob("*.tsv.gz"):
        labels = pd.read_csv(path, sep="\t", index_col=0, nrows=1).columns
        assert set(mapping[path.name.removesuffix(".tsv.gz")].index) == set(labels)
    for path in (shared / "subtype/cells").glob("*.h5ad"):
        obs = ad.read_h5ad(path, backed="r").obs.astype(str)
        assert (obs.subtype.map(mapping[path.stem]).map(TABLE.lineage).fillna("other") == obs.lineage).all()


def test_the_public_tables_are_copies():
    subtype.datasets.vocabulary().drop(columns="parent", inplace=True)
    assert "parent" in subtype.datasets.vocabulary()


@given(st.lists(st.sampled_from(T_CELLS), min_size=1, max_size=12))
def test_a_vote_equals_one_counted_by_hand(ballots):
    paths, winner = list(map(ancestry, ballots)), ["T/NK cell"]
    while finer := [path[len(winner)] for path in paths if path[: len(winner)] == winner and path != winner]:
        leader = max(finer, key=finer.count)
        if 2 * finer.count(leader) <= len(finer) or 3 * finer.count(leader) < len(paths):
            break
        winner.append(leader)
    votes = np.bincount(TREE.names.get_indexer(ballots), minlength=len(TREE.names))[None]
    node, share = descend(votes, TREE.roots[:1], TREE)
    assert TREE.names[node[0]] == winner[-1]
    counted = [path for path in paths if path not in [winner[:depth] for depth in range(len(winner))]]
    assert share[0] == pytest.approx(np.mean([winner[-1] in path for path in counted]))


def test_atlases_that_disagree_fall_back_to_what_they_share():
    columns = {
        "B_cell_breast": pd.Categorical(["B cells Naive", "B cells Naive", "Plasmablasts", None]),
        "B_cell_liver": pd.Categorical(["Lymphoid-B", "Lymphoid-B", "Lymphoid-B", None]),
        "B_cell_lung": pd.Categorical(["B cells naive", "B cells memory", "Plasma cells", None]),
    }
    agreed = consensus(columns, np.array([1, 1, 1, 6], np.int8))
    assert list(agreed.labels) == ["naive B cell", "B cell", "plasma cell", "unknown"]
    np.testing.assert_allclose(agreed.confidence, [1, 1, 2 / 3, np.nan], rtol=1e-6)


def test_rolling_up_takes_the_finest_subtype_named():
    labels = ["Treg", "CD4 Tfh", "CD4 T cell", "T cell", "CD8 MAIT", "unknown", None]
    adata = ad.AnnData(obs=pd.DataFrame({"tme_subtype": labels}, index=list("abcdefg")))
    rolled = subtype.get.rolled_up(adata, ["Treg", "CD4 T cell"])
    assert list(rolled.dropna()) == ["Treg", "CD4 T cell", "CD4 T cell", "T cell", "CD8 MAIT", "unknown"]
    with pytest.raises(InputError, match="CD4"):
        subtype.get.rolled_up(adata, "CD4")
    with pytest.raises(InputError, match=r"Run subtype\.tl\.annotate"):
        subtype.get.rolled_up(adata, "Treg", key="other")
