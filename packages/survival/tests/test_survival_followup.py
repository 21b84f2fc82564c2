"""Status, time and samples, as every tool reads them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mudata import MuData

from oncoverse.core.errors import InputError
from oncoverse.survival._cohorts import read_cohorts, read_patients
from oncoverse.survival.datasets import simulated_cohorts


def read(status=(1, 0, 1), time=(10, 20, 30), *, index=None, time_key="time", event_key="event", **options):
    table = pd.DataFrame({time_key: time, event_key: status})
    table = table if index is None else table.set_axis(index)
    return read_patients("x", table, time_key=time_key, event_key=event_key, **options)


def reasons(patients):
    return dict(patients.dropped)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("event", "censored"),
    [
        (True, False),
        (1.0, 0.0),
        (" 1", "0.0"),
        ("TRUE", "false"),
        ("Yes", "no"),
        ("1:DECEASED", "0:LIVING"),
        (" dead ", "ALIVE"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("Progression", "Censored"),
        ("relapse", "no relapse"),
        ("0:DEAD", "1:ALIVE"),
    ],
)
def test_statuses(event, censored, dtype):
    found = read(pd.Series([event, censored, "[Not Available]", None, event], dtype=dtype), range(1, 6))
    assert found.outcome.event.tolist() == [True, False, True]
    assert reasons(found) == {"2": "missing status", "3": "missing status"}


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "Float64"])
def test_nullable_columns(dtype):
    found = read(pd.array([1, None, 0, 1], dtype=dtype), pd.array([5, 6, 7, None], dtype="Int64"))
    assert (found.outcome.time.tolist(), found.outcome.event.tolist()) == ([5, 7], [True, False])


@pytest.mark.parametrize(
    ("name", "values", "answer", "expected"),
    [
        ("censorship", [1, 0, 1], 0, [False, True, False]),
        ("is_censored", [True, False, True], 0, [False, True, False]),
        ("alive", ["yes", "no", "No"], "no", [False, True, True]),
        ("status (0 = dead)", [1, 0, 1], "0", [False, True, False]),
        ("status", [1, 2, 2], 2, [False, True, True]),
        ("status", ["A", "D", "A"], "d", [False, True, False]),
        ("status", ["Dead", "Relapsed", "Alive"], ["Dead", "Relapsed"], [True, True, False]),
        (
            "status",
            ["Died of Disease", "Died of Other Causes", "Living"],
            "Died of Disease",
            [True, False, False],
        ),
    ],
)
def test_a_status_that_could_mean_either_is_asked_about(name, values, answer, expected):
    with pytest.raises(InputError, match="event_value=") as error:
        read(values, event_key=name)
    assert name in str(error.value)
    assert str(values[0]) in str(error.value)
    assert read(values, event_key=name, event_value=answer).outcome.event.tolist() == expected


def test_an_event_value_must_fit_the_column():
    assert read(["1:DECEASED", "0:LIVING", "0:LIVING"], event_value=1).outcome.n_events == 1
    assert read(["Alive"] * 3, event_value="Dead").outcome.n_events == 0
    for values, answer in [
        ([1, 0, 1], "Dead"),
        (["DOD", "Died of other causes", "Living"], ["DOD", "Died of other cause"]),
    ]:
        with pytest.raises(InputError, match="does not fit"):
            read(values, event_value=answer)


@pytest.mark.parametrize(
    ("name", "unit", "longest", "days", "in_days"),
    [
        ("OS_MONTHS", None, 24, 730.5, True),
        ("survivalYears", None, 2, 730.5, True),
        ("follow-up (wks)", None, 2, 14, True),
        ("days_to_death", None, 24, 24, True),
        ("OS_MONTHS", "Years", 2, 730.5, True),
        ("OS.time", None, 3000, 3000, True),
        ("OS.time", None, 24, 24, False),
    ],
)
def test_units(name, unit, longest, days, in_days):
    found = read(time=["1", " 1.5", str(longest)], time_key=name, time_unit=unit)
    assert (found.outcome.time[-1], found.in_days) == (days, in_days)


def test_durations_and_decimal_commas():
    assert read(time=pd.to_timedelta([1, 2, 3], unit="W")).outcome.time.tolist() == [7, 14, 21]
    assert read(time=["1,5", "2", "3,25"]).outcome.time.tolist() == [1.5, 2, 3.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": [1, ">60", 3]}, ">60"),
        ({"time": ["1,234", "987", "5"]}, "decimals or thousands"),
        ({"time": pd.to_datetime(["2020-01-01"] * 3)}, "holds dates"),
        ({"time": [1, 2, 7000], "time_key": "OS_MONTHS"}, "longer than a life"),
        ({"time_unit": "fortnights"}, "not known"),
        ({"time": [0, -1, np.nan]}, r"No sample can be used.*zero time \(1\)"),
        ({"needed": ["age"]}, "no column 'age'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        read(**options)


def test_a_missing_column_names_the_likely_ones():
    table = pd.DataFrame({"age": [1, 2], "OS.time": [3, 40], "OS": [0, 1]})
    with pytest.raises(InputError, match=r"Did you mean 'OS\.time'\?"):
        read_patients("x", table)
    with pytest.raises(InputError, match=r"Did you mean 'OS'\?"):
        read_patients("x", table, time_key="OS.time")


def test_each_dropped_row_has_its_reason_and_one_line_is_logged(caplog):
    table = pd.DataFrame({"time": [5, 0, -1, np.inf, np.nan, 6], "event": 0, "stage": [*"aaaaa", "Unknown"]})
    found = read_patients("x", table, needed=["stage"])
    expected = ["zero time", "negative time", "infinite time", "missing time", "missing stage"]
    assert [reason for _, reason in found.dropped] == expected
    assert [(r.name, r.levelname) for r in caplog.records] == [("oncoverse", "WARNING")]
    assert "'x': dropped 5 of 6" in caplog.text


BARCODES = {
    "TCGA-AA-0001-06A": "another sample of the same patient",
    "tcga.aa.0001.01b.11r": "another sample of the same patient",
    "TCGA.AA.0001.01A.11R.A10J.07": None,
    "TCGA-AA-0001-11A": "normal sample",
    "TCGA-AB-0002-03A": None,
    "TCGA-AB-0002-10A": "normal sample",
    "TCGA-EE-0003-06": None,
    "TCGA-EE-0003-07": "another sample of the same patient",
    "TCGA-ZZ-0004": None,
    "TARGET-20-PABCDE-09A": None,
    "TARGET-20-PABCDE-04A": "another sample of the same patient",
}


@given(st.permutations(list(BARCODES)))
def test_barcodes_in_any_order(names):
    found = read([1] * len(names), [9] * len(names), index=names)
    assert reasons(found) == {name: reason for name, reason in BARCODES.items() if reason}


def test_repeats_and_normals_without_barcodes():
    assert reasons(read(index=["a", "b", "a"])) == {"a": "repeated sample name"}
    assert len(read(index=[0, 1, 0])) == 3  # Tables joined end to end.
    table = pd.DataFrame({"sample": [*"abcd"], "patient": [*"ppqr"], "time": 5, "event": 1})
    table["Tissue"] = ["Non-Tumor", "Tumor", "Tumor", "Normal-like tumour"]
    assert reasons(read_patients("x", table)) == {"a": "normal sample"}
    assert reasons(read_patients("x", table.drop(columns="Tissue"))) == {
        "b": "another sample of the same patient"
    }


@pytest.mark.parametrize("n_genes", [12, 400])
def test_identical_expression_is_dropped_within_and_across_cohorts(n_genes):
    a, b = simulated_cohorts((30, 30), n_genes=n_genes).values()
    a.X[7], b.X[3], b.X[5] = a.X[2], a.X[9], np.nan
    first, second = read_cohorts({"a": a, "b": b[:, :1:-1]})
    assert reasons(first) == {"A8": "same expression as an earlier sample"}
    assert reasons(second) == {"B4": "same expression as a sample of 'a'", "B6": "almost no genes measured"}
    np.testing.assert_array_equal(first.profiles.values, a.X[first.rows])
    np.testing.assert_array_equal(second.outcome.time, b.obs.time.iloc[second.rows])


def test_a_rounded_and_unlogged_copy_is_still_the_same_sample():
    a, b = simulated_cohorts((30, 30)).values()
    b.X[:4] = a.X[:4].round(3)
    b.X = 2**b.X
    assert list(reasons(read_cohorts([a, b])[1])) == ["B1", "B2", "B3", "B4"]


def test_a_patient_keeps_a_usable_sample_and_stands_in_one_cohort():
    a, b = simulated_cohorts((3, 2)).values()
    a.obs_names = ["TCGA-AA-0001-01A", "TCGA-AA-0001-01B", "TCGA-AA-0002-01A"]
    b.obs_names = ["TCGA.AA.0002", "TCGA.AA.0003"]
    a.X[0] = 0
    first, second = read_cohorts({"a": a, "b": b})
    assert first.rows.tolist() == [1, 2]
    assert reasons(second) == {"TCGA.AA.0002": "also in 'a'"}


def test_options_by_cohort():
    a, b = simulated_cohorts((20, 20)).values()
    expected = b.obs.copy()
    b.obs = pd.DataFrame({"fu": expected.time / 365.25, "censor": 1 - expected.event})
    b.layers["mine"], b.X = b.X, b.X * 0
    options = {
        "time_key": "fu",
        "event_key": "censor",
        "time_unit": "years",
        "layer": "mine",
        "scale": "ratio",
    }
    options = {key: {"b": value} for key, value in options.items()}
    first, second = read_cohorts({"a": a, "b": b}, **options, event_value={"b": 0})
    np.testing.assert_allclose(second.outcome.time, expected.time)
    np.testing.assert_array_equal(second.outcome.event, expected.event)
    assert (first.profiles.scale, second.profiles.scale) == ("levels", "ratio")
    with pytest.raises(InputError, match="In 'b': The status column 'censor'"):
        read_cohorts({"a": a, "b": b}, **options)
    with pytest.raises(InputError, match="names 'B', but the cohorts"):
        read_cohorts({"a": a, "b": b}, event_value={"B": 0})


@pytest.mark.filterwarnings("ignore:var_names are not unique")
def test_follow_up_in_the_global_obs_of_a_mudata():
    cohorts = simulated_cohorts((20, 15))
    mdata = MuData({name: ad.AnnData(one.to_df()) for name, one in cohorts.items()})
    mdata.obs = mdata.obs.join(pd.concat([one.obs for one in cohorts.values()]))
    for found, one in zip(read_cohorts(mdata), cohorts.values(), strict=True):
        np.testing.assert_array_equal(found.outcome.time, one.obs.time)
    assert "time" not in mdata.mod["A"].obs
