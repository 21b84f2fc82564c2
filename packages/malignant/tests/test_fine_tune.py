import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

from oncoverse import malignant
from oncoverse.core.errors import CoverageError, OncoverseWarning
from oncoverse.core.expression import Expression, _rows
from oncoverse.malignant._models.network import default_network
from oncoverse.malignant._models.scorer import Scorer
from oncoverse.malignant._recipes import finetune


def tuned(adata, label_key="label", **options):
    return malignant.tl.train(adata, label_key, sample_key="sample", **options)


def log_odds(adata, model):
    adata = adata.copy()
    malignant.tl.classify(adata, model=model)
    return special.logit(adata.obs.malignancy_score.to_numpy(float))


@pytest.fixture(scope="module")
def relabelled(whole_tumour):
    """As if the fibroblasts were a sarcoma, which the default model does not see."""
    adata = whole_tumour.copy()
    adata.obs["label"] = adata.obs.cell_type.isin(["Epithelial", "Fibroblast"])
    return adata


@pytest.fixture(scope="module")
def model(relabelled):
    return tuned(relabelled)


def test_it_learns_a_planted_tumour_in_samples_that_it_never_saw(model):
    assert model.tables["before"].balanced_accuracy.item() < 0.85
    assert model.tables["validation"].balanced_accuracy.iloc[0] > 0.9
    assert model.tables["datasets"].n_used.item() == 800


def test_the_weights_are_the_optimum_of_the_stated_loss(relabelled, model):
    """There, the penalty on each weight balances the pull of the cells, computed here by dense algebra."""
    network, expression = default_network(), Expression(relabelled)
    positions = network.locate(expression)
    counts, arrays = expression.to_csr(positions).toarray().astype(float), model.file.arrays
    total = 1e6 * arrays["share"][positions >= 0].sum()
    logged, average = (
        np.log1p(counts / counts.sum(axis=1, keepdims=True) * total),
        arrays["mean"] * (positions >= 0),
    )
    summed = logged.sum(axis=1, keepdims=True)
    features = (logged - summed / average.sum() * average) / np.sqrt(summed + 5)
    weights = arrays["projection"][:, -1] * arrays["projection_step"][-1]
    before, after = log_odds(relabelled, "default"), log_odds(relabelled, model)
    middling = (np.abs(before) < 8) & (np.abs(after) < 8)
    term = features @ weights + arrays["tuning_bias"]
    np.testing.assert_allclose((after - before)[middling], term[middling], atol=2e-3)
    label = relabelled.obs.label.to_numpy()
    pull = ((label - special.expit(after)) * 0.5 / np.where(label, label.sum(), (~label).sum())) @ features
    assert np.linalg.norm(pull / finetune.PENALTY - weights) < 0.08 * np.linalg.norm(weights)


def test_shuffled_labels_validate_at_chance(relabelled):
    adata = relabelled.copy()
    adata.obs["label"] = np.random.default_rng(0).permutation(adata.obs.label)
    model = tuned(adata)
    assert model.tables["validation"].auroc.iloc[0] == pytest.approx(0.5, abs=0.07)
    assert roc_auc_score(adata.obs.label, log_odds(adata, model)) > model.tables["validation"].auroc.iloc[0]


def test_it_saves_whole_and_leaves_the_default_alone(relabelled, model, tmp_path):
    model.save(tmp_path / "tuned.npz")
    np.testing.assert_array_equal(log_odds(relabelled, tmp_path / "tuned.npz"), log_odds(relabelled, model))
    assert "tuning_bias" not in default_network().file.arrays
    adata = relabelled.copy()
    malignant.tl.classify(adata, model=tmp_path / "tuned.npz", sample_key="sample")
    assert adata.uns["malignancy"]["params"]["model"].endswith("fine-tuned")
    assert np.mean((adata.obs.malignancy == "malignant") == adata.obs.label) > 0.95


def test_data_sets_may_differ_in_genes_and_hold_one_class_each(relabelled):
    label = relabelled.obs.label.to_numpy()
    with pytest.warns(OncoverseWarning, match="not validated"):
        model = malignant.tl.train(
            [relabelled[label].copy()[:, ::2].copy(), relabelled[~label].copy()], "label"
        )
    assert np.mean((log_odds(relabelled[:, ::2], model) > 0) == label) > 0.9
    weights = model.file.arrays["projection"][:, -1]
    assert not weights[pd.Index(model.genes).isin(relabelled.var_names[1::2])].any()


def test_cells_past_the_limit_are_drawn_at_random_and_counted(relabelled, monkeypatch):
    monkeypatch.setattr(finetune, "MAX_CELLS_PER_CLASS", 50)
    first, again, other = (tuned(relabelled, rng=seed) for seed in (0, 0, 1))
    assert first.tables["datasets"].n_used.item() == 100
    np.testing.assert_array_equal(first.file.arrays["projection"], again.file.arrays["projection"])
    assert not np.array_equal(first.file.arrays["projection"], other.file.arrays["projection"])


def test_too_few_genes_name_the_data_set(relabelled):
    with pytest.raises(CoverageError, match=r"In 'panel'.*needs 100"):
        tuned({"whole": relabelled, "panel": relabelled[:, :60].copy()})


def test_chosen_cells_score_as_they_do_among_all(tumour, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 50_000)
    # Blocks with no chosen cell, with only chosen cells, and with some.
    chosen = np.r_[np.zeros(100), np.ones(100), np.arange(100) % 3 == 0].astype(bool)
    network, whole = default_network(), Expression(tumour)
    expected = network.predict(whole, network.locate(whole), None, 1).scores[chosen]
    np.testing.assert_array_equal(network.call(whole.of_cells(chosen), 2).scores, expected)


def test_validation_scores_each_cell_once_and_explains_none(relabelled, monkeypatch):
    scored, log_odds_of = [], Scorer.log_odds
    monkeypatch.setattr(Scorer, "log_odds", lambda self, b: scored.append(b.n_rows) or log_odds_of(self, b))
    monkeypatch.delattr(Scorer, "driving_genes")
    tuned(relabelled)
    assert sum(scored) == 2 * relabelled.n_obs  # Before tuning, and when held out.
    malignant.tl.infer_cnv(relabelled.copy())
