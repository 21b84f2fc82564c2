"""`tl.fit`, `tl.predict` and the model, as users call them."""

import zipfile
from dataclasses import fields, replace
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from scipy import sparse, stats
from statsmodels.duration.hazard_regression import PHReg

from oncoverse import survival
from oncoverse.core.errors import CoverageError, InputError, ModelFileError, ScaleError
from oncoverse.core.modelfile import ModelFile
from oncoverse.survival import _methods
from oncoverse.survival._concordance import harrell
from oncoverse.survival._outcome import Outcome

fit, predict = survival.tl.fit, survival.tl.predict


@pytest.fixture
def cohorts():
    return survival.datasets.simulated_cohorts()


@pytest.fixture(scope="module")
def model():
    return fit(survival.datasets.simulated_cohorts((150, 120)))


@pytest.fixture
def new(cohorts):
    return cohorts["C"].to_df()


def c_of(score, cohort):
    return harrell(np.asarray(score), Outcome.of(cohort.obs.time, cohort.obs.event))


def test_a_planted_hazard_is_found_on_another_platform_and_on_its_scale(model):
    cohort = survival.datasets.simulated_cohorts((150, 120, 1500))["C"]
    assert predict(cohort, model) is None
    obs = cohort.obs
    assert c_of(obs.risk_score, cohort) > c_of(obs.true_risk, cohort) - 0.06
    assert model.c_index_interval[0] < c_of(obs.risk_score, cohort) < model.c_index_interval[1]
    assert 0.7 < stats.linregress(obs.risk_score, obs.true_risk).slope < 1.4
    assert ((obs.risk_group == "high") == (obs.risk_score > 0)).all()
    assert set(cohort.var.module[model.genes[:10]]) <= {0, 1}
    predict(cohort, model, reference="cohort")  # Absolute risks need the platform's bias taken off.
    days = 1000
    alive = np.exp(-days / 2400 * np.exp(obs.true_risk)).mean()
    assert model.survival(cohort.obs.risk_score, days).mean() == pytest.approx(alive, abs=0.1)
    assert np.isnan(model.survival([0], [1e5])).all()


def test_without_a_signal_the_estimate_averages_a_half(monkeypatch):
    monkeypatch.setattr("oncoverse.survival._default.MAX_REPEATS", 1)  # Each split would show a leak alike.
    estimates = []
    for seed in range(12):
        cohort = survival.datasets.simulated_cohorts(150, n_genes=200, effect=0, rng=seed)["A"]
        estimates.append(fit(cohort).c_index)
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.03)


def test_no_patient_is_scored_by_a_fit_that_saw_them(cohorts, monkeypatch):
    """A method that memorises its patients' times would score 1 on them."""

    def plan(*arguments):
        real = _methods.plan(*arguments)

        def train(training, seed):
            scorer = real.train(training, seed)
            seen = pd.concat(pd.Series(-c.outcome.time, c.profiles.samples) for c in training)

            class Memorising(type(scorer)):
                def score(self, profiles, reference=None):
                    remembered = seen.reindex(profiles.samples).fillna(0).to_numpy()
                    return replace(super().score(profiles), score=remembered)

            return Memorising(**{field.name: getattr(scorer, field.name) for field in fields(scorer)})

        return replace(real, train=train)

    monkeypatch.setattr("oncoverse.survival.tl._fit.plan", plan)
    memorising = fit(cohorts)
    assert (memorising.validation.c_index == 0.5).all()
    assert c_of(memorising.assess(cohorts["A"]).score, cohorts["A"]) > 0.99


def test_every_container_and_thread_count_gives_the_same_model(model, cohorts, new):
    two = {name: cohorts[name] for name in "AB"}
    tables = {name: one.to_df().join(one.obs) for name, one in two.items()}
    stored = ad.AnnData(sparse.csr_matrix(two["A"].X), obs=two["A"].obs, var=two["A"].var)
    tables = {name: table.drop(columns="true_risk") for name, table in tables.items()}
    for other in (fit(MuData({"A": stored, "B": two["B"]}), n_jobs=1), fit(tables, n_jobs=3)):
        assert other.c_index == model.c_index
        pd.testing.assert_frame_equal(predict(new, other), predict(new, model))


def test_a_score_depends_on_neither_company_nor_unit_nor_gene_order(model, new):
    scores = predict(new, model).risk_score
    assert predict(new.iloc[[7]], model).risk_score.item() == scores.iloc[7]
    np.testing.assert_allclose(predict(2**new, model).risk_score, scores, atol=5e-3)
    np.testing.assert_array_equal(predict(new.iloc[::-1, ::-1], model).risk_score[::-1], scores)


