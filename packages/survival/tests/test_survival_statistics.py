"""The statistics of evaluation against R's survival 3.5, riskRegression and metafor 3.8.

`patients()` is, in R:

    i <- 1:80
    d <- data.frame(x = round(sin(i * 1.7), 1), age = 40 + (i * 13) %% 37, centre = i %% 2,
                    stage = c("I", "II", "III")[1 + (i * i) %% 11 %% 3], event = i %% 4 != 1 & i %% 7 != 0)
    d$time <- ceiling((3 + (i * 29) %% 31) * exp(-0.6 * d$x) / 2)
"""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import logsumexp

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.survival import _cox, datasets, tl
from oncoverse.survival._accuracy import Censoring, auc, brier, concordance
from oncoverse.survival._curves import log_rank
from oncoverse.survival._hazards import Drift
from oncoverse.survival._likelihood import likelihood
from oncoverse.survival._outcome import Outcome
from oncoverse.survival._pooling import pooled
from oncoverse.survival._regression import checked_cox

COVARIATES = ["x", "age", "stage"]
# f <- coxph(Surv(time, event) ~ x + age + stage, d, ties = ties), or with + strata(centre). The rows are
# coef(f), sqrt(diag(vcov(f))), cox.zph(f)$table[, 1], drop1(f) with 2 * diff(f$loglik), and f$wald.test.
COXPH = {
    ("efron", None): """1.530227711563 -0.001746068261 -0.073806470251 0.297597597237
        0.29947326236 0.01356871228 0.32291211428 0.40606353342
        1.8807015233 0.1149425213 0.3225992739 2.0586631333
        30.95556177217 0.01656663517 0.72023540384 32.09621777568 26.70680739""",
    ("breslow", None): """1.451793078748 -0.001700718799 -0.050236674964 0.273860622986
        0.29490651853 0.01356389569 0.32234138887 0.40541385945
        1.66943204503 0.08113250906 0.32383603948 1.82734399175
        28.53226902125 0.01572787236 0.56930607084 29.65485939011 24.84304033""",
    ("efron", "centre"): """1.442862774731 0.003150637238 -0.161705314638 0.065885104440
        0.29400167318 0.01455474896 0.32933484639 0.40953090893
        1.1297078199 1.4317948972 0.2568575813 2.5350456502
        28.37653788466 0.04688551305 0.35870432241 29.38859768049 24.99954127""",
}


def patients():
    i = np.arange(1, 81)
    x = np.sin(i * 1.7).round(1)
    return pd.DataFrame(
        {
            "x": x,
            "age": 40 + i * 13 % 37,
            "centre": i % 2,
            "stage": np.array(["I", "II", "III"])[i * i % 11 % 3],
            "event": (i % 4 != 1) & (i % 7 != 0),
            "time": np.ceil((3 + i * 29 % 31) * np.exp(-0.6 * x) / 2),
        }
    )


def multivariate(result, cohort="cohort 1"):
    tables = result.coefficients, result.tests
    return (one[(one.analysis == "multivariate") & (one.cohort == cohort)] for one in tables)


def cox_figures(result, cohort="cohort 1"):
    terms, tests = multivariate(result, cohort)
    return [*terms.log_hazard_ratio, *terms.se, *tests.ph, *tests.lr, tests.wald.iloc[-1]]


def simulated(rng, n, effect=0.7):
    x = rng.normal(size=n)
    death, leaving = rng.exponential(np.exp(-effect * x)), rng.uniform(0.1, 3, n)
    return x, Outcome.of(np.minimum(death, leaving), death <= leaving)


@pytest.mark.parametrize(("ties", "strata"), COXPH)
def test_cox_equals_r(ties, strata):
    found = cox_figures(tl.cox(patients(), COVARIATES, ties=ties, strata=strata))
    assert_allclose(found, np.array(COXPH[ties, strata].split(), float), atol=1e-6)


def test_the_pooled_cox_model_is_stratified_by_cohort():
    found = cox_figures(tl.cox(dict(list(patients().groupby("centre"))), COVARIATES), "(pooled)")
    assert_allclose(found, np.array(COXPH["efron", "centre"].split(), float), atol=1e-6)


