import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from oncoverse import malignant
from oncoverse.core.errors import InputError
from oncoverse.malignant import _trend
from oncoverse.malignant._trend import rank_trend

ORDER = ["normal", "polyp", "$tumour$"]


def study(stages, levels, patients=None, n_cells=30, seed=0):
    """A sample for each stage given, whose cells score about its level, a logit."""
    sample = np.repeat(np.arange(len(stages)), n_cells)
    score = special.expit(
        np.asarray(levels)[sample] + np.random.default_rng(seed).normal(0, 0.3, len(sample))
    )
    obs = pd.DataFrame({"sample": sample, "stage": np.array(ORDER)[stages][sample], "score": score})
    obs["patient"] = sample if patients is None else np.asarray(patients)[sample]
    return ad.AnnData(obs=obs.set_axis(obs.index.astype(str)))


def progression(adata, **options):
    options = {"order": ORDER, "sample_key": "sample", "key": "score"} | options
    malignant.tl.progression(adata, "stage", **options)
    return adata.uns["progression"]


@pytest.mark.parametrize("seed", range(4))
def test_exact_p_values_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    x, y = np.array([0, 0, 0, 1, 2, 2]), rng.permutation([0, 0, 1, 2, 3, 3.5])
    centred = [stats.rankdata(values) - 3.5 for values in (x, y)]
    oracle = stats.permutation_test(
        centred[:1], lambda a: abs(a @ centred[1]), permutation_type="pairings", alternative="greater"
    )
    assert rank_trend(x, y, rng) == pytest.approx((stats.spearmanr(x, y).statistic, oracle.pvalue, True))

    later, y = np.arange(13) >= 5, rng.normal(size=13)
    assert rank_trend(later, y, rng).pvalue == pytest.approx(stats.mannwhitneyu(y[:5], y[5:]).pvalue)

    ranks = stats.rankdata(y[:12]).reshape(2, 6)
    oracle = stats.permutation_test([ranks[1] - ranks[0]], np.sum, permutation_type="samples")
    assert rank_trend(np.arange(12) >= 6, y[:12], rng, np.arange(12) % 6).pvalue == pytest.approx(
        oracle.pvalue
    )


def test_drawn_permutations_agree_with_all_of_them(monkeypatch):
    rng = np.random.default_rng(0)
    x, subjects = np.arange(12) % 3, np.array([0, 0, 0, 1, 1, *range(2, 9)])
    y = x + rng.normal(0, 2, 12)
    exact = rank_trend(x, y, rng, subjects)
    monkeypatch.setattr(_trend, "MAX_EXACT", 1)
    drawn = rank_trend(x, y, rng, subjects)
    assert (exact.exact, drawn.exact) == (True, False)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=0.01)
    assert rank_trend(np.arange(30), np.arange(30), rng).pvalue == 1 / 20_001


def test_a_planted_trend_is_found_drawn_and_saved(tmp_path):
    adata = study(np.arange(12) // 4, np.linspace(-3, 3, 12))
    result = progression(adata)
    by_sample = adata.obs.groupby("sample").score
    np.testing.assert_allclose(result["samples"].mean_score, by_sample.mean())
    np.testing.assert_allclose(result["samples"].malignant_share, by_sample.agg(lambda s: np.mean(s >= 0.5)))
    assert result["trend"].pvalue[1] == pytest.approx(2 / 34_650)
    np.testing.assert_allclose(result["pairs"][["pvalue", "qvalue"]][3:], 2 / 70)
    assert (result["pairs"].difference > 0).all()

    adata.write_h5ad(tmp_path / "a.h5ad")
    ax = malignant.pl.progression(ad.read_h5ad(tmp_path / "a.h5ad"), "mean_score")
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], by_sample.mean())
    assert "p = 5.8e-05" in ax.get_title()
    assert not ax.get_xticklabels()[2].get_parse_math()
    plt.close("all")
    assert (progression(adata, order=ORDER[::-1])["trend"].rho < -0.9).all()