def test_missing_genes_lower_the_support_and_keep_the_scale(model, new):
    whole = predict(new, model)
    kept = new.sample(frac=0.5, axis=1, random_state=0)
    half = predict(kept, model)
    mass = model.weights.set_index("gene").weight ** 2
    np.testing.assert_allclose(whole.risk_support, 1)
    np.testing.assert_allclose(half.risk_support, mass[kept.columns].sum() / mass.sum())
    line = stats.linregress(half.risk_score, whole.risk_score)
    assert line.rvalue > 0.9
    assert line.slope == pytest.approx(1, abs=0.15)
    new.iloc[0] = np.nan
    found = predict(new, model)
    assert found.risk_score.isna().tolist() == found.risk_group.isna().tolist() == [True] + [False] * 99


def test_relative_data_are_scored_against_their_cohort_or_refused(model, new):
    scores, ratios = predict(new, model).risk_score, new - new.mean()
    z = ratios / new.std()
    assert predict(z, model).risk_score.corr(scores) > 0.95
    assert predict(z[:1], model).risk_score.item() == predict(z, model).risk_score.iloc[0]
    found = predict(ratios, model, scale="ratio")
    assert found.attrs["input"]["reference"] == "cohort"
    assert found.risk_score.corr(scores) > 0.95
    with pytest.raises(ScaleError, match=r"ratios.*at least 10 patients"):
        predict(ratios[:1], model, scale="ratio")
    with pytest.raises(ScaleError, match="one by one"):
        predict(ratios, model, scale="ratio", reference="training")


def test_the_reported_shift_matches_what_platforms_do(model, new):
    rng, centred = np.random.default_rng(0), model.assess(new).score.mean()
    biased = [model.assess(new + rng.normal(0, 1.5, new.shape[1])) for _ in range(30)]
    actual = np.sqrt(np.mean([(found.score.mean() - centred) ** 2 for found in biased]))
    assert np.mean([found.summary["shift_sd"] for found in biased]) == pytest.approx(actual, rel=0.4)


def test_training_patients_are_known_under_other_names(model, cohorts, new):
    mixed = pd.concat([2 ** cohorts["B"].to_df()[:20], 2**new], ignore_index=True)
    assert predict(mixed, model).risk_in_training.tolist() == [True] * 20 + [False] * 100
    scaled = (cohorts["B"].to_df().apply(stats.zscore)).join(cohorts["B"].obs[["time", "event"]])
    assert predict(scaled, model).risk_in_training.all()
    assert not predict(scaled.assign(time=scaled.time + 1), model).risk_in_training.any()
    assert model.held_out["A"].index.equals(cohorts["A"].obs_names)


def test_covariates_add_their_planted_effects_and_explanations_sum_to_the_score(tmp_path):
    cohorts = survival.datasets.simulated_cohorts((700, 50), n_genes=100)
    model, new = fit(cohorts["A"], covariates=["age", "stage"]), cohorts["B"]
    obs = cohorts["A"].obs
    stages = pd.get_dummies(obs.stage, drop_first=True, dtype=float)
    planted = obs.true_risk - 0.02 * obs.age - stages @ [0.4, 0.8]
    oracle = PHReg(obs.time, np.column_stack([planted, obs.age, stages]), obs.event).fit()
    np.testing.assert_array_less(np.abs(model.coefficients - oracle.params)[1:], 1.5 * oracle.bse[1:])
    assert model.c_index > fit(cohorts["A"]).c_index
    new.obs.loc["B2", "age"] = np.nan
    predict(new, model)
    for patient in ("B1", "B2"):
        explained = model.explain(new, patient)
        assert explained.contribution.sum() == pytest.approx(new.obs.risk_score[patient])
        assert explained.feature.is_unique
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        survival.Model.load(tmp_path / "model.npz").assess(new).score, new.obs.risk_score
    )
    with pytest.raises(InputError, match="age"):
        predict(new.to_df(), model)


def test_a_saved_model_is_whole_and_names_no_patient(model, new, tmp_path):
    model.save(path := tmp_path / "model.npz")
    loaded = survival.Model.load(path)
    pd.testing.assert_frame_equal(predict(new, loaded), predict(new, model))
    for name in ("weights", "validation", "cohorts"):
        assert getattr(loaded, name).to_csv(index=False) == getattr(model, name).to_csv(index=False)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.survival([0, 1], [365]), model.survival([0, 1], [365]))
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert b"SIM107" in content
    assert b"A107" not in content
    file = ModelFile.load(path, kind="survival-linear")
    replace(file, arrays={**file.arrays, "scorer.weight": np.ones(3)}).save(path)
    with pytest.raises(ModelFileError, match="not a whole survival model"):
        survival.Model.load(path)


