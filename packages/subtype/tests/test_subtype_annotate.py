"""`annotate` with the built-in reference."""

from importlib.resources import files

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, InputError, ModelFileError, OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.core.genes._nomenclature import nomenclature
from oncoverse.core.modelfile import ModelFile
from oncoverse.subtype._vocabulary import tree

annotate = subtype.tl.annotate
TREE = tree()
LINEAGE_OF = subtype.datasets.vocabulary().lineage
TRUE_LINEAGE = {
    "Epithelial": "epithelial",
    "Fibroblast": "fibroblast",
    "Macrophage": "myeloid",
    "Endothelial": "endothelial",
    "T_cell": "T/NK",
    "B_cell": "B/plasma",
}
RESULTS = ["tme_lineage", "tme_subtype", "tme_confidence", "tme_lineage_confidence", "tme_reason"]


def results(adata, **options):
    annotate(adata, **options)
    return adata.obs[RESULTS].astype(dict.fromkeys(["tme_lineage", "tme_subtype", "tme_reason"], object))


@pytest.fixture(scope="module")
def labelled(whole_tumour):
    return results(whole_tumour.copy())


@pytest.fixture(scope="module")
def reference():
    return subtype.Reference.load("builtin")


def dense_probabilities(reference, adata):
    """The network in plain algebra: each subtype's probability, and the lead of other cell types."""
    expression = Expression(adata)
    positions = expression.genes.locate_symbols(reference.genes)
    measured, counts = positions >= 0, expression.to_csr(positions).toarray().astype(float)
    logs = np.log1p(counts / counts.sum(1, keepdims=True) * reference.typical_level[measured].sum())
    length = np.linalg.norm(logs, axis=1)
    relevance = reference.gene_relevance * measured
    coverage = [
        *relevance / np.linalg.norm(relevance) @ reference.coverage_projection,
        np.log(measured.mean()),
        *0.2 * (measured[reference.key_genes] - measured[reference.key_genes].mean()),
    ]
    sizes = np.c_[np.ones(len(logs)), np.log1p((logs > 0).sum(1)), np.log1p(length)]
    first = logs / length[:, None] @ (reference.projection * reference.projection_scale)
    first = np.maximum(first + sizes @ reference.offsets + coverage @ reference.coverage_weights, 0)
    second = np.maximum(first @ reference.hidden_weights + reference.hidden_bias, 0)
    logits = second @ reference.output_weights + reference.output_bias
    parents, odds = np.append(reference.parents, -1), np.exp(logits)
    probabilities = odds / (odds @ (parents[:, None] == parents))
    for node in np.flatnonzero(parents >= 0):
        probabilities[:, node] *= probabilities[:, parents[node]]
    return pd.DataFrame(probabilities[:, :-1], adata.obs_names, reference.labels)


def test_lineages_of_a_study_that_it_never_saw(whole_tumour, labelled, reference):
    assert "qian2020" not in reference.origin["studies"]
    assert (labelled.tme_lineage == whole_tumour.obs.cell_type.map(TRUE_LINEAGE).astype(object)).mean() > 0.85


def test_a_subtype_lies_in_its_lineage_and_only_unknown_cells_have_reasons(labelled):
    known = labelled.tme_subtype != "unknown"
    assert (labelled.tme_subtype.map(LINEAGE_OF).fillna("unknown") == labelled.tme_lineage).all()
    assert (labelled.tme_reason.isna() == known).all()
    assert (labelled.tme_confidence.notna() == known).all()
    assert labelled.tme_confidence[known].between(0.5, labelled.tme_lineage_confidence[known]).all()


@pytest.mark.parametrize("genes", [slice(None), slice(None, None, 12)])
def test_each_label_is_the_finest_with_half_of_the_probability(tumour, reference, genes):
    adata = tumour[:, genes].copy()
    obs = results(adata).query("tme_subtype != 'unknown'")
    probabilities = dense_probabilities(reference, adata).loc[obs.index]
    finest = ((probabilities >= 0.5) * (TREE.depth + 1)).idxmax(axis=1)
    assert len(obs) > 150
    assert (obs.tme_subtype == finest).all()
    expected = probabilities.to_numpy()[range(len(obs)), TREE.names.get_indexer(finest)]
    np.testing.assert_allclose(obs.tme_confidence, expected, atol=1e-4)


def test_any_storage_and_scale_gives_the_same_labels(tumour_in_any_form, labelled):
    annotate(tumour_in_any_form)
    assert list(np.asarray(tumour_in_any_form.obs["tme_subtype"])) == list(labelled.tme_subtype[:300])