def test_shuffled_stages_give_five_percent_by_sample_and_most_by_cell():
    rng = np.random.default_rng(0)
    scores = study([0] * 9, rng.normal(size=9), n_cells=200).obs.score.to_numpy()
    by_sample, by_cell = [], []
    for _ in range(500):
        stages = rng.permutation(np.arange(9) // 3)
        by_sample.append(rank_trend(stages, scores.reshape(9, -1).mean(axis=1), rng).pvalue)
        by_cell.append(stats.spearmanr(np.repeat(stages, 200), scores).pvalue)
    assert 0.02 < np.mean(np.array(by_sample) < 0.05) < 0.07
    assert np.mean(np.array(by_cell) < 0.05) > 0.7


def test_repeated_samples_of_a_patient_add_no_evidence():
    adata = study(np.arange(18) // 6, np.arange(18) // 3 - 2.5, patients=np.arange(18) // 3)
    result = progression(adata, patient_key="patient")
    assert result["stages"].n_patients.tolist() == [2] * 6
    assert result["trend"].pvalue[1] == pytest.approx(2 / 90)


def test_a_patient_in_several_stages_is_compared_with_themselves():
    stages, patients = np.arange(15) % 3, np.arange(15) // 3
    adata = study(stages, 0.3 * stages + 1.5 * patients - 3, patients, n_cells=100)
    assert progression(adata)["trend"].pvalue[1] > 0.3
    assert progression(adata, patient_key="patient")["trend"].pvalue[1] == pytest.approx(2 / 6**5)
    assert len(malignant.pl.progression(adata).lines) == 5
    plt.close("all")


def test_cells_left_out_are_counted_and_calls_alone_are_enough():
    adata = study([0, 0, 1, 1, 2], [-3, -3, 3, 3, 3])[25:].copy()
    adata.obs["sample"] = adata.obs["sample"].where(np.arange(adata.n_obs) != 10)
    adata.obs["call"] = adata.obs.score > 0.5
    result = progression(adata, order=ORDER[:2], key="call")
    assert list(result["input"].values()) == [30, 1, 5]
    assert result["samples"].tested.tolist() == [False, True, True, True]
    np.testing.assert_allclose(result["trend"].pvalue, [1 / 3, np.nan])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_key": "patient"}, "more than one stage"),
        ({"patient_key": "half"}, "more than one patient"),
        ({"sample_key": None}, "by sample"),
        ({"order": ["normal", "adenoma"]}, "no stage"),
        ({"order": ["normal", "normal"]}, "different stages"),
        ({"order": "normal"}, "different stages"),
        ({"order": set(ORDER)}, "earliest first"),
        ({"min_cells": 31}, "Lower min_cells"),
    ],
)
def test_bad_designs_are_refused(options, message):
    adata = study([0, 1, 2], [0, 0, 0], patients=[0, 0, 1])
    adata.obs["half"] = np.arange(adata.n_obs) % 2
    with pytest.raises(InputError, match=message):
        progression(adata, **options)
    assert not adata.uns


@pytest.mark.parametrize(("n_unpaired", "n_tested", "n_left_out", "sign"), [(20, 23, 3, 1), (2, 3, 2, -1)])
def test_a_partly_paired_design_tests_its_larger_part(n_unpaired, n_tested, n_left_out, sign):
    rows = [
        (f"p{i}", stage, score + i / 100)
        for i in range(3)
        for stage, score in (("normal", 0.1), ("tumour", 0.05))
    ]
    rows += [(f"q{i}", "tumour", 0.9 - i / 100) for i in range(n_unpaired)]
    obs = pd.DataFrame(rows, columns=["patient", "stage", "score"]).rename(index=str)
    adata = ad.AnnData(obs=obs.assign(sample=obs.patient + obs.stage))
    keys = {"sample_key": "sample", "patient_key": "patient", "key": "score"}
    malignant.tl.progression(adata, "stage", order=["normal", "tumour"], min_cells=1, **keys)
    row = adata.uns["progression"]["pairs"].set_index("measure").loc["mean_score"]
    assert (row.n_patients, row.n_left_out) == (n_tested, n_left_out)
    assert np.sign(row.rho) == np.sign(row.difference) == sign
