import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from oncoverse import spatial
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.statistics import SampleTest, moderate

GENES = [f"G{number}" for number in range(300)]
PAIRS = pd.DataFrame({"ligand": GENES[:100], "receptor": GENES[100:200]})


def simulated(low_depth=1.0, *, is_planted=True):
    """Eight samples. High cancer cells make G0 and G101; only T cells have G0's receptor, G100."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {"sample": np.repeat(list("abcdefgh"), 90), "type": np.resize(["cancer", "cancer", "T"], 720)}
    )
    obs["risk_group"] = np.resize(["high", "low", None], 720)
    means = (rng.gamma(4, 0.25, 300) * rng.lognormal(0, 0.3, (8, 300))).repeat(90, axis=0)
    if is_planted:
        means[::3, [0, 101]] *= 4
        means[obs.type != "T", 100] = 0
    means[1::3] *= low_depth
    counts = sparse.csr_matrix(rng.poisson(means), dtype=np.float32)
    return ad.AnnData(counts, obs.set_axis(obs.index.astype(str)), pd.DataFrame(index=GENES))


def run(adata, **options):
    spatial.tl.signalling(adata, "type", **{"pairs": PAIRS, "n_permutations": 200, "n_jobs": 1} | options)
    return adata.uns["signalling"]


def test_samples_are_found_in_the_obs_of_a_mudata():
    from mudata import MuData

    samples = (adata := simulated()).obs.pop("sample")
    mdata = MuData({"rna": adata})
    mdata.obs["sample"] = samples
    spatial.tl.signalling(mdata, "type", pairs=PAIRS, n_permutations=20)
    assert set(adata.uns["signalling"]["interactions"].unit) == {"sample"}


def test_strengths_and_shuffles_are_scipys(normalised):
    """squidpy takes too long to compile: the benchmark compares with it."""
    adata = simulated()[:180].copy()
    ours = run(adata, sample_key=False, n_permutations=2000, pairs=PAIRS[1:9])["interactions"]
    levels, is_t = normalised(adata, base=None).to_df(), adata.obs.type.to_numpy() == "T"
    for row in ours.query("source == 'T' and target == 'cancer'").itertuples():
        ligand, receptor = levels[row.ligand].to_numpy(), levels[row.receptor].to_numpy()
        expected = stats.permutation_test(
            (np.flatnonzero(is_t), np.flatnonzero(~is_t)),
            lambda a, b, axis, x=ligand, y=receptor: (
                (x[a.astype(int)].mean(axis) + y[b.astype(int)].mean(axis)) / 2
            ),
            n_resamples=2000,
            alternative="greater",
            rng=0,
        )
        assert row.strength == pytest.approx(expected.statistic, rel=1e-5)
        assert row.pvalue_permutation == pytest.approx(expected.pvalue, abs=0.05)
    assert ours.groupby(["source", "target"]).size().min() >= 5


@pytest.mark.parametrize("sample_key", ["sample", False])
def test_planted_differences_reach_the_right_partners(sample_key):
    found = run(simulated(), split="cancer", sample_key=sample_key)
    hits = found["differences"].query("qvalue < 0.001")
    assert set(hits[["gene", "direction", "partner"]].itertuples(index=False)) == {
        ("G0", "sent", "T"),
        ("G101", "received", "T"),
        ("G101", "received", "cancer"),
    }
    np.testing.assert_allclose(hits.log2_fold_change, 2, atol=0.35)
    assert set(hits.unit) == {"sample" if sample_key else "cell"}
    sent = found["interactions"].query("ligand == 'G0' and pvalue < 0.01")
    assert ("cancer (high)", "T") in set(sent[["source", "target"]].itertuples(index=False))


@pytest.mark.parametrize("sample_key", ["sample", False])
def test_depth_is_no_signal(sample_key):
    found = run(simulated(0.2, is_planted=False), split="cancer", sample_key=sample_key)
    assert abs(found["differences"].log2_fold_change.mean()) < 0.06  # The depths differ by 2.3.
    for name in ("differences", "interactions"):
        assert np.mean(found[name].pvalue < 0.05) < 0.08
        assert found[name].qvalue.min() > 0.05


def test_a_complex_is_its_weakest_subunit():
    pairs = pd.DataFrame({"ligand": ["G1"] * 3, "receptor": ["G100_G102", "G100", "G102"]})
    table = run(simulated(), pairs=pairs)["interactions"].query("source == 'T'")
    levels = table.pivot(index="target", columns="receptor", values="receptor_level").fillna(0)
    np.testing.assert_allclose(levels.G100_G102, levels[["G100", "G102"]].min(axis=1))
    assert levels.G100_G102["cancer"] == 0


def test_moderation_finds_the_prior_and_holds_its_level():
    rng = np.random.default_rng(0)
    noise = rng.lognormal(size=20_000)
    gaps = rng.normal(size=(4, 20_000)) * np.sqrt(noise * 4 / rng.chisquare(4, 20_000))
    test = moderate(
        SampleTest(gaps.mean(axis=0), stats.sem(gaps), np.full(20_000, 3.0), "paired", 4, 4), noise=noise
    )
    assert test.df[0] == pytest.approx(7, abs=0.4)
    assert stats.kstest(test.pvalue, "uniform").pvalue > 0.01


def test_real_tumours_show_known_pairs(shared):
    adata = ad.read_h5ad(shared / "malignant/qian2020_ovarian.h5ad")
    spatial.tl.signalling(adata, "cell_type", sample_key="sample")
    hits = adata.uns["signalling"]["interactions"].query("qvalue < 0.05")
    assert ("Fibroblast", "Macrophage", "C3", "C3AR1") in set(hits.iloc[:, :4].itertuples(index=False))


def test_results_are_saved_drawn_and_the_same_on_threads(tmp_path):
    adata = simulated()
    first = run(adata, split="cancer", sample_key=False, n_permutations=2000)["interactions"]
    again = run(adata, split="cancer", sample_key=False, n_permutations=2000, n_jobs=2)["interactions"]
    pd.testing.assert_frame_equal(first, again)
    run(adata, split="cancer")
    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    labels = spatial.pl.signalling(saved, alpha=0.001).get_yticklabels()
    assert [label.get_text() for label in labels] == ["G0 → G100", "G1 → G101"]
    n_hits = (saved.uns["signalling"]["interactions"].qvalue < 0.05).sum()
    assert spatial.pl.signalling(saved, kind="counts").images[0].get_array().sum() == n_hits
    assert len(spatial.pl.signalling(saved, kind="interactions", alpha=None, n_top=5).get_yticks()) == 5
    plt.close("all")


def test_halves_of_one_sample_each_cannot_be_tested():
    adata = simulated()[:180].copy()
    adata.obs["risk_group"] = np.repeat(["high", "low"], 90)
    with pytest.warns(OncoverseWarning, match="differences could be tested"):
        run(adata, split="cancer")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "malignant"}, "not one of the groups"),
        ({"split": "T"}, "must name two values"),
        ({"split": "cancer", "split_key": "risk"}, "not a column"),
        ({"min_level": 1e5}, "No pair"),
        ({"min_level": -1}, "0 or more"),
    ],
)
def test_bad_input_writes_nothing(options, message):
    adata = simulated()
    with pytest.raises(InputError, match=message):
        run(adata, **options)
    assert not adata.uns
