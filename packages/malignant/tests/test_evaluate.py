import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from oncoverse import malignant
from oncoverse.core.errors import InputError
from oncoverse.malignant._intervals import aurocs_without, jackknife_interval
from oncoverse.malignant._metrics import METRICS, seven_metrics


def cells(**columns):
    obs = pd.DataFrame(columns)
    return ad.AnnData(obs=obs.set_axis(obs.index.astype(str)))


def evaluate(adata, label_key="truth", **options):
    malignant.tl.evaluate(adata, label_key, **options)
    return adata.uns[options.get("key_added", "evaluation")]


def cohort(rng, n_samples, spread=1.0):
    """Patients differ in size and in how malignant their tumour cells look."""
    sample = np.repeat(np.arange(n_samples), rng.lognormal(5.3, 0.8, n_samples).astype(int) + 20)
    truth = rng.random(len(sample)) < 0.4
    logits = rng.normal(size=len(sample)) + np.where(
        truth, 1.5 + spread * rng.normal(size=n_samples)[sample], -1.5
    )
    return cells(truth=truth, score=special.expit(logits), sample=sample)


@pytest.fixture
def called(tumour):
    malignant.tl.classify(tumour, sample_key="sample")
    tumour.obs["truth"] = tumour.obs.cell_type == "Epithelial"
    return tumour


def test_real_calls_are_measured_in_each_group_and_depth_bin(called, tmp_path):
    result = evaluate(called, "cell_type", malignant_labels=["Epithelial"], groupby="sample", by_depth=True)
    obs, table = called.obs, result["metrics"]
    bins = pd.qcut(called.X.getnnz(axis=1), 5)
    parts = [obs, *(part for by in ("sample", bins) for _, part in obs.groupby(by, observed=True))]
    for part, (_, row) in zip(parts, table.iterrows(), strict=True):
        forced = np.where(
            part.malignancy == "uncertain", part.malignancy_score >= 0.5, part.malignancy == "malignant"
        )
        expected = seven_metrics(part.truth, part.malignancy_score, forced)
        assert row[list(METRICS)].to_dict() == pytest.approx(expected, nan_ok=True)
    assert table.n_samples[0] == obs["sample"].nunique()
    ends = result["intervals"]
    assert ends.low[ends.by == "all"].notna().all()
    assert ends.low[ends.by == "group"].isna().all()

    called.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    for name in ("metrics", "intervals", "confusion", "roc", "depth_correlation"):
        assert saved.uns["evaluation"][name].to_csv() == result[name].to_csv()
    assert (
        malignant.pl.roc(saved)
        .get_legend()
        .get_texts()[0]
        .get_text()
        .startswith(f"all cells: {table.auroc[0]:.3f} (")
    )
    plt.close("all")


def test_uncertain_cells_count_by_their_score_and_unlabelled_ones_not_at_all():
    adata = cells(
        truth=["tumour"] * 5 + ["normal", "normal", "unknown"],
        malignancy=[
            "malignant",
            "normal",
            "uncertain",
            "uncertain",
            "uncertain",
            "normal",
            "normal",
            "malignant",
        ],
        malignancy_score=[0.9, 0.1, 0.55, 0.45, np.nan, 0.2, 0.0, 0.9],
    )
    result = evaluate(adata)
    row = result["metrics"].iloc[0]
    assert (row.n_malignant, row.n_normal, row.n_unscored, result["input"]["n_unlabelled_cells"]) == (
        5,
        2,
        1,
        1,
    )
    assert (row.sensitivity, row.specificity, row.auroc) == (2 / 4, 1, 7 / 8)
    assert (row.uncertain_share, row.certain_error) == (3 / 7, 1 / 4)
    assert result["confusion"].n_cells.tolist() == [1, 1, 3, 0, 2, 0]
    assert result["intervals"].low.isna().all()
    texts = [text.get_text() for text in malignant.pl.confusion(adata).texts]
    assert texts == ["1\n20.0%", "1\n20.0%", "3\n60.0%", "0\n0.0%", "2\n100.0%", "0\n0.0%"]
    assert evaluate(adata, threshold=0.05)["metrics"].loc[0, ["sensitivity", "specificity"]].tolist() == [
        1,
        0.5,
    ]
    plt.close("all")


def test_other_tools_scores_and_calls_can_be_compared():
    adata = cells(
        truth=[1, 1, 0, 0],
        cnv=[9.0, 2.0, 3.0, 1.0],
        p=[0.9, 0.8, 0.1, 0.2],
        copykat=["aneuploid", "diploid", "diploid", None],
    )
    assert evaluate(adata, key="cnv", threshold=2, key_added="a")["metrics"].accuracy[0] == 0.75
    assert evaluate(adata, key="p", key_added="b")["metrics"].accuracy[0] == 1
    legend = malignant.pl.roc(adata, key=["a", "b"]).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["cnv: 0.750", "p: 1.000"]
    row = evaluate(adata, key="copykat")["metrics"].iloc[0]
    assert (row.accuracy, row.n_unscored, np.isnan(row.auroc)) == (2 / 3, 1, True)
    with pytest.raises(InputError, match="needs scores"):
        malignant.pl.roc(adata)
    with pytest.raises(InputError, match="not measured"):
        malignant.pl.confusion(adata, "absent")
    with pytest.raises(InputError, match=r"Run malignant\.tl\.evaluate"):
        malignant.pl.confusion(adata, key="absent")
    plt.close("all")