@given(st.lists(st.integers(0, 799), min_size=1, max_size=30, unique=True), st.sampled_from([1, 2]))
def test_a_cell_gets_the_same_result_in_any_company(whole_tumour, labelled, rows, n_jobs):
    pd.testing.assert_frame_equal(
        results(whole_tumour[rows].copy(), n_jobs=n_jobs), labelled.iloc[rows], check_exact=True
    )


def test_planted_markers_name_each_main_subtype(reference):
    wanted = [
        "Treg",
        "CD8 T cell",
        "NK cell",
        "B cell",
        "plasma cell",
        "mast cell",
        "pDC",
        "neutrophil",
        "pericyte",
    ]
    extra = {
        "Treg": "TRAC IL32 CD2 LTB TNFRSF4 BATF TIGIT", "CD8 T cell": "TRAC IL32 CD2 CCL5 GZMK CD3G",
        "NK cell": "NKG7 PRF1 TYROBP GZMB CD7", "B cell": "CD74 HLA-DRA CD37 BANK1 CD79B",
        "plasma cell": "IGKC IGHG1 SSR4 DERL3 FKBP11", "mast cell": "TPSB2 MS4A2 HPGDS GATA2",
        "pDC": "JCHAIN IRF7 TCF4 PLD4 CD74 IRF8", "neutrophil": "S100A8 S100A9 G0S2 CXCL8 NAMPT IFITM2 "
        "CMTM2 S100A12 SLC25A37",
        "pericyte": "NDUFA4L2 PDGFRB ACTA2 CALD1 TAGLN",
    }  # fmt: skip
    markers, genes = subtype.datasets.vocabulary().markers, pd.Index(reference.genes)
    is_housekeeping = reference.gene_relevance < 0.5 * np.log1p(reference.typical_level)
    rates = np.tile(reference.typical_level * is_housekeeping / 10, (len(wanted), 1))
    for row, name in zip(rates, wanted, strict=True):
        row[genes.isin(" ".join([*markers[TREE.within[TREE.names.get_loc(name)]], extra[name]]).split())] = 12
    adata = ad.AnnData(
        np.random.default_rng(0).poisson(rates).astype(np.float32), var=pd.DataFrame(index=genes)
    )
    annotate(adata)
    assert list(subtype.get.rolled_up(adata, wanted)) == wanted


def test_cells_with_shuffled_genes_are_unknown(tumour):
    tumour.var_names = np.random.default_rng(0).permutation(tumour.var_names)
    obs = results(tumour)
    assert (obs.tme_lineage == "unknown").mean() > 0.9
    assert obs.tme_reason.mode()[0] == "unlike the reference"


def test_an_empty_cell_is_unknown_and_says_why(tumour):
    tumour.X = sparse.diags(np.arange(300) > 0, dtype=np.float32) @ tumour.X
    assert results(tumour).iloc[0].dropna().tolist() == ["unknown", "unknown", "too few genes"]
    tumour.X = tumour.X * 0
    with pytest.raises(InputError):
        annotate(tumour)


def test_a_higher_confidence_gives_ancestors_and_zero_gives_finest_subtypes(whole_tumour, labelled):
    strict, forced = (results(whole_tumour.copy(), min_confidence=least) for least in (0.9, 0))
    known = labelled.tme_subtype != "unknown"
    coarse, middle, fine = (
        TREE.names.get_indexer(obs.tme_subtype[known]) for obs in (strict, labelled, forced)
    )
    assert TREE.within[middle, coarse].all()
    assert TREE.within[fine, middle].all()
    assert (coarse != middle).sum() > 20
    assert not np.isin(fine, TREE.parents).any()
    assert (strict.tme_lineage == labelled.tme_lineage).all()


def test_excluded_subtypes_fall_back_to_their_parent(whole_tumour, labelled):
    obs = results(whole_tumour.copy(), exclude=["macrophage", "endothelial"])
    was_macrophage = labelled.tme_subtype.isin(TREE.names[TREE.under(["macrophage"])])
    was_endothelial = labelled.tme_lineage == "endothelial"
    assert set(obs.tme_subtype[was_macrophage]) == {"monocyte/macrophage"}
    assert set(obs.tme_reason[was_endothelial]) == {"excluded"}
    others = ~(was_macrophage | was_endothelial)
    pd.testing.assert_frame_equal(obs[others], labelled[others])