def test_univariate_intervals_and_schoenfeld_residuals_equal_r():
    result = tl.cox(patients(), COVARIATES)
    stage = result.coefficients.query("analysis == 'univariate' and covariate == 'stage'")
    # summary(coxph(Surv(time, event) ~ stage, d))$conf.int
    expected = [[1.386990482, 0.7493433085, 2.567237976], [1.039340778, 0.4777179470, 2.261228114]]
    assert_allclose(stage[["hazard_ratio", "ci_low", "ci_high"]], expected, atol=1e-6)
    # apply(cox.zph(f, terms = FALSE)$y, 2, sd)
    spread = result.residuals.groupby("term", sort=False).residual.std()
    assert_allclose(spread, [2.41184289653, 0.09896124834, 2.38886973890, 2.97753305725], atol=1e-6)


def test_metabric_equals_r(shared):
    path = shared / "survival/clinical_raw/cbioportal_metabric_data_clinical_patient.txt"
    table, keys = pd.read_csv(path, sep="\t", skiprows=4), {"time_key": "OS_MONTHS", "event_key": "OS_STATUS"}
    # coxph(Surv(OS_MONTHS, dead) ~ AGE_AT_DIAGNOSIS + NPI + CHEMOTHERAPY + strata(ER_IHC)), at times above 0
    result = tl.cox(table, ["AGE_AT_DIAGNOSIS", "NPI", "CHEMOTHERAPY"], strata="ER_IHC", **keys)
    expected = [0.04586474969, 0.25838607205, 0.50520974473, 0.003001327732, 0.030317050658, 0.106342069217]
    expected += [38.547541171, 38.629838310, 8.905302453, 77.613855001]
    assert_allclose(cox_figures(result)[:10], expected, atol=1e-6)
    model = result.models.iloc[-1]
    assert (model.n_patients, model.n_patients + model.n_missing + len(result.dropped)) == (1937, len(table))
    assert_allclose(tl.kaplan_meier(table, "CHEMOTHERAPY", **keys).groups["median"], [164.0333333, 125.6])


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_cox_does_not_depend_on_units(unit, origin):
    table = patients().assign(age=lambda d: d.age * unit + origin)
    found, expected = (np.array(cox_figures(tl.cox(one, COVARIATES))) for one in (table, patients()))
    found[[1, 5]] *= unit
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("size", [1, 3000])
def test_the_likelihood_is_exact_at_any_size(size):
    table = patients()
    outcome, log_hazard = Outcome.of(table.time, table.event), size * table.x.to_numpy()
    total, expected = 0, np.zeros(len(table))
    for row in np.flatnonzero(table.event):
        at_risk = np.where(table.time >= table.time[row], log_hazard, -np.inf)
        total += log_hazard[row] - logsumexp(at_risk)
        expected += np.exp(at_risk - logsumexp(at_risk))
    found = likelihood(log_hazard, outcome, is_efron=False)
    assert_allclose([found.log_likelihood, *found.expected], [total, *expected], rtol=1e-9, atol=1e-9)


def test_an_extreme_value_is_not_taken_for_separation():
    table = patients()
    table.loc[0, "x"] = -7000  # Censored, so with no hazard the patient might as well be absent.
    assert_allclose(
        cox_figures(tl.cox(table, COVARIATES))[:8], cox_figures(tl.cox(table[1:], COVARIATES))[:8]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"event": False}, "no events"),
        ({"age": 3.0}, "'age' is constant"),
        ({"stage": "II"}, "'stage' has one class only, 'II'"),
        ({"age": lambda d: d.centre}, "'age' is constant among the patients at risk"),
        ({"age": lambda d: 2 - 5 * d.x}, r"'age' is collinear with \['x'\]"),
        ({"age": lambda d: -d.time}, "'age' is separated"),
        ({"stage": lambda d: d.stage.where(d.event | (d.x < 0), "IV")}, "'stage: IV' is separated"),
        ({"stage": lambda d: d.stage.where(d.event | (d.x < 0), "0")}, "'stage: III'] are separated"),
        ({"age": lambda d: 9 * d.x - d.time}, r"\['x', 'age'\] are separated"),
        ({"age": np.nan}, "No patient has a value"),
    ],
)
def test_a_model_without_an_estimate_stops_one_cohort_and_is_marked_among_several(change, message):
    bad = patients().assign(**change)
    with pytest.raises(InputError, match=f"In 'bad': .*{message}"):
        tl.cox({"bad": bad}, COVARIATES, strata="centre")
    with pytest.warns(OncoverseWarning, match=f"In 'bad': .*{message}"):
        result = tl.cox({"good": patients(), "bad": bad}, COVARIATES, strata="centre")
    terms, _ = multivariate(result, "bad")
    assert terms.hazard_ratio.isna().all()
    assert terms.reason.str.contains(message).all()
    assert_allclose(
        cox_figures(result, "good")[-9:], np.array(COXPH["efron", "centre"].split()[-9:], float), 1e-6
    )
    assert "In 'bad'" in repr(result)


