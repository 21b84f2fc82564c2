import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.subtype._names import LINEAGES, Reason
from oncoverse.subtype._references import published
from oncoverse.subtype._references.base import Query
from oncoverse.subtype._vocabulary import excluded, harmonised


@pytest.fixture
def atlases(shared, monkeypatch):
    monkeypatch.setenv("ONCOVERSE_CACHE", str(shared / "downloads"))
    return published.sccancer2()


def cells(shared, name):
    return ad.read_h5ad(shared / f"subtype/cells/{name}.h5ad")


@pytest.fixture(scope="module")
def immune(shared):
    return cells(shared, "bassez2021_breast_immune")


def predict(atlases, adata, lineage=None, **options):
    codes = None if lineage is None else pd.Index(LINEAGES).get_indexer(lineage).astype(np.int8)
    return atlases.predict(Query(Expression(adata), codes, **options))


def test_the_files_are_downloaded_once_with_one_notice(mirror, shared, caplog):
    first, second = subtype.Reference.load("sccancer2"), subtype.Reference.load("sccancer2")
    assert len(mirror) == 22
    assert caplog.text.count("licence: MIT") == 1
    first.log_probabilities[:], first.genes[0] = 0, "changed"
    assert second.log_probabilities.all()
    assert second.genes[0] != "changed"
    manifest = pd.read_table(shared / "downloads/manifest.tsv", index_col="file")
    for download in published.downloads():
        assert [download.url, download.sha256] == manifest.loc[download.name, ["url", "sha256"]].tolist()


def test_the_weights_equal_those_that_r_wrote_out(shared):
    table = pd.read_table(shared / "subtype/templates/sccancer_major_oclr.tsv.gz", index_col=0)
    vectors = published.read_lineage_weights(shared / "downloads" / published.LINEAGE_WEIGHTS.name)
    for name, (genes, weights) in zip(published.TYPES, vectors, strict=True):
        assert len(genes) == table[name].count()
        np.testing.assert_allclose(weights, table.loc[genes, name], rtol=1e-3)


def test_gene_names_that_r_altered_are_restored(atlases):
    genes = {atlases.genes[gene] for gene in atlases.template_genes}
    assert {"HLA-DRA", "MT-CO1", "IGKV1-9", "NKX2-3", "RP11-796E2.4", "JCHAIN"} <= genes
    assert not [gene for gene in genes if gene.startswith(("HLA.", "MT.", "RP11.")) or gene == "IGJ"]


def test_a_gene_keeps_its_own_weight_and_not_that_of_a_locus_merged_into_it(atlases, shared):
    table = pd.read_table(shared / "subtype/templates/sccancer_major_oclr.tsv.gz", index_col=0)
    ours = atlases.type_weights[:, atlases.genes.index("HNRNPU")]
    assert "HNRNPU-AS1" in table.index
    np.testing.assert_allclose(ours, table.loc["HNRNPU", list(published.TYPES)], rtol=1e-3)


def test_lineages_and_labels_equal_dense_ones(atlases, shared):
    """The oracle matches genes by spelling, so the cells keep only genes that were never renamed."""
    folder = shared / "subtype/templates"
    weights = pd.read_table(folder / "sccancer_major_oclr.tsv.gz", index_col=0)
    names = atlases.tables["atlases"].atlas.unique()
    templates = {name: pd.read_table(folder / f"sccancer2/{name}.tsv.gz", index_col=0) for name in names}
    adata = cells(shared, "wu2021_breast_cid4465")[::6].copy()
    index = Expression(adata).genes
    spelled = weights.index.append([table.index for table in templates.values()]).unique()
    renamed = index.locate(spelled.difference(adata.var_names).tolist())
    shared_by = np.bincount(index.gene_of_column)[index.gene_of_column]
    current = adata.var_names.isin(atlases.genes)
    adata = adata[:, current & (shared_by == 1) & ~np.isin(index.gene_of_column, renamed)].copy()
    assert adata.n_vars > 13_000

    counts = pd.DataFrame(adata.X.toarray().astype(float), adata.obs_names, adata.var_names)
    correlations = pd.DataFrame(index=counts.index)
    for name, vector in weights.items():
        genes = vector.dropna().index.intersection(counts.columns)
        ranks = stats.zscore(stats.rankdata(counts[genes], axis=1), axis=1)
        correlations[name] = ranks @ stats.zscore(stats.rankdata(vector[genes])) / len(genes)
    # A dozen weights, such as that of TAP2.1, still find a gene only in our matching, and can tip a near tie.
    is_clear = np.diff(np.sort(correlations)[:, -2:]).ravel() > 1e-3
    assert is_clear.mean() > 0.9
    adata, counts, correlations = adata[is_clear].copy(), counts[is_clear], correlations[is_clear]
    types = correlations.idxmax(axis=1).where(correlations.max(axis=1) > 0.1)
    lineage = types.map(published.TYPES).fillna("unknown")
    result = predict(atlases, adata)
    np.testing.assert_array_equal(np.array([*LINEAGES, "unknown"])[result.lineage], lineage)

    x = np.log2(1 + np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0)))
    assert list(result.columns) == list(templates)
    assert len(templates) == 21
    for name, template in templates.items():
        genes, own = template.index.intersection(x.columns), lineage == result.column_lineages[name]
        expected = (x[genes] @ template.loc[genes]).idxmax(axis=1).where(types != "NK.cells", "unknown")
        np.testing.assert_array_equal(result.columns[name].isna(), ~own)
        np.testing.assert_array_equal(result.columns[name][own.to_numpy()], expected[own])