def test_own_lineages_are_kept_however_they_are_spelled(tumour):
    tumour.obs["mine"] = tumour.obs.cell_type.astype(object).replace(
        {"Fibroblast": "CAFs", "Epithelial": "MALIGNANT cells"}
    )
    tumour.obs.iloc[:3, -1] = [None, "Other", "t/nk"]
    expected = ["unknown", "unknown", "T/NK", *tumour.obs.cell_type.map(TRUE_LINEAGE)[3:]]
    obs = results(tumour, lineage_key="mine")
    assert list(obs.tme_lineage) == expected
    assert list(obs.tme_subtype.map(LINEAGE_OF).fillna("unknown")) == expected
    assert list(obs.tme_reason[:2]) == ["other lineage"] * 2


def test_clusters_vote_and_unknown_cells_stay_unknown(whole_tumour, labelled):
    adata = whole_tumour.copy()
    obs, known = results(adata, cluster_key="cell_type"), labelled.tme_subtype != "unknown"
    assert ((obs.tme_subtype != "unknown") == known).all()
    assert (obs.tme_lineage[known] == adata.obs.cell_type.map(TRUE_LINEAGE)[known]).all()
    assert (obs.tme_subtype[known].groupby(adata.obs.cell_type, observed=True).nunique() == 1).all()
    assert list(adata.obsm["tme_labels"]["builtin"]) == list(labelled.tme_subtype)


def test_a_cluster_without_a_majority_changes_nothing(whole_tumour, labelled):
    rows = labelled.groupby("tme_lineage").head(5).index
    adata = whole_tumour[rows].copy()
    adata.obs["one"] = 0
    pd.testing.assert_frame_equal(results(adata, cluster_key="one"), labelled.loc[rows])


def test_a_later_reference_labels_the_lineages_that_the_first_is_not_for(whole_tumour, labelled):
    adata = whole_tumour.copy()
    mine = subtype.tl.train(adata[labelled.tme_lineage == "fibroblast"].copy(), "sample", name="builtin")
    obs = results(adata, references=[mine, "builtin"])
    sure = labelled.tme_lineage_confidence > 0.95
    is_mine = labelled.tme_lineage == "fibroblast"
    assert obs.tme_subtype[sure & is_mine].isin([*mine.labels, "unknown"]).all()
    assert (obs.tme_subtype == labelled.tme_subtype)[sure & ~is_mine].all()
    assert list(adata.obsm["tme_labels"]) == ["builtin", "builtin_2"]
    assert adata.obsm["tme_labels"]["builtin"][sure & ~is_mine].isna().all()


@pytest.fixture(scope="module")
def of_t_cells(whole_tumour, labelled):
    cells = whole_tumour[labelled.tme_lineage == "T/NK"].copy()
    cells.obs["CCL5"] = cells[:, "CCL5"].X.toarray().ravel() > 0
    return subtype.tl.train(cells, "CCL5")


def test_a_reference_of_t_cells_labels_no_tumour_cell_even_if_its_lineage_is_unknown(
    whole_tumour, of_t_cells
):
    adata = whole_tumour.copy()
    obs = results(adata, references=of_t_cells)
    is_labelled = (obs.tme_subtype != "unknown").groupby(adata.obs.cell_type, observed=True).mean()
    assert ((obs.tme_lineage == "unknown") & (adata.obs.cell_type == "Epithelial")).sum() > 10
    assert is_labelled["T_cell"] > 0.9
    assert is_labelled[["Epithelial", "Fibroblast"]].max() < 0.02
    assert list(adata.obsm["tme_labels"]) == ["CCL5_predicted"]


def test_an_excluded_lineage_is_unknown_to_every_reference(whole_tumour, labelled, of_t_cells):
    obs = results(whole_tumour.copy(), references=[of_t_cells, "builtin"], exclude=["T/NK", "myeloid"])
    assert set(obs.tme_reason[labelled.tme_lineage.isin(["T/NK", "myeloid"])]) == {"excluded"}


@pytest.mark.parametrize("options", [{}, {"lineage_key": "cell_type"}])
def test_cells_without_a_cluster_keep_their_labels(whole_tumour, options):
    adata = whole_tumour.copy()
    adata.obs["some"] = adata.obs.cell_type.where(adata.obs.cell_type == "Macrophage")
    alone, voted, outside = (
        results(adata, **options),
        results(adata, cluster_key="some", **options),
        adata.obs.some.isna(),
    )
    pd.testing.assert_frame_equal(voted[outside], alone[outside])
    assert voted.tme_subtype[~outside].nunique() < alone.tme_subtype[~outside].nunique()


