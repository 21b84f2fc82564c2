import itertools
from dataclasses import replace

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xgboost
from matplotlib.colors import to_hex
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from oncoverse import malignant
from oncoverse.core.errors import CoverageError, InputError, ModelFileError, OncoverseWarning, ScaleError
from oncoverse.core.genes._nomenclature import nomenclature
from oncoverse.malignant._models.loading import load_model
from oncoverse.malignant._recipes import sccancer2, scmalignantfinder, signatures
from oncoverse.malignant._recipes.bulk import read_bulk
from oncoverse.malignant._recipes.datasets import read_datasets
from oncoverse.malignant._recipes.validation import validate

METHODS = ["scmalignantfinder", "sccancer2"]
UNCALIBRATED = pytest.mark.filterwarnings("ignore:No signature moves")
GENES = [name for name in sorted(set(nomenclature("human").ids.values()))[::40] if name.isalnum()][:399]
GENES.append("MT-CO1")
UP, DOWN, FLAT, OWN = GENES[:12], GENES[12:24], GENES[24:36], [GENES[40:45], GENES[45:50], GENES[50:55]]
SIGNATURES = {"up": UP, "down": DOWN, "flat": FLAT, "own": OWN[0], "absent": ["NOT1", "NOT2", "NOT3"]}


def planted(seed, own=(), n=160):
    """Half the cells are malignant: high in UP and in their own genes, low in DOWN."""
    rng = np.random.default_rng(seed)
    is_malignant = np.arange(n) % 2 == 0
    means = pd.DataFrame(3.0, index=range(n), columns=GENES)
    means.loc[is_malignant, [*UP, *own]] = 12
    means.loc[~is_malignant, DOWN] = 12
    obs = pd.DataFrame({"malignant": is_malignant, "sample": [f"{seed}{'ab'[i % 4 // 2]}" for i in range(n)]})
    obs.index = [f"cell{i}" for i in range(n)]
    counts = sparse.csr_matrix(rng.poisson(means), dtype=np.float32)
    return ad.AnnData(counts, obs=obs, var=pd.DataFrame(index=GENES))


def studies():
    return {name: planted(seed, OWN[seed]) for seed, name in enumerate(["lung", "colon", "liver"])}


