"""The nomogram against R, on planted truth, and on the patients who trained its model."""

from dataclasses import replace
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from oncoverse import survival
from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.survival._cohorts import read_cohorts
from oncoverse.survival._model import Model, Prediction
from oncoverse.survival._nomogram import Nomogram
from oncoverse.survival.tl import _nomogram

tl, pl = survival.tl, survival.pl
KEYS = ["survival_1y", "survival_3y", "survival_5y"]
NEW = pd.DataFrame({"risk_score": [-1, 0.7], "age": [45, 77], "stage": ["I", "III"]})


@pytest.fixture(scope="module")
def cohorts():
    return survival.datasets.simulated_cohorts((120, 100, 150), n_genes=100)


@pytest.fixture(scope="module")
def model(cohorts):
    return tl.fit({name: cohorts[name] for name in "AB"})


@pytest.fixture(scope="module")
def clinical_model(cohorts):
    return tl.fit(cohorts["A"], covariates=["age", "stage"])


@pytest.fixture(scope="module")
def nomogram(cohorts, model):
    return tl.nomogram(cohorts, model, ["age", "stage"])


@pytest.fixture
def fit(model, monkeypatch):
    """Fit a nomogram to tables whose `risk_score` stands in for the model's."""

    def assess(_, table, **options):
        n = len(table)
        return Prediction(table.risk_score.to_numpy(), np.ones(n), np.zeros(n, bool), np.zeros(n, int), {})

    def read(tables, **options):
        return read_cohorts({name: table.assign(TP53=8.0) for name, table in tables.items()}, **options)

    monkeypatch.setattr(Model, "assess", assess)
    monkeypatch.setattr(_nomogram, "read_cohorts", read)
    return lambda tables, covariates=("age", "stage"), **options: tl.nomogram(
        tables, model, covariates, **{"time_unit": "days"} | options
    )