def test_real_cells_get_their_lineages_and_subtypes_and_scrambled_ones_do_not(atlases, immune):
    result, truth = predict(atlases, immune), immune.obs["subtype"].to_numpy()
    assert np.mean(result.lineage == pd.Index(LINEAGES).get_indexer(immune.obs["lineage"])) > 0.95
    for label, ours, least in [("Treg", "Treg", 0.7), ("plasma", "plasma cell", 0.8), ("NK", "NK cell", 0.6)]:
        assert np.mean(result.labels[truth == label] == ours) > least
    assert set(result.labels) <= set(atlases.labels)
    assert set(result.columns["T_cell_lung"][result.labels == "NK cell"]) == {"unknown"}
    scrambled = immune[:200].copy()
    scrambled.var_names = np.random.default_rng(0).permutation(scrambled.var_names)
    assert set(predict(atlases, scrambled).reason) == {Reason.UNLIKE_THE_REFERENCE}


def test_given_lineages_are_followed(atlases, immune):
    result = predict(atlases, immune, immune.obs["lineage"])
    np.testing.assert_array_equal(
        result.columns["Myeloid_cell_lung"].isna(), immune.obs["lineage"] != "myeloid"
    )
    assert set(result.labels[(immune.obs["subtype"] == "mast").to_numpy()]) == {"mast cell"}


def test_a_cell_gets_the_same_labels_alone_and_after_saving(atlases, immune, tmp_path):
    atlases.save(tmp_path / "atlases.npz")
    loaded = subtype.Reference.load(tmp_path / "atlases.npz")
    together, apart = predict(atlases, immune, n_jobs=1), predict(loaded, immune[::7].copy(), n_jobs=3)
    pd.testing.assert_frame_equal(
        pd.DataFrame(together.columns)[::7].reset_index(drop=True), pd.DataFrame(apart.columns)
    )
    np.testing.assert_array_equal(together.labels[::7], apart.labels)


@pytest.mark.parametrize("name", ["CD4 T cell", "NK cell", "T cell", "Plasmablasts"])
def test_an_excluded_name_is_given_by_no_atlas(atlases, immune, name):
    def given(result):
        own = {
            (atlas, label) for atlas, labels in result.columns.items() for label in labels.dropna().unique()
        }
        return {*result.labels, *(label for _, label in own), *(harmonised(a).get(label) for a, label in own)}

    ruled_out, result = {name} | excluded([name]), predict(atlases, immune, exclude=frozenset([name]))
    assert given(predict(atlases, immune)) & ruled_out
    assert not given(result) & ruled_out
    assert set(result.reason) == {Reason.NONE}


def test_the_cells_of_an_excluded_lineage_and_empty_cells_are_unknown(atlases, immune):
    adata = ad.concat([immune, ad.AnnData(sparse.csr_matrix((1, immune.n_vars), dtype="f4"), var=immune.var)])
    before, after = predict(atlases, adata), predict(atlases, adata, exclude=frozenset(["myeloid"]))
    np.testing.assert_array_equal(
        after.reason == Reason.EXCLUDED, before.lineage == LINEAGES.index("myeloid")
    )
    assert after.reason[-1] == Reason.TOO_FEW_GENES


def test_a_panel_is_labelled_with_a_warning_and_fewer_genes_are_refused(atlases, shared):
    adata = cells(shared, "wu2021_breast_panel302")[::5].copy()
    with pytest.warns(OncoverseWarning, match=r"measure \d% of the genes"):
        result = predict(atlases, adata)
    assert np.mean(result.lineage == pd.Index(LINEAGES).get_indexer(adata.obs["lineage"])) > 0.9
    with pytest.raises(CoverageError, match=r"Too few shared genes.*'sccancer2', which needs 100"):
        predict(atlases, adata[:, :90].copy())


def test_annotate_writes_a_column_for_each_atlas_that_a_file_can_hold(atlases, tumour, tmp_path):
    subtype.tl.annotate(tumour, references="sccancer2")
    tumour.write_h5ad(tmp_path / "labelled.h5ad")
    labels = ad.read_h5ad(tmp_path / "labelled.h5ad").obsm["tme_labels"]
    assert list(labels) == list(atlases.tables["atlases"].atlas.unique())
    np.testing.assert_array_equal(labels["Myeloid_cell_lung"].notna(), tumour.obs["tme_lineage"] == "myeloid")