def test_separation_is_found_exactly_where_a_linear_program_finds_it():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(150):
        x = np.column_stack([rng.normal(size=(14, 2)), rng.permutation(14) < 5])
        outcome = Outcome.of(np.ceil(9 * rng.exponential(np.exp(-x[:, 0]))), rng.permutation(14) < 6)
        gaps = np.vstack([x[i] - x[outcome.time >= outcome.time[i]] for i in np.flatnonzero(outcome.event)])
        # Along a separating direction no event falls below anyone at risk, and some rise above.
        is_separated = linprog(-gaps.sum(axis=0), -gaps, np.zeros(len(gaps)), bounds=(-1, 1)).fun < -1e-7
        verdicts.add(is_separated)
        with pytest.raises(InputError, match="separated") if is_separated else nullcontext():
            checked_cox(x, list("abc"), outcome)
    assert verdicts == {False, True}


def test_missing_values_are_counted_and_each_cohort_has_a_reference_that_it_holds():
    gappy = patients().assign(stage=lambda d: d.stage.where(d.index >= 6, "[Not Available]"))
    gappy.loc[4:7, "age"] = np.nan
    result = tl.cox({"gappy": gappy, "late": patients().query("stage != 'I'")}, COVARIATES)
    assert result.models.query("cohort == 'gappy'").n_missing.tolist() == [0, 4, 6, 8]
    assert_allclose(cox_figures(result, "gappy"), cox_figures(tl.cox(patients()[8:], COVARIATES)))
    assert next(multivariate(result, "late")).reference.tolist() == ["", "", "II"]


def test_an_effect_that_fades_fails_the_check_and_shows_in_the_trend():
    rng = np.random.default_rng(0)
    x, early = rng.integers(2, size=1500), rng.exponential(size=1500)
    time = np.where(early / 4**x < 0.3, early / 4**x, 0.3 + rng.exponential(size=1500))
    result = tl.cox(pd.DataFrame({"x": x, "time": time, "event": True}), "x")
    assert result.tests.ph_pvalue.item() < 1e-6
    assert result.trends.log_hazard_ratio.iloc[5] > 1 > 0.3 > result.trends.log_hazard_ratio.iloc[-5]


@pytest.mark.parametrize(
    ("interval", "low", "high", "medians"),
    [
        ("log-log", 0.36111157262, 0.70941095988, [[13, 9, 22], [10, 8, 13], [17, 6, np.nan]]),
        ("log", 0.40136104218, 0.76352709082, [[13, 10, 24], [10, 8, 18], [17, 10, np.nan]]),
    ],
)
def test_kaplan_meier_equals_r(interval, low, high, medians):
    # summary(survfit(Surv(time, event) ~ stage, d, conf.type = interval), times = 10)
    result = tl.kaplan_meier(patients(), "stage", times=[10, 1000], interval=interval)
    rows = result.at_risk.query("time == 10")
    assert rows.n_at_risk.tolist() == [18, 10, 9]
    assert_allclose(rows.survival, [0.55357928872, 0.4589803922, 0.6349206349])
    assert_allclose(rows[["ci_low", "ci_high"]].iloc[0], [low, high])
    assert_allclose(result.curves.query("group == 'I' and time <= 10").se.iloc[-1], 0.09081793696)
    assert_allclose(result.groups[["median", "ci_low", "ci_high"]], medians)
    assert not (result.at_risk.query("time == 1000")[["n_at_risk", "survival"]] > 0).any(axis=None)


def test_the_log_rank_test_equals_r():
    # survdiff(Surv(time, event) ~ stage, d), and with + strata(centre)
    result = tl.kaplan_meier(patients(), "stage")
    assert_allclose(result.tests[["chi_squared", "df", "pvalue"]].iloc[0], [1.2264792653, 2, 0.5415934601])
    assert_allclose(result.groups.expected, [26.7020182569, 15.5164482892, 9.7815334539])
    assert_allclose(tl.kaplan_meier(patients(), "stage", strata="centre").tests.chi_squared, 0.6765430636)