@pytest.fixture
def table():
    """120 patients, with 47 events tied to an earlier one."""
    i = np.arange(1, 121)
    score, age, stage = 1.4 * np.sin(i * 1.7), 40 + i * 17 % 41, (i * i + i // 5) % 3
    risk = 0.8 * score + 0.03 * (age - 60) + 0.4 * stage
    time = 90 * np.ceil(np.minimum(-np.log(i * 37 % 121 / 121) * 2000 * np.exp(-risk), 3000) / 90)
    columns = {"risk_score": score, "age": age, "stage": np.array(["I", "II", "III"])[stage], "time": time}
    return pd.DataFrame(columns | {"event": (i % 4 != 0) & (time < 3000)}, [f"P{n}" for n in i])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def estimates(found):
    return [found[[key + end for key in KEYS]].to_numpy() for end in ("", "_low", "_high")]


def test_survival_and_intervals_equal_r(fit, table):
    # f <- coxph(Surv(time, event) ~ risk_score + age + stage, d)
    # summary(survfit(f, new, conf.type = "log-log"), times = 365.25 * c(1, 3, 5))
    result = fit(table)
    np.testing.assert_allclose(
        result.coefficients, [0.749428623, 0.0233827846, 0.625413622, 0.765835948], 1e-6
    )
    expected = [
        [[0.9622748988, 0.86612876296, 0.82476283068], [0.5353103730, 0.09675956166, 0.04368368545]],
        [[0.9130857667, 0.7422102629, 0.678189983760], [0.3207872763, 0.0153140667, 0.003399864819]],
        [[0.9838677193, 0.9330591738, 0.9088426644], [0.7093090020, 0.2711005930, 0.1782717197]],
    ]
    np.testing.assert_allclose(estimates(result.predict(NEW)), expected, 1e-6)


def test_cohorts_are_strata_with_one_baseline_as_in_r(fit, table):
    # g <- update(f, ~ . + strata(cohort)); h <- update(f, init = coef(g), iter.max = 0); h$var <- g$var
    result = fit([table[:70], table[70:]])
    np.testing.assert_allclose(
        result.coefficients, [0.737122462, 0.0232103162, 0.606966297, 0.737378241], 1e-6
    )
    expected = [
        [[0.9607869229, 0.8618427583, 0.81958822926], [0.5404615940, 0.1015630267, 0.04687104033]],
        [[0.9085470391, 0.7317510494, 0.666421665150], [0.3230737510, 0.0158264810, 0.003573377883]],
        [[0.9834536875, 0.9316643963, 0.9070717218], [0.7152588920, 0.2831983217, 0.1897031503]],
    ]
    np.testing.assert_allclose(estimates(result.predict(NEW)), expected, 1e-6)


def test_points_equal_rms(fit, table):
    # nomogram(cph(...), risk_score = c(-1.5, 0, 1.5), age = c(40, 60, 80), fun = function(x) S(1095.75, x))
    result = fit(table)
    points = result.points.set_index(["variable", "value"]).points
    expected = {
        ("risk_score", "0"): 50,
        ("risk_score", "1.5"): 100,
        ("age", "40"): 0,
        ("age", "60"): 20.800544,
    }
    expected |= {
        ("age", "80"): 41.601088,
        ("stage", "I"): 0,
        ("stage", "II"): 27.817353,
        ("stage", "III"): 34.063104,
    }
    assert points[list(expected)].tolist() == pytest.approx(list(expected.values()), abs=1e-5)
    totals = result.survival_points.query("year == 3").set_index("survival").total_points
    # rms interpolates this axis.
    assert totals[[0.9, 0.7, 0.5, 0.3, 0.1]].tolist() == pytest.approx(
        [8.057, 62.295, 91.847, 116.406, 145.246], abs=0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_reading_the_axes_gives_the_prediction(fit, table, seed):
    random = np.random.default_rng(seed)
    table["age"] *= random.choice([-1e-3, 1e4])
    result = fit(table)
    found, ages = result.predict(table), result.points.query("variable == 'age'")
    np.testing.assert_allclose(
        found.points_age, np.interp(table.age, ages.value.astype(float), ages.points), atol=1e-6
    )
    np.testing.assert_allclose(found.total_points, found.filter(regex="^points_").sum(axis=1))
    axis = result.survival_points.query("year == 5")
    line = np.polyfit(axis.total_points, np.log(-np.log(axis.survival)), 1)
    np.testing.assert_allclose(found.survival_5y, np.exp(-np.exp(np.polyval(line, found.total_points))))
    assert not found.extrapolated.any()


def planted(seed, n=200):
    random = np.random.default_rng(seed)
    score, age = random.normal(size=n), random.normal(60, 10, n)
    death, leaving = (
        2000 * random.exponential(np.exp(-0.7 * score - 0.03 * (age - 60))),
        random.uniform(0, 4000, n),
    )
    columns = {"risk_score": score, "age": age, "time": np.minimum(death, leaving), "event": death < leaving}
    return pd.DataFrame(columns)


def test_intervals_cover_the_planted_survival(fit, monkeypatch):
    monkeypatch.setattr(_nomogram, "_validate", lambda *_: None)  # Slow, and no part of the intervals.
    truth = np.exp(-np.array([1, 3, 5]) * 365.25 / 2000 * np.exp(0.7 + 0.3))
    covered = []
    for seed in range(60):
        _, low, high = estimates(fit(planted(seed), "age").predict({"risk_score": 1, "age": 70}))
        covered.append((low < truth) & (truth < high))
    assert 0.89 < np.mean(covered) < 0.995


def test_noise_covariates_do_not_raise_the_c_index(fit):
    found, noise = [], [f"noise{n}" for n in range(12)]
    for seed in range(12):
        table = planted(seed, 80)
        table[["risk_score", *noise]] = np.random.default_rng(seed + 100).normal(size=(80, 13))
        found.append(fit(table, noise).c_index)
    assert np.mean(found) == pytest.approx(0.5, abs=0.04)  # On the fitted patients it is near 0.67.


def test_covariates_with_an_effect_add_to_the_score(nomogram):
    c_index = nomogram.validation.set_index("predictor").c_index
    assert nomogram.c_index > c_index["score alone"] > c_index["covariates alone"] > 0.53


def test_training_patients_enter_with_their_held_out_scores(cohorts, model, request):
    mixed = {"renamed": cohorts["B"][::-1][:70].copy(), "C": cohorts["C"]}
    result = tl.nomogram(mixed, model, ["age", "stage"])
    assert result.cohorts.n_in_training.tolist() == [70, 0]
    scores = model.held_out["B"], model.assess(cohorts["C"]).score
    tables = [data.obs.assign(risk_score=score) for data, score in zip(mixed.values(), scores, strict=True)]
    np.testing.assert_allclose(result.coefficients, request.getfixturevalue("fit")(tables).coefficients)


def test_a_repeated_training_patient_is_dropped_as_in_the_fit(cohorts):
    table = cohorts["A"].to_df().join(cohorts["A"].obs)
    table = pd.concat([table, table[:1].rename({"A1": "again"})]).drop(columns="true_risk")
    result = tl.nomogram(table, tl.fit(table), "stage")
    assert result.dropped["sample"].tolist() == ["again"]
    assert result.cohorts.n_in_training.tolist() == [120]


def test_an_overfitted_score_does_not_make_a_confident_nomogram():
    adata = survival.datasets.simulated_cohorts(100, n_genes=300, effect=0, rng=3)["A"]
    adata.X = np.random.default_rng(0).normal(np.linspace(4, 12, 300), 1, adata.shape).astype(np.float32)
    model = tl.fit(adata)
    assert np.corrcoef(model.assess(adata).score, adata.obs.time)[0, 1] < -0.3
    assert tl.nomogram(adata, model).c_index < 0.62


def test_a_loaded_model_refuses_its_training_patients_and_takes_others(cohorts, model, tmp_path):
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    scaled = cohorts["A"].copy()
    scaled.X = (scaled.X - scaled.X.mean(axis=0)) / scaled.X.std(axis=0)
    for data in (cohorts["A"][:60].copy(), scaled):
        with pytest.raises(InputError, match=r"'old'.*overfitted.*straight after tl.fit"):
            tl.nomogram({"old": data}, loaded, "age")
    tl.nomogram(cohorts["C"], loaded, "age").check(model)


def test_row_numbers_are_not_trusted_as_names(cohorts):
    tables = [
        data.to_df().join(data.obs[["time", "event"]]).reset_index(drop=True) for data in cohorts.values()
    ]
    model = tl.fit(tables[::2])
    assert tl.nomogram(tables[0], model).coefficients.iloc[0] > 0.5
    assert tl.nomogram(tables[2], model).coefficients.iloc[0] > 0.5
    with pytest.raises(InputError, match="cannot be found under names"):
        tl.nomogram(tables[2][::-1].reset_index(drop=True), model)


@pytest.mark.parametrize("which", ["model", "clinical_model"])
def test_the_nomogram_of_a_model_gives_the_model(cohorts, which, request):
    model, data = request.getfixturevalue(which), cohorts["C"].copy()
    data.obs.loc["C2", "age"] = np.nan
    tl.predict(data, model)
    found = Nomogram.of(model).predict(data)
    np.testing.assert_allclose(found.log_hazard, data.obs.risk_score, atol=1e-12)
    np.testing.assert_allclose(found[KEYS], model.survival(data.obs.risk_score, 365.25 * np.array([1, 3, 5])))
    assert found.survival_1y_low.isna().all()
    assert found.extrapolated.mean() < 0.1


def test_a_models_own_covariates_count_once(cohorts, clinical_model):
    result = tl.nomogram(cohorts["C"], clinical_model, ["sex", "age"])
    assert [variable.name for variable in result.variables] == ["expression_score", "age", "stage", "sex"]
    older = cohorts["C"].copy()
    older.obs["age"] += 10
    before, after = (result.predict(data, model=clinical_model) for data in (cohorts["C"], older))
    np.testing.assert_allclose(after.points_expression_score, before.points_expression_score, atol=1e-9)
    np.testing.assert_allclose(after.log_hazard - before.log_hazard, 10 * result.coefficients["age"])


def test_years_without_an_estimate_are_left_out_with_the_reason(fit, table):
    result = fit(table, years=[0.1, 2, 30])
    assert result.years == [2]
    assert "no patient had had the event" in result.left_out[0.1]
    assert "No 30-year survival: too few patients were followed past day 3,060" in repr(result)
    table.iloc[:4, table.columns.get_loc("time")] = 20_000
    assert fit(table, years=30).years == []


def test_missing_and_extreme_values_are_marked(fit, table):
    table.loc["P1", "age"] = table.loc["P2", "risk_score"] = np.nan
    result = fit(table)
    assert result.dropped["sample"].tolist() == ["P1", "P2"]
    found = result.predict(
        pd.DataFrame({"risk_score": [0, 0, np.nan], "age": [np.nan, 630, 60], "stage": "I"})
    )
    assert found.n_imputed.tolist() == [1, 0, 0]
    assert found.extrapolated.tolist() == [False, True, False]
    assert found.survival_3y.notna().tolist() == [True, True, False]
    assert found.survival_3y_low.notna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"event": False}, {}, "'mine'.*events"),
        ({"stage": lambda t: np.where(t.event, "I", "II")}, {}, "'mine'.*separated"),
        ({}, {"covariates": "grade"}, "'mine'.*grade"),
        ({}, {"covariates": "time"}, "cannot be covariates"),
        ({}, {"years": (1, -3)}, "positive numbers"),
        ({"time": lambda t: t.time / 30}, {"time_unit": None}, "'mine'.*time_unit"),
    ],
)
def test_bad_input_is_named(fit, table, change, options, message):
    with pytest.raises(InputError, match=message):
        fit({"mine": table.assign(**change)}, **options)


