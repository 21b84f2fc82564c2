"""Input that is easy to read wrongly without noticing."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from oncoverse import survival
from oncoverse.core.errors import InputError
from oncoverse.survival._cohorts import read_cohorts, read_patients
from oncoverse.survival._validation import CROSS_VALIDATION_INFLATION, interval


@pytest.fixture
def table():
    cohort = survival.datasets.simulated_cohorts(80, n_genes=40)["A"]
    return cohort.to_df().join(cohort.obs[["time", "event"]])


@pytest.mark.parametrize("name", ["METS", "DM", "REL", "D5Y", "EFS"])
@pytest.mark.parametrize("is_counts", [False, True])
def test_an_outcome_under_a_genes_name_is_left_out(table, name, is_counts, caplog):
    genes = table.iloc[:, :40]
    genes = ((2**genes).round() if is_counts else genes).assign(**{name: table.event}).astype(np.float32)
    for data in (genes.join(table[["time", "event"]]), ad.AnnData(genes, obs=table[["time", "event"]])):
        caplog.clear()
        assert len(read_cohorts(data)[0].profiles.genes) == 40
        assert "not read as genes" in caplog.text


def test_a_sample_of_zeros_gets_no_score(table):
    model = survival.tl.fit(table)
    table.iloc[0, :40] = 0.0
    assert survival.tl.predict(table, model).risk_score.isna().tolist() == [True] + [False] * 79


def test_one_patient_as_pandas_saves_a_series(tmp_path):
    patient = pd.Series([24, 7, 310, 5, 88], ["TP53", "EGFR", "KRAS", "MYC", "PTEN"], name="GSM1047681")
    patient.to_csv(tmp_path / "one.csv")
    read = survival.io.read_expression(tmp_path / "one.csv").to_df()
    assert read.loc["GSM1047681"].to_dict() == patient.to_dict()


def test_a_small_panel_of_z_scores_is_scored_alike_in_any_batch(table):
    table = table.iloc[:, [0, 1, 10, 11, 20, 40, 41]].copy()
    table.iloc[:, :5] = table.iloc[:, :5].apply(lambda gene: (gene - gene.mean()) / gene.std())
    model = survival.tl.fit(table)
    alone = [model.assess(table.iloc[[row]]).score[0] for row in range(len(table))]
    np.testing.assert_array_equal(alone, model.assess(table).score)


@pytest.mark.parametrize("letter", "ftmM")
def test_numbered_features_keep_their_names(table, letter):
    table.columns = [*(f"{letter}{number}" for number in range(40)), "time", "event"]
    genes = read_cohorts(table)[0].profiles.genes
    assert len(genes) == 40
    assert letter == "M" or list(genes) == list(table.columns[:40].str.upper())


def test_genes_vouches_for_an_unusual_name(table):
    assert (
        "DRIVER" in survival.tl.fit(table.rename(columns={"SIM1": "driver"}), genes=["driver", "SIM2"]).genes
    )


def test_a_horizon_in_a_name_and_converted_times_give_no_unit(table):
    months = table.assign(time_5yr=np.minimum(table.time / 30.4375, 60))
    assert not read_patients("a", months, time_key="time_5yr").in_days
    cohort = survival.pp.cohort(table)
    cohort.obs["time"] /= 30.4375
    assert not read_patients("a", cohort[cohort.obs.time >= cohort.obs.time.median()]).in_days


@pytest.mark.parametrize(
    ("tissue", "is_kept"),
    [
        ("Solid_Tissue_Normal", False),
        ("tumor-adjacent", False),
        ("adjacent to the tumor", False),
        ("tumor adjacent to pleura", True),
        ("lung tumor vs normal reference", True),
        ("Normal-like", True),
    ],
)
def test_normal_tissue(table, tissue, is_kept):
    table["source_name_ch1"] = [tissue, *["tumor"] * 79]
    assert len(read_patients("a", table)) == 79 + is_kept


@pytest.mark.parametrize("name", ["no_event", "Survive", "Dead (0=yes)"])
def test_a_status_that_may_be_inverted_is_asked_about(table, name):
    with pytest.raises(InputError, match="event_value"):
        read_patients("a", table.rename(columns={"event": name}), event_key=name)


def test_joined_tables_that_reuse_names_keep_every_patient(table):
    table.index = [f"S{number % 40}" for number in range(80)]
    model = survival.tl.fit(table)
    assert model.dropped.empty
    assert survival.tl.nomogram(table, model).cohorts.n_patients.sum() == 80


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("is_apart", [False, True])
def test_patients_measured_twice_stand_once(table, is_renamed, is_apart):
    again = table[:20].copy()
    again.iloc[:, :40] += np.random.default_rng(0).normal(0, 0.2, (20, 40)).astype(np.float32)
    again.index += "_again" * is_renamed
    first, second = table[:60], pd.concat([again, table[60:]])
    cohorts = read_cohorts({"a": first, "b": second} if is_apart else pd.concat([first, second]))
    assert [sample for sample, _ in cohorts[-1].dropped] == list(again.index)


def test_strangers_with_coarse_times_and_the_same_names_are_kept():
    cohorts = survival.datasets.simulated_cohorts((300, 300), n_genes=20, effect=3)
    for cohort in cohorts.values():
        cohort.obs = cohort.obs.assign(time=np.ceil(cohort.obs.time / 30)).set_axis(cohorts["A"].obs_names)
    assert list(map(len, read_cohorts(cohorts))) == [300, 300]


def test_another_endpoints_time_is_no_gene(table):
    assert "EFS" not in read_cohorts(table.assign(EFS=table.time / 400))[0].profiles.genes
    assert "EFS" in read_cohorts(table.rename(columns={"SIM3": "EFS"}))[0].profiles.genes


@pytest.mark.parametrize("n_genes", [8, 40])
def test_part_of_a_training_cohort_is_known_despite_gaps_or_few_genes(table, n_genes):
    genes = table.iloc[:, :n_genes]
    gappy = genes.mask(np.random.default_rng(0).random(genes.shape) < 0.05).join(table[["time", "event"]])
    model = survival.tl.fit(gappy[:60])
    assert model.assess(gappy[30:]).in_training.tolist() == [True] * 30 + [False] * 20


def test_no_survival_is_given_while_one_cohorts_unit_is_unknown(table):
    model = survival.tl.fit({"a": table[:40], "b": table[40:].assign(time=table.time[40:] / 30)})
    with pytest.raises(InputError, match=r"not known in \['b'\]"):
        model.survival([0], [365])


def test_a_copy_of_the_outcome_is_no_covariate(table):
    table["vital"] = np.where(table.event, "Dead", "Alive")
    with pytest.raises(InputError, match=r"In 'a'.*vital.*separat"):
        survival.tl.fit({"a": table}, covariates="vital")


def test_five_events_ranked_rightly_are_no_proof():
    assert interval(1.0, 0.0, 5, CROSS_VALIDATION_INFLATION)[0] < 0.7