@pytest.mark.parametrize("method", ["auto", "3s"])
def test_released_models_open_and_score_as_they_did(method):
    folder = Path(__file__).parent / "released"
    patients = pd.read_csv(folder / "patients-0.1.0.csv", index_col=0)
    found = predict(
        patients.drop(columns=["auto", "3s", "nomogram"]), survival.Model.load(folder / f"{method}-0.1.0.npz")
    )
    np.testing.assert_allclose(found.risk_score, patients[method], atol=1e-5)
    if method == "3s":
        nomogram = survival.Nomogram.load(folder / "nomogram-0.1.0.npz")
        lower = nomogram.predict(patients.join(found)).survival_3y_low
        np.testing.assert_allclose(lower, patients.nomogram, atol=1e-5)


def test_predictions_are_stored_safely(model, cohorts, tmp_path):
    cohorts["C"].obs["risk_score"] = 7.0
    mdata = MuData(cohorts)
    for _ in range(2):
        predict(mdata, model)
    obs = mdata["C"].obs
    assert (obs.risk_score_previous == 7).all()
    assert "risk_score_previous_" not in obs
    assert mdata["A"].obs.risk_in_training.all()
    mdata["C"].write_h5ad(tmp_path / "c.h5ad")
    saved = ad.read_h5ad(tmp_path / "c.h5ad")
    assert saved.uns["risk"] == mdata["C"].uns["risk"]
    pd.testing.assert_series_equal(saved.obs.risk_group, obs.risk_group)


def test_an_option_for_a_mistyped_cohort_is_refused_and_a_spare_one_is_not(model, cohorts):
    for tool, option in [
        (predict, "scale"),
        (survival.tl.evaluate, "scale"),
        (survival.tl.evaluate, "time_unit"),
    ]:
        with pytest.raises(InputError, match="names 'c', but the cohorts are 'A', 'B', 'C'"):
            tool(cohorts, model, **{option: {"c": "any"}})
    predict({"C": cohorts["C"]}, model, scale={"A": "zscore", "C": "ratio"})
    assert cohorts["C"].uns["risk"]["input"]["scale"] == "ratio"


def test_nothing_is_written_if_one_cohort_cannot_be_scored(model, cohorts):
    cohorts["C"].var_names = "OTHER" + cohorts["C"].var_names
    with pytest.raises(CoverageError, match=r"'C'.*0 of its 300 genes"):
        predict(cohorts, model)
    assert "risk_score" not in cohorts["A"].obs


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda b: b.obs.__setitem__("event", False), {}, "'B'.*None of the 120 patients has an event"),
        (lambda b: b.obs.__setitem__("time", 900.0) or b.obs.__setitem__("event", True), {}, "'B'.*outlives"),
        (lambda b: setattr(b, "var_names", "OTHER" + b.var_names), {}, "'B'.*no shared genes"),
        (lambda b: b.obs.pop("age"), {"covariates": "age"}, "'B'.*no covariate 'age'"),
        (len, {"covariates": "time"}, "outcome itself"),
        (len, {"genes": ["TP53"]}, "'A'.*None of the 1 genes"),
        (len, {"method": "lasso"}, "'auto' or '3s'"),
        (len, {"options": {"priors": False}}, "one option"),
    ],
)
def test_bad_input_is_named(spoil, options, message, cohorts):
    spoil(cohorts["B"])
    with pytest.raises(InputError, match=message):
        fit(cohorts, **options)


def test_weights_and_explanations_are_drawn(model, new):
    ax = survival.pl.weights(model, n=5)
    assert [label.get_text() for label in ax.get_yticklabels()] == model.genes[:5]
    ax = survival.pl.explanation(model.explain(new[:1]), n=5)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(predict(new, model).risk_score.iloc[0])
    plt.close("all")


@pytest.mark.parametrize(
    ("training", "test", "least"),
    [
        (["glioma_phillips", "glioma_freije"], "glioma_nutt", 0.65),
        (["luad_tcga", "luad_gse50081"], "luad_beer", 0.65),
    ],
)
def test_real_cohorts_transfer_to_another_platform(training, test, least, shared):
    *cohorts, new = (ad.read_h5ad(shared / f"survival/{name}.h5ad") for name in [*training, test])
    model = fit(dict(zip(training, cohorts, strict=True)))
    found = model.assess(new)
    assert c_of(found.score, new) > least
    assert not found.in_training.any()
    assert model.assess(cohorts[0]).in_training.all()
    assert model.assess(new[:1].copy()).score[0] == found.score[0]