def test_bad_patients_and_other_models_are_refused(nomogram, cohorts, clinical_model):
    with pytest.raises(InputError, match="no column 'risk_score', 'stage'"):
        nomogram.predict({"age": 60})
    with pytest.raises(InputError, match="IV"):
        nomogram.predict(NEW.assign(stage="IV"))
    with pytest.raises(InputError, match="another model"):
        nomogram.predict(cohorts["C"], model=clinical_model)


def test_a_saved_nomogram_predicts_the_same(nomogram, model, clinical_model, tmp_path):
    for result in (
        nomogram,
        Nomogram.of(clinical_model, years=(2, 50)),
        Nomogram.of(replace(model, baseline=None)),
    ):
        result.save(tmp_path / "nomogram")
        loaded = Nomogram.load(tmp_path / "nomogram")
        pd.testing.assert_frame_equal(loaded.predict(NEW), result.predict(NEW), check_exact=True)
        assert repr(loaded) == repr(result)
    model.save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="survival-nomogram"):
        Nomogram.load(tmp_path / "model")


def test_long_level_names_stay_whole_and_apart(fit, table):
    kinds = ["Adenocarcinoma of mixed subtype with $papillary$ features", "Bronchioloalveolar, non-mucinous"]
    table["histology"] = np.resize([*kinds, "Acinar", "_Solid", "Not otherwise specified"], len(table))
    result = fit(table, ["age", "histology"])
    ax = pl.nomogram(result, patient=table.iloc[0])
    ax.figure.canvas.draw()
    texts = [" ".join(text.get_text().split()) for text in ax.texts]
    assert {*table.histology, f"{result.predict(table).survival_3y.iloc[0]:.0%}"} <= set(texts)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_patient_is_marked_at_their_values(fit, table):
    ax = pl.nomogram(fit(table), patient={"risk_score": 0.5, "age": 60, "stage": "III"}, ax=plt.subplots()[1])
    marks = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]
    axes = [line.get_xdata() for line in ax.lines if line.get_marker() == 2]
    assert marks[:3] == pytest.approx([axes[1][4], axes[2][4], axes[3][-1]])


def test_curves_pass_through_the_predictions(nomogram, model, clinical_model):
    for result, patients, expected in [
        (nomogram, NEW, nomogram.predict(NEW).survival_3y),
        (model, [-1, 0.7], model.survival([-1, 0.7], 1095.75)[:, 0]),
    ]:
        curves = [line for line in pl.survival_curves(result, patients).lines if line.get_marker() != "o"]
        drawn = [line.get_ydata()[np.searchsorted(line.get_xdata(), 3) - 1] for line in curves]
        np.testing.assert_allclose(drawn, 100 * expected)
    assert (
        len(pl.survival_curves(clinical_model, pd.Series([0.0, 1.0], ["$a", "_b"])).get_legend().texts) == 2
    )
    assert "unit of time" in pl.survival_curves(replace(model, baseline=None), 0.0).texts[0].get_text()
    with pytest.raises(InputError, match="limit is 20"):
        pl.survival_curves(model, np.zeros(21))