def bulk_table(n_types=3):
    """In log2, with negative values."""
    rng = np.random.default_rng(9)
    is_tumour = np.arange(40 * n_types) % 2 == 0
    logs = pd.DataFrame(rng.normal(2, 2, 400) + rng.normal(0, 0.5, (len(is_tumour), 400)), columns=GENES)
    logs.loc[is_tumour, UP] += 3
    logs.loc[is_tumour, DOWN] -= 3
    about = {"malignant": np.where(is_tumour, "Tumor", "Normal"), "type": np.arange(len(logs)) // 40}
    return pd.concat([logs, pd.DataFrame(about)], axis=1)


def train(data, method, **options):
    extra = {"signatures": SIGNATURES} if method == "scmalignantfinder" else {}
    return malignant.tl.train(data, "malignant", method=method, **extra | options)


def scores(adata, model):
    malignant.tl.classify(adata, model=model)
    return adata.obs["malignancy_score"].to_numpy()


def per_10000(adata):
    table = pd.DataFrame(adata.X.toarray().astype(float), columns=adata.var_names)
    return table.div(table.sum(axis=1), axis=0) * 1e4


@pytest.fixture(scope="module")
def models():
    return {method: train(studies(), method, bulk=bulk_table(), cancer_type_key="type") for method in METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_planted_truth_is_learnt_and_survives_saving(models, method, tmp_path):
    model, new = models[method], planted(7)
    validation = model.tables["validation"]
    assert validation.held_out.tolist() == ["all", "lung", "colon", "liver"]
    assert (validation.balanced_accuracy > 0.9).all()
    assert set(model.tables["importance"].gene[:3]) <= {*UP, *DOWN}
    assert np.mean((scores(new, model) > 0.5) == new.obs["malignant"]) > 0.9

    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(scores(new.copy(), tmp_path / "model.npz"), scores(new, model))
    loaded = load_model(tmp_path / "model.npz").tables
    assert list(loaded) == list(model.tables)
    for name, table in model.tables.items():
        pd.testing.assert_frame_equal(loaded[name], table)


@pytest.mark.parametrize("method", METHODS)
def test_threads_and_scale_change_nothing_and_nor_is_the_input_changed(
    models, method, fingerprint, normalised
):
    data, options = studies(), {"bulk": bulk_table(), "cancer_type_key": "type"}
    before = fingerprint(data["lung"])
    np.testing.assert_equal(train(data, method, n_jobs=3, **options).file.arrays, models[method].file.arrays)
    assert fingerprint(data["lung"]) == before
    logged = train({name: normalised(adata) for name, adata in data.items()}, method, **options)
    assert logged.genes == models[method].genes


@UNCALIBRATED
@pytest.mark.parametrize("method", METHODS)
def test_shuffled_labels_give_chance(whole_tumour, method, monkeypatch):
    monkeypatch.setattr(sccancer2, "N_TREES", 3)
    monkeypatch.setattr(scmalignantfinder, "MIN_LOG2_FOLD_CHANGE", 0.1)  # Let in more genes of noise.
    adata = whole_tumour[::2].copy()
    adata.obs["malignant"] = np.random.default_rng(0).permutation(adata.n_obs) % 2
    model = train(adata, method, sample_key="sample")
    pooled = model.tables["validation"].iloc[0]
    assert pooled.n_malignant + pooled.n_normal == 400
    assert abs(pooled.balanced_accuracy - 0.5) < 0.07
    assert abs(pooled.auroc - 0.5) < 0.08
    # The same model looks good on its own cells, so a leak would show.
    assert np.mean((scores(adata, model) > 0.5) == adata.obs["malignant"]) > 0.7


def test_a_fold_hides_whole_samples_in_every_data_set(models):
    data = [planted(0), planted(0), planted(1), planted(2)]
    datasets, hidden = read_datasets(data, "malignant", sample_key="sample"), []

    def fit(rest):
        samples = np.concatenate([np.asarray(one.samples) for one in rest])
        labels = np.concatenate([one.labels for one in rest])
        hidden.append(set(samples[labels < 0]))
        assert not hidden[-1] & set(samples[labels >= 0])
        return models["sccancer2"]

    table = validate(datasets, fit, rng=np.random.default_rng(0), n_jobs=1)
    assert len(hidden) == 5
    assert (
        sorted(itertools.chain(*hidden))
        == table.held_out[1:].tolist()
        == ["0a", "0b", "1a", "1b", "2a", "2b"]
    )


@pytest.mark.parametrize("method", METHODS)
def test_unlabelled_cells_teach_nothing(method):
    labelled, other = planted(0), planted(5, OWN[1])
    other.obs["malignant"] = "unknown"
    labelled.obs["malignant"] = labelled.obs["malignant"].astype(str)
    with pytest.warns(OncoverseWarning, match="not validated"):
        alone, mixed = (
            train(data, method) for data in (labelled, ad.concat([other, labelled], index_unique="-"))
        )
    assert "could not be trained" in alone.tables["validation"].note[0]
    np.testing.assert_array_equal(scores(planted(7), alone), scores(planted(7), mixed))


def test_signatures_and_gene_groups_are_those_planted(models):
    tables = models["scmalignantfinder"].tables
    chosen = tables["signatures"].set_index("signature")
    assert chosen.direction.to_dict() == {"up": "up", "down": "down", "flat": "none", "own": "none"}
    assert chosen.loc["up", ["n_cells_up", "n_bulk_up"]].tolist() == [3, 3]
    genes = tables["genes"].set_index("gene")
    assert set(genes.index[genes.group == "common"]) == {*UP, *DOWN}
    assert set(genes.index[genes.group == "unique"]) >= set(itertools.chain(*OWN))
    assert (genes.direction[UP] == "up").all()
    assert (genes.direction[DOWN] == "down").all()


def test_data_sets_of_one_cancer_type_make_no_gene_common():
    data = [planted(0), planted(1)]
    for adata in data:
        adata.obs["type"] = np.where(adata.obs["malignant"], "lung", "none")
    model = train(data, "scmalignantfinder", cancer_type_key="type")
    assert set(model.tables["genes"].group) == {"unique"}


def votes(level, n, n_up, n_down):
    return [(level, str(i), "s", 0.0, 0.0, (i < n_up) - (i >= n - n_down)) for i in range(n)]


def test_the_rules_are_the_papers_at_its_numbers_of_data_sets():
    def direction(cells, bulk):
        return signatures.choose(votes("cells", *cells) + votes("bulk", *bulk))[0].direction[0]

    for n_for, n_against in itertools.product(range(17), range(4)):
        if n_for + n_against <= 16:
            passes = (n_for >= 12 and n_against <= 2) or (n_for >= 6 and n_against <= 1)
            assert direction((5, 5, 0), (16, n_for, n_against)) == ("up" if passes else "none")
        if n_for + n_against <= 5:
            passes = n_for >= 4 and n_against <= 1
            assert direction((5, n_against, n_for), (16, 0, 16)) == ("down" if passes else "none")
    assert direction((1, 1, 0), (0, 0, 0)) == direction((10, 8, 2), (8, 3, 0)) == "up"
    assert direction((2, 1, 0), (0, 0, 0)) == direction((0, 0, 0), (16, 16, 0)) == "none"


def test_a_data_set_too_small_to_be_significant_has_no_vote():
    for n, n_votes in ((10, 0), (20, 1)):
        labels = np.repeat([0, 1], n)
        assert (
            len(signatures.compare("bulk", "a", pd.DataFrame({"s": np.arange(2.0 * n)}), labels)) == n_votes
        )


def test_cells_are_dropped_with_their_reasons():
    data = studies()
    counts = pd.DataFrame(data["lung"].X.toarray(), columns=GENES)
    counts.iloc[1, 100:] = 0
    counts.iloc[3, -1] = 5000
    counts.loc[4, UP], counts.loc[4, DOWN] = 0, 30  # Labelled malignant, and like no such cell.
    data["lung"].X = sparse.csr_matrix(counts)
    dropped = train(data, "scmalignantfinder").tables["dropped"]
    assert dropped.to_numpy().tolist() == [
        ["lung", "cell1", "under 200 genes"],
        ["lung", "cell3", "over 50% mitochondrial"],
        ["lung", "cell4", "no signature supports the malignant label"],
    ]


def test_differential_genes_equal_seurats(tumour):
    """Seurat 4.3.0: subset(FindAllMarkers(NormalizeData(o), logfc.threshold = 0.5), pct.1 >= 0.2)."""
    datasets = read_datasets(tumour, "cell_type", malignant_labels="Epithelial")
    table = scmalignantfinder._differential_genes(datasets, 1).set_index("gene")
    assert len(table) == 812
    assert table.log2_fold_change.abs().sum() == pytest.approx(831.905907)
    np.testing.assert_allclose(table.pvalue[["WFDC2", "VIM"]], [7.989257e-45, 1.421690e-4], rtol=1e-3)


def test_refits_equal_scikit_learn_on_the_chosen_genes(models):
    data, new = studies(), planted(7)
    cells = ad.concat(data, index_unique="-")
    top = set(models["scmalignantfinder"].tables["importance"].gene[:5])
    own = set(models["scmalignantfinder"].genes) - {*UP, *DOWN}
    for options, genes in (({"n_top_genes": 5}, top), ({"gene_group": "unique"}, own)):
        model = train(data, "scmalignantfinder", **options)
        assert set(model.genes) == genes
        oracle = LogisticRegression().fit(per_10000(cells)[model.genes], cells.obs["malignant"])
        expected = oracle.predict_proba(per_10000(new)[model.genes])[:, 1]
        np.testing.assert_allclose(scores(new, model), expected, atol=0.02)


def test_trained_trees_score_as_xgboost_does(tumour, monkeypatch):
    boosters, real_train = [], xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *given: boosters.append(real_train(*given)) or boosters[-1])
    monkeypatch.setattr(sccancer2, "N_TREES", 10)
    tumour.obs["malignant"] = tumour.obs["cell_type"].isin(["Epithelial", "T_cell"])
    model = train(tumour, "sccancer2", sample_key="sample")
    logged = np.log1p(per_10000(tumour)).set_axis(
        read_datasets(tumour, "malignant")[0].expression.genes.symbols(), axis=1
    )
    logged = logged.loc[:, logged.columns.notna()]
    assert set(model.genes) == set(logged.var().nlargest(2000).index)
    features = logged[model.genes].replace(0, np.nan) + sccancer2.SLACK
    np.testing.assert_allclose(
        scores(tumour, model), boosters[0].predict(xgboost.DMatrix(features.to_numpy())), atol=1e-5
    )

    # A gene that is not measured takes its median, here that of the gene that matters most.
    gene = model.tables["importance"].gene[0]
    features[gene] = (logged[gene].quantile(0.5, interpolation="lower") or np.nan) + sccancer2.SLACK
    renamed = tumour.copy()
    renamed.var_names = renamed.var_names.where(renamed.var_names != gene, "unknown gene")
    np.testing.assert_allclose(
        scores(renamed, model), boosters[0].predict(xgboost.DMatrix(features.to_numpy())), atol=1e-5
    )


def test_bulk_genes_must_recur(monkeypatch):
    monkeypatch.setattr(sccancer2, "N_VARIABLE", 5)
    monkeypatch.setattr(sccancer2, "N_TREES", 2)
    table = bulk_table(14)
    is_tumour = table.malignant == "Tumor"
    for gene, n_types in ((FLAT[0], 9), (FLAT[1], 8)):
        table[gene] = np.where(is_tumour & (table.type < n_types), 8.0, np.arange(len(table)) // 2 % 5)
    genes = (
        train(studies(), "sccancer2", bulk=table, cancer_type_key="type").tables["genes"].set_index("gene")
    )
    assert set(genes.index[genes.group != "variable"]) == {*UP, *DOWN, FLAT[0]}
    assert (genes.group != "bulk").sum() == 5


def test_bulk_is_read_alike_in_every_form():
    table = bulk_table()
    linear = ad.AnnData(np.exp2(table[GENES].to_numpy()), var=pd.DataFrame(index=GENES))
    linear.obs["malignant"], linear.obs["type"] = (
        (table.malignant == "Tumor").to_numpy(),
        table.type.to_numpy(),
    )
    by_type = {name: rows.drop(columns="type") for name, rows in table.groupby("type")}
    expected = np.exp2(table[GENES].to_numpy()).reshape(3, 40, -1)
    for bulk in (table, linear, by_type, list(by_type.values())):
        cohorts, summary = read_bulk(bulk, "malignant", ["Epithelial"], "type")
        np.testing.assert_allclose([cohort.values for cohort in cohorts], expected, rtol=1e-5)
        assert summary.n_tumour.tolist() == [20, 20, 20]
    assert read_bulk(table[:88], "malignant", None, "type")[1].used.tolist() == [True, True, False]


@UNCALIBRATED
def test_real_tumours_with_tcga_and_the_default_signatures(shared, mirror):
    names = ["moncada2020_pdac", "tirosh2016_oligodendroglioma", "zilionis2019_nsclc"]
    data = {name: ad.read_h5ad(shared / f"malignant/{name}.h5ad") for name in names}
    bulk = ad.read_h5ad(shared / "malignant/bulk/tcga_pairs_10types.h5ad", backed="r")
    model = malignant.tl.train(
        data, "malignant", method="scMalignantFinder", bulk=bulk, cancer_type_key="cancer_type"
    )
    chosen = model.tables["signatures"].set_index("signature")
    assert len(chosen) == 14
    assert chosen.n_bulk_up.idxmax() == "Cell_Cycle"
    assert model.tables["validation"].auroc[1:].mean() > 0.65


def centred(table):
    return table.assign(**{gene: table[gene] - table[gene].mean() for gene in GENES})


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (lambda a: a, {"method": "best"}, InputError, "not known"),
        (lambda a: a, {"method": "finetune", "bulk": bulk_table()}, InputError, "does not use bulk"),
        (lambda a: a, {"method": "sccancer2", "n_top_genes": 9}, InputError, "does not use n_top_genes"),
        (lambda a: a, {"n_top_genes": 0}, InputError, "whole number"),
        (lambda a: a, {"gene_group": "all"}, InputError, "gene_group must"),
        (lambda a: a, {"gene_group": "common"}, InputError, "No gene is common"),
        (lambda a: {"mine": a}, {"sample_key": "patient"}, InputError, "In 'mine': sample_key"),
        (lambda a: a, {"cancer_type_key": "organ"}, InputError, "not a column"),
        (lambda a: [], {}, InputError, "is empty"),
        (lambda a: a[::2], {}, InputError, "None of the labelled cells is normal"),
        (lambda a: a, {"malignant_labels": "Tumour"}, InputError, "malignant_labels names"),
        (lambda a: [a[::2], a[1::2]], {}, InputError, "concatenate"),
        (lambda a: a[:, :150], {}, InputError, "paper's filters"),
        (lambda a: [a, a[:, :50]], {"method": "sccancer2"}, CoverageError, "share 50"),
        (lambda a: a, {"bulk": bulk_table().T}, InputError, "a row a sample"),
        (lambda a: a, {"bulk": bulk_table()[:8]}, InputError, "No bulk cohort"),
        (lambda a: a, {"bulk": bulk_table(), "cancer_type_key": "organ"}, InputError, "not a column"),
        (lambda a: a, {"bulk": centred(bulk_table())}, ScaleError, "centred"),
    ],
)
@UNCALIBRATED
def test_bad_input_is_refused(change, options, error, message):
    with pytest.raises(error, match=message):
        train(change(planted(0)), **{"method": "scmalignantfinder"} | options)


