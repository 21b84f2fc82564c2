import re

import numpy as np
import pytest

from oncoverse import survival
from oncoverse.core.errors import InputError


@pytest.fixture(scope="module")
def cohorts():
    made = survival.datasets.simulated_cohorts((90, 70), n_genes=40, effect=2)
    for name, cohort in made.items():
        cohort.obs_names = [f"PATIENT-{name}{number}" for number in range(cohort.n_obs)]
        cohort.obs = cohort.obs.rename(columns={"time": "OS.time", "event": "OS"})
        cohort.obs.loc[cohort.obs_names[:3], "OS.time"] = np.nan
    return {"seen": made["A"], "<b>new": made["B"]}


@pytest.fixture(scope="module")
def model(cohorts):
    return survival.tl.fit({"seen": cohorts["seen"]}, time_key="OS.time", event_key="OS")


def test_only_external_cohorts_count_as_findings(model, cohorts, tmp_path):
    survival.io.write_report(model, tmp_path / "report.html", cohorts=cohorts, times="3 years")
    page = (tmp_path / "report.html").read_text("utf-8")
    found, wary, methods = (
        re.search(rf'id="{part}".*?</section>', page, re.DOTALL)[0] for part in ("found", "wary", "methods")
    )
    seen, new = (
        survival.tl.evaluate(cohorts, model, time_key="OS.time", event_key="OS")
        .concordance.query("metric == 'harrell'")
        .c_index
    )
    assert f"C is {model.c_index:.3f}" in found
    assert f"C is {new:.3f}" in found
    assert f"C is {seen:.3f}" not in found
    assert "Patients of seen (87 of 87) trained the model" in wary
    assert "Training samples that were dropped: 3." in wary
    assert "tested in &lt;b&gt;new by" in methods
    assert page.count("<img") == 5
    assert not any(text in page for text in ("<b>", "PATIENT-"))
    assert not any("risk_group" in cohort.obs for cohort in cohorts.values())


def test_a_joined_cohort_is_not_read_in_the_unit_of_training(tmp_path, monkeypatch):
    monkeypatch.setattr("oncoverse.core.report.Section.figure", lambda *_, **__: None)
    training, test = survival.datasets.simulated_cohorts((60, 60), n_genes=20, effect=2).values()
    training.obs["time"] /= 30.4375
    model = survival.tl.fit(training, time_unit="months")
    test.obs = test.obs.rename(columns={"time": "pfs_days"})
    test = survival.pp.cohort(test, time_key="pfs_days", event_key="event")
    survival.io.write_report(
        model, tmp_path / "report.html", cohorts=test, times="1 year", reference="cohort"
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    (auc,) = survival.tl.evaluate(test, model, times="1 year", reference="cohort").auc.auc
    assert all(text in page for text in (f">{auc:.3f}<", ">pfs_days<", "centred on its own patients"))


def test_a_saved_model_is_still_known_to_be_simulated(model, tmp_path):
    model.save(tmp_path / "model")
    survival.io.write_report(tmp_path / "model", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Simulated data." in page
    assert "no test in an external cohort" in page
    assert str(tmp_path) not in page


def test_cohorts_in_place_of_a_model_are_refused(cohorts, tmp_path):
    with pytest.raises(InputError, match=r"survival\.tl\.fit"):
        survival.io.write_report(cohorts, tmp_path / "report.html")