def test_a_curve_that_rests_at_a_half_has_the_middle_as_its_median():
    table = pd.DataFrame({"time": [1, 2, 6, 9], "event": True})
    assert tl.kaplan_meier(table, None).groups["median"].item() == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stage": "II"}, "one class only, 'II'"),
        ({"event": False}, "no events"),
        ({"stage": lambda d: d.centre.map({0: "I", 1: "II"})}, "never at risk together"),
    ],
)
def test_groups_that_cannot_be_compared(change, message):
    bad = patients().assign(**change)
    with pytest.raises(InputError, match=f"In 'bad': .*{message}"):
        tl.kaplan_meier({"bad": bad}, "stage", strata="centre")
    with pytest.warns(OncoverseWarning, match=f"In 'bad': .*{message}"):
        result = tl.kaplan_meier({"good": patients(), "bad": bad}, "stage", strata="centre")
    assert result.tests.pvalue.isna().tolist() == [False, True]


def test_concordance_and_auc_equal_r():
    result = tl.evaluate(patients(), ["x", "age"], times=[6, 12])
    # concordance(Surv(time, event) ~ x, d, reverse = TRUE), and with timewt = "n/G2", ymax = 12
    expected = [[0.731, 0.03921241883], [0.75695536818, 0.04126355844]]
    assert_allclose(result.concordance[["c_index", "se"]][:2], expected)
    # The contrast of concordance(first, second)
    assert_allclose(result.comparisons[["difference", "se"]].iloc[0], [0.237, 0.07029095443])
    # Score(list(1 - exp(-outer(exp(d$x), c(6, 12) / 12))), Surv(time, event) ~ 1, d, times = c(6, 12))
    assert_allclose(result.auc.auc[:2], [0.7499078508, 0.9108585919])
    assert_allclose(result.auc.se[:2], [0.06792269387, 0.03779810799], rtol=0.02)
    curve = result.roc.query("score == 'x' and time == 6")
    assert_allclose(np.trapezoid(curve.true_positive_rate, curve.false_positive_rate), 0.7499078508)
    censoring = Censoring(Outcome.of(patients().time, patients().event))
    errors = [brier(np.exp(-np.exp(patients().x.to_numpy()) * at / 12), censoring, at) for at in (6, 12)]
    assert_allclose([error.value for error in errors], [0.1936746496, 0.1372188990])
    assert_allclose([error.se for error in errors], [0.021449142866, 0.016424146193], rtol=0.02)


def test_influence_is_the_change_when_a_patient_counts_for_more():
    table, n_copies = patients(), 200
    many = table.loc[table.index.repeat(n_copies)]

    def estimates(rows):
        censoring, x = Censoring(Outcome.of(rows.time, rows.event)), rows.x.to_numpy()
        return auc(np.unique(x, return_inverse=True)[1], censoring, 10), brier(0.5 - x / 3, censoring, 10)

    for row in range(8):
        changed = estimates(pd.concat([many, table[row : row + 1]]))
        for before, after in zip(estimates(table), changed, strict=True):
            assert (after.value - before.value) * n_copies == pytest.approx(before.influence[row], abs=1e-5)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans(), st.integers(0, 3)), min_size=1, max_size=25))
def test_weights_keep_the_cohort_whole_and_the_auc_counts_pairs(rows):
    time, event, score = np.array([*rows, (1, True, 1), (7, False, 2)]).T
    censoring = Censoring(Outcome.of(time, event))
    cases, controls = censoring.weights(3)
    assert (cases + controls).sum() == pytest.approx(len(time))
    wins = cases @ (np.sign(score[:, None] - score) + 1) @ controls / 2
    assert auc(score, censoring, 3).value == pytest.approx(wins / cases.sum() / controls.sum())


def test_rounding_in_a_large_cohort_does_not_derail_newton(monkeypatch):
    steps, derivatives = [], _cox.derivatives
    monkeypatch.setattr(
        _cox, "derivatives", lambda *given, **more: steps.append(1) or derivatives(*given, **more)
    )
    obs = datasets.simulated_cohorts(20_000, n_genes=1, rng=5)["A"].obs
    checked_cox((obs[["sex"]] == "male").to_numpy(float), ["sex"], Outcome.of(obs.time, obs.event))
    assert len(steps) < 6