def test_what_is_in_the_way_is_kept(tumour):
    tumour.obsm["tme_labels"] = np.ones((300, 2))
    tumour.uns["leiden"] = {"params": {"resolution": 1}}
    annotate(tumour)
    annotate(tumour)
    assert {key for key in tumour.obsm if "tme" in key} == {"tme_labels", "tme_labels_previous"}
    with pytest.raises(InputError, match="annotate did not write"):
        annotate(tumour, key_added="leiden")
    with pytest.raises(InputError, match="which is an input"):
        annotate(tumour, lineage_key="tme_lineage")
    tumour.obs["mine"] = "髓系"
    with pytest.raises(InputError, match="not known as lineages"):
        annotate(tumour, lineage_key="mine")


def test_counts_mark_unresolved_parents_and_never_split_a_trained_label(whole_tumour):
    adata = whole_tumour.copy()
    annotate(adata)
    subtype.tl.composition(adata)
    counts = adata.uns["composition"]["labels"].set_index("label").n_cells
    assert counts["macrophage (unresolved)"] == (adata.obs.tme_subtype == "macrophage").sum()
    annotate(adata, references=subtype.tl.train(adata, "cell_type"))
    subtype.tl.composition(adata)
    assert adata.uns["composition"]["labels"].label.is_unique


def test_mouse_cells_are_labelled_with_a_caveat(tumour, labelled):
    mouse_of = {human: mouse.capitalize() for mouse, human in nomenclature("mouse").human_ortholog.items()}
    tumour = tumour[:, tumour.var_names.isin(list(mouse_of))].copy()
    tumour.var_names = tumour.var_names.map(mouse_of)
    with pytest.warns(OncoverseWarning, match="human cells only"):
        obs = results(tumour)
    assert (obs.tme_lineage == labelled.tme_lineage[:300]).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"references": "bultin"}, "'bultin' is not a reference"),
        ({"references": []}, "references is empty"),
        ({"references": [3]}, "3 is not a reference"),
        ({"exclude": "Tregs"}, "'Tregs'.*closest are.*'Treg'"),
        ({"lineage_key": "sample"}, "sample 1.*not known as lineages"),
        ({"lineage_key": "absent"}, "lineage_key='absent' is not a column"),
        ({"cluster_key": "absent"}, "cluster_key='absent' is not a column"),
        ({"min_confidence": 50}, "from 0 to 1"),
        ({"key_added": "a/b"}, "could not be saved"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(tumour, fingerprint, options, message):
    before = fingerprint(tumour)
    with pytest.raises(InputError, match=message):
        annotate(tumour, **options)
    assert fingerprint(tumour) == before


def test_too_few_shared_genes(tumour, reference):
    annotate(tumour)
    n_shared = pd.Index(Expression(tumour).genes.symbols()).isin(reference.genes).sum()
    assert list(tumour.uns["tme"]["references"].n_genes_measured) == [n_shared]
    with pytest.raises(CoverageError, match=r"Too few shared genes: the data measure \d+ of"):
        annotate(tumour[:, :60].copy())


def test_a_saved_copy_gives_the_same_results_and_a_damaged_one_is_refused(
    tumour, labelled, reference, tmp_path
):
    reference.save(path := tmp_path / "copy.npz")
    pd.testing.assert_frame_equal(results(tumour, references=path), labelled[:300])
    file = ModelFile.load(path, kind="subtype-network")
    ModelFile(file.kind, {"parents": file.arrays["parents"]}, file.metadata).save(path)
    with pytest.raises(ModelFileError, match="not a whole reference"):
        subtype.Reference.load(path)


def test_the_shipped_reference_is_small_and_has_the_vocabulary(reference):
    assert len((files("oncoverse.subtype") / "data/builtin.npz").read_bytes()) < 5e6
    assert reference.labels == list(TREE.names)
    np.testing.assert_array_equal(reference.parents, TREE.parents)


@pytest.mark.parametrize(
    "name",
    "bassez2021_breast_immune li2017_colon_mucosa puram2017_headneck wu2021_breast_cid4465 "  # noqa: SIM905
    "wu2021_breast_panel302 zilionis2019_lung_dc zilionis2019_lung_mixed".split(),
)
@pytest.mark.filterwarnings("ignore:.*looks logged")
def test_every_real_file_is_read_right_with_no_options(shared, name):
    """These studies trained the reference, so this checks the input and not the accuracy."""
    adata = ad.read_h5ad(shared / f"subtype/cells/{name}.h5ad")
    assert (results(adata).tme_lineage == adata.obs.lineage.astype(object)).mean() > 0.95
