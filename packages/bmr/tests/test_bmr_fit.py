"""Fitting, testing, saving and resuming, on simulated cohorts."""

import gzip
from dataclasses import replace
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import zarr

from oncoverse import bmr
from oncoverse.bmr._boosting import linear, stages
from oncoverse.bmr._boosting.columns import Columns
from oncoverse.bmr._boosting.sampling import draw, units_of
from oncoverse.bmr._estimation import estimate
from oncoverse.bmr._methods import Settings
from oncoverse.bmr._slots import cohort_of
from oncoverse.core.errors import InputError, ModelFileError, OncoverseWarning

QUICK = {"n_bootstraps": 4, "n_jobs": 1}


def build(simulated):
    return bmr.pp.build(
        simulated.mutations, simulated.elements, tracks=simulated.tracks, genome=simulated.genome
    )


def expected_of(mdata):
    return pd.concat([adata.obs["expected"] for adata in mdata.mod.values()])


def hits_of(mdata):
    return set(bmr.get.results(mdata).query("qvalue < 0.05").element)


@pytest.fixture(scope="module")
def simulated():
    return bmr.datasets.simulated_cohort()


@pytest.fixture(scope="module")
def finished(simulated):
    mdata = build(simulated)
    bmr.tl.fit(mdata, **QUICK)
    bmr.tl.burden_test(mdata)
    return mdata


@pytest.fixture
def mdata(finished):
    return finished.copy()


def test_planted_drivers_are_the_hits_and_stay_out_of_training(finished, simulated):
    assert hits_of(finished) == set(simulated.drivers.element)
    for driver in simulated.drivers.itertuples():
        assert not finished.mod[driver.type].obs.loc[driver.element, "in_training"]
    calibration = bmr.get.calibration(finished).set_index("type")
    assert calibration.test.to_dict() == {"cds": "consequences", "promoter": "donors", "intergenic": "donors"}
    np.testing.assert_allclose(calibration.observed_over_expected, 1, atol=0.05)


def test_q_values_are_over_all_elements(finished):
    table = bmr.get.results(finished)
    assert set(table.type) == {"cds", "promoter"}
    np.testing.assert_allclose(table.qvalue, sm.stats.multipletests(table.pvalue, method="fdr_bh")[1])
    np.testing.assert_allclose(np.log10(table.pvalue), table.log10_pvalue, atol=1e-12)


def test_an_exome_learns_from_its_genes():
    simulated = bmr.datasets.simulated_cohort(300, exome=True, n_drivers=4, rng=1)
    mdata = build(simulated)
    bmr.tl.fit(mdata, **QUICK)
    bmr.tl.burden_test(mdata)
    assert hits_of(mdata) == set(simulated.drivers.element)
    with pytest.raises(InputError, match="exomes lack"):
        bmr.tl.fit(mdata, method="intergenic")


def test_a_dispersed_null_has_no_hit_and_the_binomial_is_warned_of():
    mdata = build(
        bmr.datasets.simulated_cohort(
            200, n_genes=300, n_drivers=0, mutations_per_mb=40, dispersion=0.3, rng=2
        )
    )
    bmr.tl.fit(mdata, **QUICK)
    bmr.tl.burden_test(mdata)
    assert not hits_of(mdata)
    with pytest.warns(OncoverseWarning, match="Too many p-values"):
        bmr.tl.burden_test(mdata, method="binomial")
    assert len(hits_of(mdata)) > 20


def test_an_element_s_own_count_does_not_reach_its_prediction(finished):
    cohort, settings = cohort_of(finished), Settings(4)
    cds = cohort.types["cds"]
    learnt = stages.fit(cohort.types, cohort, settings)
    counts = cds.n_events + 30 * (np.arange(len(cds)) == 7)
    changed = replace(cohort, types=cohort.types | {"cds": replace(cds, n_events=counts, n_mutations=counts)})
    relearnt = stages.fit(changed.types, changed, settings) | {"cluster_sizes": learnt["cluster_sizes"]}
    before, after = (stages.predict(one, cohort, settings)["cds"] for one in (learnt, relearnt))
    assert after[7] == before[7]
    assert not np.array_equal(before, after)


def test_tracks_help_and_shuffled_tracks_do_no_harm(finished):
    cohort, rng = cohort_of(finished), np.random.default_rng(0)
    intervals = cohort.types["intergenic"]

    def loss(features):
        alone = replace(cohort, types={"intergenic": replace(intervals, features=features)})
        mean = estimate(alone, Settings(local_rate=False)).expected["intergenic"]
        return sm.families.Poisson().deviance(intervals.n_mutations, mean)

    constant = loss(intervals.features[:, :0])
    assert loss(intervals.features) < 0.8 * constant
    assert loss(rng.permutation(intervals.features)) == pytest.approx(constant, rel=0.03)