def test_the_stored_curve_is_scikit_learns_with_fewer_points():
    adata = cohort(np.random.default_rng(0), 20)
    curve = evaluate(adata, key="score")["roc"]
    oracle = metrics.roc_curve(adata.obs.truth, adata.obs.score, drop_intermediate=False)
    full = pd.DataFrame(dict(zip(("fpr", "tpr", "threshold"), oracle, strict=True))).set_index("threshold")
    assert len(curve) < 1010 < len(full)
    np.testing.assert_allclose(curve[["fpr", "tpr"]], full.loc[curve.threshold])
    assert metrics.auc(curve.fpr, curve.tpr) == pytest.approx(metrics.auc(*oracle[:2]), abs=1e-3)
    evaluate(adata, key="score", groupby="sample")
    assert malignant.pl.roc(adata).get_legend().get_texts()[-1].get_text() == "each of 20 groups"
    plt.close("all")


@given(seed=st.integers(0, 10_000))
def test_leaving_a_sample_out_equals_scoring_the_rest(seed):
    rng = np.random.default_rng(seed)
    truth, scores, samples = rng.random(40) < 0.3, rng.random(40).round(1), rng.integers(4, size=40)
    expected = [seven_metrics(truth[samples != s], scores[samples != s])["auroc"] for s in range(4)]
    np.testing.assert_allclose(aurocs_without(truth, scores, samples, 4), expected)


def test_with_one_cell_a_sample_the_interval_is_the_binomial_one():
    right = np.arange(1000) < 900
    without = (right.sum() - right) / 999
    expected = stats.binomtest(900, 1000).proportion_ci()
    assert jackknife_interval(0.9, without, [np.ones(1000)]) == pytest.approx(expected, abs=1e-4)


def test_intervals_cover_the_truth_where_those_from_cells_do_not():
    rng = np.random.default_rng(0)
    sensitivity, specificity = stats.norm.cdf([1.5 / np.sqrt(2), 1.5])
    true = pd.Series(
        {"auroc": stats.norm.cdf(3 / np.sqrt(3)), "sensitivity": sensitivity, "specificity": specificity}
    )
    by_sample, by_cell = [], []
    for _ in range(150):
        result = evaluate(cohort(rng, 8), key="score", sample_key="sample")
        ends, row = result["intervals"].set_index("metric").loc[true.index], result["metrics"].iloc[0]
        by_sample.append((ends.low <= true) & (true <= ends.high))
        by_cell.append(
            abs(row.sensitivity - sensitivity)
            < 1.96 * np.sqrt(sensitivity * (1 - sensitivity) / row.n_malignant)
        )
    assert np.mean(by_sample, axis=0).min() >= 0.9
    assert np.mean(by_cell) < 0.5


def test_a_planted_effect_of_depth_is_found():
    sample, place = np.divmod(np.arange(7 * 40), 40)
    truth, is_wrong = place % 2 == 0, place >= 28 + 2 * sample
    truth[sample == 6] = True  # One class alone has no balanced accuracy.
    counts = (np.arange(100) < 20 + 10 * sample[:, None]).astype(np.float32)
    adata = ad.AnnData(counts, obs=cells(truth=truth, score=1.0 * (truth ^ is_wrong), sample=sample).obs)
    row = evaluate(adata, key="score", sample_key="sample", by_depth=True)["depth_correlation"].iloc[0]
    assert (row.n_samples, row.rho, row.pvalue) == pytest.approx((6, 1, 2 / 720))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "malignancy"}, "Run malignant.tl.classify"),
        ({"key": "wide"}, "Give threshold"),
        ({"key": "kind"}, "neither scores nor calls"),
        ({"key": "empty"}, "No labelled cell has a score"),
        ({"key": "truth", "threshold": 0.5}, "needs scores"),
        ({"threshold": np.nan}, "must be a number"),
        ({"label_key": "kind"}, "Name the malignant ones"),
        ({"label_key": "kind", "malignant_labels": "Tumor"}, "malignant_labels names"),
        ({"label_key": "empty"}, "No cell has a label"),
        ({"groupby": "score"}, "the limit is"),
        ({"key_added": "score"}, "overwrite"),
    ],
)
def test_bad_input_is_refused(options, message):
    adata = cohort(np.random.default_rng(0), 10)
    adata.obs = adata.obs.assign(wide=adata.obs.score * 3, kind="T cell", empty=np.nan)
    with pytest.raises(InputError, match=message):
        evaluate(adata, **{"key": "score"} | options)
    assert not adata.uns