def test_intervals_cover_and_tests_hold_their_level():
    rng, held = np.random.default_rng(0), []

    def measures(x, censoring):
        area = auc(np.argsort(np.argsort(x)), censoring, 0.7)
        error = brier(np.exp(-0.7 * np.exp(0.7 * x)), censoring, 0.7)
        return concordance(x, censoring), concordance(x, censoring, 1.5), area, error

    x, outcome = simulated(rng, 200_000)
    truths = [one.value for one in measures(x, Censoring(outcome))]
    for _ in range(600):
        x, outcome = simulated(rng, 120)
        censoring = Censoring(outcome)
        limits = [one.limits() for one in measures(x, censoring)]
        first, second = (measures(rng.permutation(x), censoring) for _ in range(2))
        drift = Drift.of(x[:, None], checked_cox(x[:, None], ["x"], outcome), outcome, is_efron=True)
        held.append(
            [low < truth < high for (low, high), truth in zip(limits, truths, strict=True)]
            + [(a - b).pvalue > 0.05 for a, b in zip(first, second, strict=True)]
            + [
                drift.chi_squared(slice(None)) < 3.841,
                log_rank(rng.integers(3, size=120), 3, outcome)[0] < 5.991,
            ]
        )
    assert_allclose(np.mean(held, axis=0), 0.95, atol=0.03)


def test_pooling_equals_metafor():
    log_ratio, se = np.array([0.1, 0.9, 0.45, 0.7, -0.05]), np.array([0.2, 0.25, 0.1, 0.4, 0.15])
    limits = {"ci_low": np.exp(log_ratio - 1.959964 * se), "ci_high": np.exp(log_ratio + 1.959964 * se)}
    for errors in ({"se": se}, limits):
        result = tl.pool(pd.DataFrame({"hazard_ratio": np.exp(log_ratio), **errors}))
        # predict(rma(y, sei = se, test = "adhoc"), pi.type = "riley"), and rma(y, sei = se, method = "FE")
        expected = [
            [0.368811542341, -0.115494214048, 0.853117298731, -0.808167501709, 1.545790586391],
            [0.3341399797, 0.1925790756, 0.4757008838, np.nan, np.nan],
        ]
        assert_allclose(np.log(result.estimates.loc[:, "estimate":"pi_high"]), expected, atol=1e-6)
        spread = result.estimates.loc[0, "pvalue":"q_pvalue"].astype(float)
        assert_allclose(
            spread, [0.101990781205, 0.106350561945, 0.76788129, 15.231017243878, 0.00424529], 1e-5
        )
        assert_allclose(result.cohorts.weight[:2], [0.2079058384, 0.1802015696], atol=1e-6)
    # plogis of rma(qlogis(C), sei = se / C / (1 - C), test = "adhoc")
    result = tl.pool(pd.DataFrame({"c_index": [0.62, 0.71, 0.66], "se": [0.04, 0.03, 0.05]}))
    expected = [0.6676001678, 0.5302177328, 0.7813726259]
    assert_allclose(result.estimates.loc[0, "estimate":"ci_high"].astype(float), expected, atol=1e-6)


def test_three_unlike_cohorts_are_covered_by_random_effects_and_not_by_fixed():
    rng, variances = np.random.default_rng(0), np.array([0.1, 0.15, 0.25]) ** 2
    found = [pooled(rng.normal(0, np.sqrt(variances + 0.3**2)), variances) for _ in range(400)]
    random, fixed = (
        np.mean([one[method]["pvalue"] > 0.05 for one in found]) for method in ("random", "fixed")
    )
    assert random > 0.93 > 0.7 > fixed


def test_cancer_types_are_pooled_apart_and_no_cohort_counts_twice():
    table = pd.DataFrame(
        {"cohort": list("abab"), "type": list("LLGG"), "auc": [0.6, 0.6, 0.8, 0.8], "se": 0.02}
    )
    assert_allclose(tl.pool(table, by="type").estimates.estimate, [0.6, 0.6, 0.8, 0.8])
    assert tl.pool(table[1:3], cohort_key="type").cohorts.cohort.tolist() == ["L", "G"]
    for bad, message in [
        (table, "'a' has several rows"),
        (table[:1], "needs two cohorts"),
        (table[:2].drop(columns="se"), "needs two cohorts"),
        (table[:2].assign(auc=60), "In 'a': auc must lie from 0 to 1"),
        (table[:2].assign(se="small"), "must hold numbers"),
        (table.drop(columns="auc"), "measure must be a column"),
    ]:
        with pytest.raises(InputError, match=message):
            tl.pool(bad)
