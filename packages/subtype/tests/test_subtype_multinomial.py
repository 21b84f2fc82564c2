from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, spatial

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Expression
from oncoverse.subtype._names import Reason
from oncoverse.subtype._references.base import Query
from oncoverse.subtype._training.folds import stratified_folds
from oncoverse.subtype._training.gene_selection import regional_scores
from oncoverse.subtype._training.multinomial import fit_multinomial

GENES = [f"made-up{i}" for i in range(300)]
LABELS = ["a", "b", "c"]
# Genes 0 to 59 are planted, 20 a label. One marker is in two sets.
MARKERS = {"a": GENES[:3], "b": GENES[20:22], "c": [GENES[40], GENES[0]]}


def planted(seed, n_cells=450, lift=2.0):
    rng, codes = np.random.default_rng(seed), np.arange(n_cells) % 3
    rates = np.tile(np.r_[np.full(60, 0.3), np.geomspace(0.05, 2, 240)], (n_cells, 1))
    rates[np.arange(300) // 20 == codes[:, None]] *= lift
    return rng.poisson(rates * rng.uniform(0.5, 2, (n_cells, 1))).astype(np.float32), codes


def fit(counts, codes, **options):
    return fit_multinomial(
        sparse.csr_array(counts), GENES, codes, LABELS, name="made", **{"n_genes": 80} | options
    )


def predict(reference, counts, genes=GENES, **options):
    adata = ad.AnnData(sparse.csr_matrix(counts), var=pd.DataFrame(index=genes))
    return reference.predict(Query(Expression(adata), **options))


def logged(counts):
    return np.log1p(1e4 * counts.astype(float) / counts.sum(axis=1, keepdims=True))


def garnett(train, cells):
    """Give each set's markers' TF-IDF above background, a table a set, by the statistics of `train`."""
    idf = np.log(1 + len(train) / np.maximum((train > 0).sum(axis=0), 1))
    known, values = (
        pd.DataFrame(x / x.sum(axis=1, keepdims=True) * idf, columns=GENES) for x in (train, cells)
    )
    values = values.where(values >= 0.25 * known.quantile(0.95), 0)
    return {name: values[members] for name, members in MARKERS.items()}


def exceeds(train, cells, quantile):
    known, scores = (
        pd.DataFrame({k: v.sum(axis=1) for k, v in garnett(train, x).items()}) for x in (train, cells)
    )
    return (scores > known.quantile(quantile)).any(axis=1).to_numpy()


def marker_weights(train):
    def ambiguous(tables):
        return np.maximum(sum((table > 0).any(axis=1) for table in tables.values()) - 1, 0).sum()

    weights, tables = pd.Series(1.0, GENES), garnett(train, train)
    for name, table in tables.items():
        for gene in table:
            nominates = (table[gene] > 0).sum()
            ambiguity = (ambiguous(tables) - ambiguous(tables | {name: table.drop(columns=gene)})) / nominates
            score = nominates / (table > 0).any(axis=1).sum() / (ambiguity + 0.01)
            weights[gene] = max(weights[gene], 1 + np.log(1 + score))
    return weights.to_numpy()


@pytest.mark.parametrize("markers", [None, MARKERS])
def test_the_recipe_equals_a_dense_one(markers):
    (counts, codes), (new, _) = planted(0, lift=1.6), planted(1, lift=1.6)
    reference = fit(counts, codes, markers=markers)
    train, cells, folds = logged(counts), logged(new), stratified_folds(codes, 5, np.random.default_rng(0))
    weights, votes = marker_weights(train) if markers else np.ones(300), np.zeros((len(new), 3))
    for fold in range(5):
        x, y = train[folds != fold], codes[folds != fold]
        if markers:
            x, y = x[core := exceeds(x, x, 0.75)], y[core]
        means = pd.DataFrame(x).groupby(y).mean() + 1
        genes = (np.log2(means.mean()) - np.log2(means).mean()).nlargest(80).index
        genes = sorted({*genes, *([0, 1, 2, 20, 21, 40] if markers else [])})
        sums = pd.DataFrame(np.log2(1 + x[:, genes])).groupby(y).sum().to_numpy().T
        expected = np.log2((sums + 1) / (sums.sum(axis=0) + len(genes)))
        ours = pd.DataFrame(reference.log_probabilities[:, fold], reference.genes).dropna()
        assert len(ours) == len(genes)
        np.testing.assert_allclose(ours.loc[[GENES[gene] for gene in genes]], expected, atol=1e-5)
        votes += np.eye(3)[(np.log2(1 + cells[:, genes]) * weights[genes] @ expected).argmax(axis=1)]

    reason = np.where(votes.max(axis=1) >= 3, Reason.NONE, Reason.NO_MAJORITY)
    if markers:
        np.testing.assert_allclose(reference.marker_weights, weights[[0, 1, 2, 20, 21, 40]])
        reason[~exceeds(train, cells, 0.3)] = Reason.NO_MARKER_EXPRESSED
    result = predict(reference, new)
    assert len(set(reason)) == (3 if markers else 2)
    np.testing.assert_array_equal(result.reason, reason)
    np.testing.assert_array_equal(
        result.labels, np.where(reason < 0, np.array(LABELS)[votes.argmax(axis=1)], "unknown")
    )


def test_regional_scores_equal_dense_ones():
    x = logged(planted(0, 150, lift=6)[0])
    x[:, -1] = np.arange(150) == 0  # Its z-score is clipped.
    z, genes = np.minimum((x - x.mean(axis=0)) / x.std(axis=0, ddof=1), 10), np.arange(300)
    for _ in range(11):
        left, lengths, _ = np.linalg.svd(z[:, genes], full_matrices=False)
        distances = spatial.distance.squareform(spatial.distance.pdist((left * lengths)[:, :10]))
        near = 1.0 * (distances <= np.sort(distances)[:, [19]])
        graph = near @ near.T / (40 - near @ near.T) * (1 - np.eye(150))
        expected = np.sum(z * (np.where(graph >= 1 / 15, graph, 0) @ z), axis=0)
        before, genes = genes, np.argsort(-expected)[:60]
        if set(before) == set(genes):
            break
    np.testing.assert_allclose(regional_scores(sparse.csr_array(x), 60), expected, atol=0.01)
    assert set(genes) == set(range(60))


@pytest.mark.parametrize("gene_selection", ["entropy", "hrg"])
def test_planted_genes_and_labels_are_found(gene_selection):
    reference = fit(*planted(0, 240, lift=5), gene_selection=gene_selection, n_genes=60)
    assert set(GENES[:60]) <= set(reference.genes)
    new, codes = planted(1, lift=5)
    assert np.mean(predict(reference, new).labels.codes == codes) > 0.97


@pytest.mark.parametrize(("lift", "lowest", "highest"), [(1, 0.28, 0.38), (1.6, 0.55, 0.8), (2.5, 0.88, 1)])
def test_confidence_is_the_chance_of_being_right_even_without_signal(lift, lowest, highest):
    new, codes = planted(1, 3000, lift)
    result = predict(fit(*planted(0, 900, lift)), new)
    known = result.reason == Reason.NONE
    accuracy = np.mean((result.labels.codes == codes)[known])
    assert lowest < accuracy < highest
    assert result.confidence[known].mean() == pytest.approx(accuracy, abs=0.05)


@pytest.fixture(scope="module")
def reference():
    return fit(*planted(0), markers=MARKERS)


def test_a_cell_gets_the_same_result_alone_after_saving_and_on_any_threads(reference, tmp_path):
    new, codes = planted(1)
    fit(*planted(0), markers=MARKERS, n_jobs=3).save(tmp_path / "reference.npz")
    loaded = subtype.Reference.load(tmp_path / "reference.npz")
    together, apart = predict(reference, new, n_jobs=1), predict(loaded, new[codes == 1], n_jobs=3)
    np.testing.assert_array_equal(together.labels[codes == 1], apart.labels)
    np.testing.assert_allclose(together.confidence[codes == 1], apart.confidence, rtol=1e-6)
    assert loaded.tables["marker_weights"].groupby("set").gene.agg(set).to_dict() == {
        name: set(genes) for name, genes in MARKERS.items()
    }


def test_excluded_labels_give_way_to_the_next_best(reference):
    new, _ = planted(1)
    before, after = predict(reference, new), predict(reference, new, exclude=frozenset("a"))
    assert "a" in set(before.labels) - set(after.labels)
    assert set(after.labels[before.labels == "b"]) == {"b"}
    assert set(predict(reference, new, exclude=frozenset(LABELS)).reason) == {Reason.EXCLUDED}


def test_an_empty_cell_is_unknown(reference):
    new, _ = planted(1, 30)
    new[4] = 0
    assert predict(reference, new).reason[4] == Reason.TOO_FEW_GENES


def test_a_label_without_core_cells_keeps_its_own_and_one_without_cells_is_never_given():
    counts, codes = planted(0, lift=5)
    counts[codes == 2, :3] = 0
    assert fit(counts, codes, markers={"a": GENES[:3]}).tables["core_cells"].n_core_cells[2] == 120
    assert "c" not in set(predict(fit(counts[codes < 2], codes[codes < 2]), counts).labels)


def test_bad_input_is_named(reference):
    counts, codes = planted(0)
    with pytest.raises(CoverageError, match="Too few shared genes"):
        predict(reference, counts[:, :20], GENES[:20])
    with pytest.raises(CoverageError, match=r"lack 5 of the 6 markers .*made-up0, made-up1"):
        predict(reference, counts[:, 25:], GENES[25:])
    with pytest.raises(InputError, match="'entropy' or 'hrg'"):
        fit(counts, codes, gene_selection="variable")
    counts[:, 0] = 0
    with pytest.raises(InputError, match=r"No cell expresses any of the markers \(made-up0\)"):
        fit(counts, codes, markers={"a": GENES[:1]})


def test_real_dendritic_cells_of_other_patients_are_labelled(shared):
    adata = ad.read_h5ad(shared / "subtype/cells/zilionis2019_lung_dc.h5ad")
    codes, labels = pd.factorize(adata.obs["subtype"].astype(str))
    is_new = (adata.obs["sample"].cat.codes % 2 == 0).to_numpy()
    genes, matrix = adata.var_names.tolist(), sparse.csr_array(adata.X)
    reference = fit_multinomial(matrix[~is_new], genes, codes[~is_new], list(labels), name="dendritic")
    result = predict(reference, matrix[is_new], genes)
    assert np.mean(result.labels.codes == codes[is_new]) > 0.85
    shuffled = replace(
        reference, log_probabilities=np.random.default_rng(0).permutation(reference.log_probabilities)
    )
    assert np.mean(predict(shuffled, matrix[is_new], genes).labels.codes == codes[is_new]) < 0.5