def test_members_keep_their_three_sets_apart_and_miss_every_interval(finished):
    intervals = cohort_of(finished).types["cds"]
    units = units_of(intervals, 200_000, seed=0)
    draws = [draw(units, intervals.is_training, member, 3, is_bootstrap=True) for member in range(3)]
    assert np.any([one.is_out for one in draws], axis=0).all()
    for one in draws:
        parts = pd.Series((one.grow > 0) + 2 * (one.stop > 0) + 4 * one.is_out)
        assert set(parts) == {1, 2, 4}
        assert parts.groupby(units).nunique().max() == 1


def test_the_linear_part_equals_a_penalised_glm():
    rng = np.random.default_rng(0)
    design, offset = np.column_stack([np.ones(300), rng.normal(size=(300, 2))]), rng.normal(size=300)
    counts = rng.poisson(np.exp(offset + design @ [1.5, 0.5, -0.3]))
    oracle = sm.GLM(counts, design, sm.families.Poisson(), offset=offset).fit_regularized(
        alpha=10 / 300, L1_wt=0
    )
    np.testing.assert_allclose(
        linear.poisson_ridge(design, counts, offset, np.ones(300)), oracle.params, atol=1e-4
    )


def test_an_exome_s_local_rate_leaves_out_what_overlaps_a_gene(finished):
    genes = cohort_of(finished).types["cds"].take(np.arange(5))
    genes = replace(
        genes,
        chrom=np.array(list("11112"), dtype=object),
        middle=np.array([5000.0, 5900, 6500, 30_000, 5000]),
        span=np.full(5, 1000.0),
        n_events=np.array([1.0, 10, 100, 1000, 10_000]),
    )
    events, _ = linear._neighbours(genes)
    assert events[[0, 4], :3].tolist() == [[100, 100, 1100], [0, 0, 0]]


def test_wide_tables_are_cut_to_the_features_that_add_something():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 60)).astype(np.float32)
    features[:, 1:20] = features[:, :1] * np.arange(1, 20)  # Copies of the strongest, in other units.
    residuals = 2 * features[:, 0] + features[:, 40] - features[:, 50]
    features[::7, 40], features[:, 30], features[:, 31] = np.nan, np.nan, 5
    chosen = Columns(features, np.empty((3000, 0))).choose(np.arange(3000), residuals - residuals.mean(), 12)
    assert chosen[-3] < 20
    assert list(chosen[-2:]) == [40, 50]


def test_a_type_far_more_mutable_than_its_surroundings_is_not_all_outliers(finished):
    cohort, rng = cohort_of(finished), np.random.default_rng(0)
    counts = rng.poisson(8 * finished.mod["promoter"].obs["expected"]).astype(float)
    types = {
        "intergenic": cohort.types["intergenic"],
        "hot": replace(cohort.types["promoter"], n_events=counts, n_mutations=counts),
    }
    found = estimate(replace(cohort, types=types), Settings(4))
    assert found.cohort.types["hot"].is_training.mean() > 0.98
    assert found.expected["hot"].sum() == pytest.approx(counts.sum(), rel=0.05)


def test_a_short_list_of_candidates_keeps_its_hits(finished, simulated):
    cds = finished.mod["cds"]
    drivers = set(simulated.drivers.query("type == 'cds'").element)
    rows = cds.obs_names.isin(drivers) | (np.arange(cds.n_obs) < 8)
    few = mudata.MuData({"cds": cds[rows].copy()}, axis=1, uns=dict(finished.uns))
    bmr.tl.burden_test(few)
    assert hits_of(few) == drivers
    few.mod["cds"].obs_names = few.mod["cds"].obs["gene"].astype(str) + "!"
    with pytest.raises(InputError, match="renamed"):
        bmr.tl.burden_test(few)


def test_chromosomes_that_were_not_sequenced_are_not_tests(finished, simulated):
    maf = simulated.mutations
    mdata = bmr.pp.build(maf[maf.Chromosome == maf.Chromosome.iloc[0]], finished, genome=simulated.genome)
    bmr.tl.fit(mdata, **QUICK)
    bmr.tl.burden_test(mdata)
    table = bmr.get.results(mdata)
    tested = table[table.chrom == table.chrom[0]]
    np.testing.assert_allclose(tested.qvalue, sm.stats.multipletests(tested.pvalue, method="fdr_bh")[1])
    assert (table.qvalue.drop(tested.index) == 1).all()


def test_known_drivers_are_left_out_and_still_tested(mdata):
    gene = mdata.mod["cds"].obs.query("in_training").gene.iloc[0]
    bmr.tl.fit(mdata, known_drivers=[gene], **QUICK)
    assert "pvalue" not in mdata.mod["cds"].obs
    bmr.tl.burden_test(mdata)
    for name in ("cds", "promoter"):
        row = mdata.mod[name].obs.query("gene == @gene").iloc[0]
        assert not row.in_training
        assert 0 < row.pvalue <= 1


