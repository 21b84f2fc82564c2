from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

from oncoverse import malignant
from oncoverse.core.errors import ModelFileError
from oncoverse.core.expression import Block
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.rowwise import product
from oncoverse.malignant._models.architecture import forward
from oncoverse.malignant._models.network import Network, default_network

SHIPPED = files("oncoverse.malignant") / "data/default.npz"


@pytest.fixture(scope="module")
def model():
    return ModelFile.load(SHIPPED, kind=Network.kind)


def plain_log_odds(model, logged, is_measured):
    """The network by dense float64 algebra, with none of the kernels."""
    arrays = model.arrays
    projection = arrays["projection"] * arrays["projection_step"].astype(np.float64)
    measured = np.tile((arrays["mean"] * is_measured) @ projection, (len(logged), 1))
    parts = forward(
        logged @ projection,
        measured,
        arrays["mean"] @ projection,
        lambda k, x: x @ arrays[k] + arrays[f"{k}_bias"],
        np,
    )
    return (parts.teacher + parts.correction) / model.metadata["temperature"]


@pytest.fixture
def aligned(model, tumour):
    """Cells cut to genes that already have the model's names, so that pandas can align them."""
    adata = tumour[:, tumour.var_names.isin(model.arrays["genes"])].copy()
    table = (
        pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
        .reindex(columns=model.arrays["genes"])
        .astype(np.float64)
    )
    is_measured = table.notna().all().to_numpy()
    counts = table.fillna(0).to_numpy()
    total = 1e6 * model.arrays["share"][is_measured].sum()
    return adata, np.log1p(counts / counts.sum(axis=1, keepdims=True) * total), is_measured


def test_scores_equal_plain_algebra(model, aligned):
    adata, logged, is_measured = aligned
    malignant.tl.classify(adata)
    expected = special.expit(plain_log_odds(model, logged, is_measured) + adata.obs.malignancy_cnv_evidence)
    np.testing.assert_allclose(adata.obs.malignancy_score, expected, atol=2e-5)


def test_contributions_add_up_to_the_gap_between_the_calls(model, aligned):
    adata, logged, is_measured = aligned
    malignant.tl.classify(adata)
    ends = np.array([logged[adata.obs.malignancy == call].mean(axis=0) for call in ("normal", "malignant")])
    contributions = default_network().scorer(is_measured).contributions(*ends)
    assert contributions.sum() == pytest.approx(
        np.diff(plain_log_odds(model, ends, is_measured))[0], rel=0.03
    )
    reported = adata.uns["malignancy"]["genes"]
    at = [model.arrays["genes"].tolist().index(gene) for gene in reported.gene]
    np.testing.assert_allclose(reported.contribution, contributions[at], atol=1e-3)
    assert reported.contribution.abs().min() >= np.sort(np.abs(contributions))[-200] - 1e-3


def test_a_planted_gene_gets_all_the_credit(model):
    scorer = default_network().scorer(np.ones(len(model.arrays["genes"]), dtype=bool))
    changed = scorer.average_cell.astype(np.float64)
    changed[17] += 5
    assert np.flatnonzero(scorer.contributions(scorer.average_cell, changed)).tolist() == [17]


def test_the_shipped_model_is_small_and_never_saw_the_demo(model):
    assert len(SHIPPED.read_bytes()) < 5e6
    assert model.metadata["name"] == "oncoverse-malignant-2"
    assert len(model.metadata["studies"]) > 10
    assert "qian2020" not in model.metadata["studies"]


def test_a_model_file_can_be_given_by_path(model, tumour, tmp_path):
    hotter = {**model.metadata, "temperature": 2 * model.metadata["temperature"]}
    ModelFile(Network.kind, model.arrays, hotter).save(tmp_path / "hot.npz")
    malignant.tl.classify(tumour)
    malignant.tl.classify(tumour, model=tmp_path / "hot.npz", key_added="hot")
    hot, usual = (
        special.logit(tumour.obs[f"{key}_score"]) - tumour.obs[f"{key}_cnv_evidence"]
        for key in ("hot", "malignancy")
    )
    np.testing.assert_allclose(hot, usual / 2, atol=1e-2)


@pytest.mark.parametrize("name", ["genes", "projection", "mean", "teacher_1", "correction_0_bias"])
@pytest.mark.parametrize("kept", [1, 20])
def test_a_model_whose_arrays_do_not_fit_is_refused(model, tumour, tmp_path, name, kept):
    ModelFile(Network.kind, {**model.arrays, name: model.arrays[name][:kept]}, model.metadata).save(
        tmp_path / "a.npz"
    )
    with pytest.raises(ModelFileError, match="not a whole"):
        malignant.tl.classify(tumour, model=tmp_path / "a.npz")


@pytest.mark.parametrize("width", [1, 3, 15, 16, 17, 31, 32, 33, 80, 81])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_products_of_any_width_equal_scipys(width, dtype):
    rng = np.random.default_rng(width)
    rows = sparse.csr_array(rng.normal(size=(9, 50)) * (rng.random((9, 50)) < np.linspace(0, 1, 9)[:, None]))
    weights = rng.integers(-128, 128, (50, width)).astype(dtype)
    block = Block(
        0, rows.data.astype(np.float32), rows.indices.astype(np.int32), rows.indptr.astype(np.int64)
    )
    np.testing.assert_allclose(product(block, weights), rows @ weights, atol=2e-3)