@pytest.mark.parametrize(
    ("method", "name", "change"),
    [
        ("scmalignantfinder", "weights", lambda values: values[1:]),
        ("sccancer2", "feature", lambda values: values + 400),
        ("sccancer2", "children", lambda values: values + 1),
        ("sccancer2", "children", lambda values: np.zeros_like(values) + np.array([0, 1])),
        ("sccancer2", "roots", lambda values: values + 10**6),
    ],
)
def test_a_damaged_model_is_refused(models, tmp_path, method, name, change):
    file = models[method].file
    replace(file, arrays=file.arrays | {name: change(file.arrays[name])}).save(tmp_path / "bad.npz")
    with pytest.raises(ModelFileError, match="not a whole"):
        scores(planted(0), tmp_path / "bad.npz")


@pytest.mark.parametrize(("method", "column"), [("scmalignantfinder", "weight"), ("sccancer2", "importance")])
def test_the_plot_draws_the_table(models, tmp_path, method, column):
    models[method].save(tmp_path / "model.npz")
    table, ax = models[method].tables["importance"].query("importance > 0").head(30), plt.subplots()[1]
    assert malignant.pl.importance(tmp_path / "model.npz", n_genes=30, ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == table.gene.tolist()
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], table[column])
    colours = [to_hex(bar.get_facecolor()) for bar in ax.patches]
    assert pd.factorize(np.array(colours))[0].tolist() == pd.factorize(table.group)[0].tolist()
    assert len(ax.get_legend().get_texts()) == table.group.nunique()
    with pytest.raises(InputError, match="no table of importance"):
        malignant.pl.importance("default")
    plt.close("all")