def test_threads_change_nothing(mdata, finished):
    bmr.tl.fit(mdata, n_bootstraps=4, n_jobs=2)
    pd.testing.assert_series_equal(expected_of(mdata), expected_of(finished), check_exact=True)


def test_every_slot_survives_zarr(mdata):
    slots = {"uns": dict(mdata.uns), "obs": mdata["cds"].obs, "mutations": mdata["cds"].uns["mutations"]}
    group = zarr.group()
    anndata.io.write_elem(group, "slots", slots)
    saved = anndata.io.read_elem(group["slots"])
    assert all(saved[name].equals(slots[name]) for name in ("obs", "mutations"))
    mdata.uns = saved["uns"]
    assert bmr.get.model(mdata).n_donors == 100
    assert bmr.get.calibration(mdata).equals(slots["uns"]["burden_test"]["calibration"])


def test_results_and_the_model_survive_files(finished, mdata, tmp_path):
    mdata.write(tmp_path / "cohort.h5mu")
    saved = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    bmr.get.model(saved).save(tmp_path / "model.npz")
    bmr.tl.predict(saved, tmp_path / "model.npz")
    bmr.tl.burden_test(saved)
    pd.testing.assert_frame_equal(bmr.get.results(saved), bmr.get.results(finished))


@pytest.mark.parametrize(("n_donors", "variants"), [(40, "all"), (100, "snv")])
def test_a_model_transfers_to_a_smaller_cohort(finished, simulated, n_donors, variants):
    maf = simulated.mutations
    maf = maf[maf.Tumor_Sample_Barcode.isin(maf.Tumor_Sample_Barcode.unique()[:n_donors])]
    smaller = bmr.pp.build(maf, finished, genome=simulated.genome, variants=variants)
    bmr.tl.predict(smaller, bmr.get.model(finished))
    bmr.tl.burden_test(smaller)
    np.testing.assert_allclose(bmr.get.calibration(smaller).observed_over_expected, 1, atol=0.05)
    assert set() < hits_of(smaller) <= set(simulated.drivers.element)


def test_released_results_and_models_open_and_predict_as_they_did(tmp_path):
    folder = Path(__file__).parent / "released"
    (tmp_path / "old.h5mu").write_bytes(gzip.decompress((folder / "simulated-0.1.0.h5mu.gz").read_bytes()))
    mdata = mudata.read_h5mu(tmp_path / "old.h5mu")
    assert len(hits_of(mdata)) == 3
    saved = expected_of(mdata)
    for model in (bmr.get.model(mdata), folder / "emet-0.1.0.npz"):
        bmr.tl.predict(mdata, model)
        np.testing.assert_allclose(expected_of(mdata), saved, rtol=1e-5)


def test_an_interrupted_fit_resumes(mdata, finished, tmp_path, monkeypatch):
    calls, grow = [], stages.grow

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return grow(*arguments)

    monkeypatch.setattr(stages, "grow", failing)
    with pytest.raises(KeyboardInterrupt):
        bmr.tl.fit(mdata, checkpoint=tmp_path, **QUICK)
    assert "pvalue" in mdata.mod["cds"].obs
    bmr.tl.fit(mdata, checkpoint=tmp_path, **QUICK)
    assert len(calls) == stages.N_FOLDS + 2 * 4 + 1
    pd.testing.assert_series_equal(expected_of(mdata), expected_of(finished), check_exact=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "xgb"}, "must be one of"),
        ({"reduction": "umap"}, "reduction must be"),
        ({"n_bootstraps": 1}, "2 or more"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "no such GPU"),
        ({"known_drivers": ["TP53"]}, "None of the 1"),
    ],
)
def test_bad_options_change_nothing(mdata, finished, options, message):
    with pytest.raises(InputError, match=message):
        bmr.tl.fit(mdata, **options)
    pd.testing.assert_frame_equal(bmr.get.results(mdata), bmr.get.results(finished))


def test_steps_out_of_order_name_the_missing_one(simulated, finished, tmp_path):
    bare = bmr.pp.build(simulated.mutations, simulated.elements, genome=simulated.genome)
    for step, message in ((bmr.tl.burden_test, "tl.fit first"), (bmr.get.results, "burden_test first")):
        with pytest.raises(InputError, match=message):
            step(bare)
    with pytest.raises(InputError, match="features that are not here"):
        bmr.tl.predict(bare, bmr.get.model(finished))
    (tmp_path / "model.npz").write_text("not a model")
    with pytest.raises(ModelFileError):
        bmr.Model.load(tmp_path / "model.npz")
