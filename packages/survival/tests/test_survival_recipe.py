"""The 3S-MMR pipeline: its later stages, the whole of it as a model, its ablations and its plots."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from oncoverse.core.errors import CoverageError, InputError, ScaleError
from oncoverse.survival import Model, datasets, pl, tl
from oncoverse.survival._cohorts import read_cohorts, read_profiles
from oncoverse.survival._concordance import harrell
from oncoverse.survival._outcome import Outcome
from oncoverse.survival._recipe import _pipeline, plan
from oncoverse.survival._recipe._ensemble import stack
from oncoverse.survival._recipe._genetic import breed, choose_parents, evolve
from oncoverse.survival._recipe._options import Options
from oncoverse.survival._scorer import NothingLearntError

SEARCH = {"population": 8, "generations": 4}
SMALL = {**SEARCH, "n_folds": 2, "max_selected": 10}


@pytest.fixture(scope="module")
def cohorts():
    return datasets.simulated_cohorts((160, 120, 200), n_genes=120, effect=1.6)


@pytest.fixture(scope="module")
def training(cohorts):
    return {name: cohorts[name] for name in "AB"}


@pytest.fixture(scope="module")
def model(training):
    return tl.fit(training, method="3s", options=SMALL, n_jobs=2)


@pytest.fixture(scope="module")
def stages(cohorts):
    genes = tl.cox_screen(cohorts["A"]).query("pvalue < 0.05")
    pairs = tl.cox_screen(cohorts["A"], genes=genes, pairs=True).query("pvalue < 0.05")
    lasso = tl.lasso(cohorts["A"], pairs, n_folds=2, max_selected=10)
    ranking = tl.rank_learners(cohorts["B"], lasso, n_folds=2, n_jobs=1)
    return genes, pairs, lasso, ranking, tl.search_learners(cohorts["A"], ranking, **SEARCH, n_jobs=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def train(cohorts, **options):
    read = read_cohorts(cohorts)
    return plan(read, None, SMALL | options, 1).train(read, 0)


def c_index(score, adata):
    return harrell(np.asarray(score), Outcome.of(adata.obs.time, adata.obs.event))


def z_scored(adata):
    return ad.AnnData((adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0), obs=adata.obs, var=adata.var)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("roulette", [0, 5 / 20, 7 / 20, 8 / 20]),
        ("rank", [0, 1 / 6, 2 / 6, 3 / 6]),
        ("tournament", [0, 1 / 6, 2 / 6, 3 / 6]),
    ],
)
def test_selection_favours_the_better(selection, expected):
    parents = choose_parents(np.array([0, 0.5, 0.7, 0.8]), selection, 40_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(parents, minlength=4) / 40_000, expected, atol=0.01)


def test_crossover_and_mutation_come_at_their_rates():
    rng, merit = np.random.default_rng(0), np.full(4000, 0.6)
    halves = np.repeat([[True], [False]], 2000, axis=0).repeat(47, axis=1)
    n_cuts = np.diff(breed(halves, merit, Options(mutation=0), rng)[200:], axis=1).sum(axis=1)
    assert n_cuts.max() == 1
    assert n_cuts.mean() == pytest.approx(0.8 / 2, abs=0.03)  # Half of the couples are alike.
    empty = np.zeros((50, 47), bool)
    n_flips = np.concatenate(
        [breed(empty, merit[:50], Options(n_mutated=3), rng)[2:].sum(axis=1) for _ in range(200)]
    )
    assert set(n_flips) == {0, 3}
    assert np.mean(n_flips > 0) == pytest.approx(1 / 50, abs=0.005)


@pytest.mark.parametrize("selection", ["rank", "roulette", "tournament"])
def test_the_search_climbs_to_a_planted_subset_and_scores_each_once(selection):
    truth, asked = np.arange(47) % 3 == 0, []

    def agreement(columns):
        asked.append(tuple(columns))
        return np.mean(np.isin(np.arange(47), columns) == truth)

    best, history = evolve(agreement, 47, Options(selection=selection), 0, 1)
    assert len(set(asked)) == len(asked) == history.n_subsets_tried.iloc[-1]
    assert history.best_c_index.is_monotonic_increasing
    assert agreement(best) == history.best_c_index.iloc[-1] > 0.85


def test_the_search_keeps_at_least_two_learners():
    best, _ = evolve(lambda columns: 1 / len(columns), 6, Options(mutation=0.5, generations=30), 0, 1)
    assert len(best) == 2


def test_the_chain_by_hand_equals_the_fit_on_other_threads(stages, model, cohorts):
    genes, pairs, lasso, _, search = stages
    counts = model.tables["screen"].set_index("step").n_after
    assert counts[["screen of genes", "screen of pairs", "lasso"]].tolist() == [
        *map(len, (genes, pairs, lasso.selected))
    ]
    for name, table in {
        "lasso_path": lasso.path,
        "learners": search.learners,
        "search": search.progress,
    }.items():
        pd.testing.assert_frame_equal(model.tables[name], table)
    np.testing.assert_array_equal(
        search.predict(cohorts["C"]), model.scorer.score(read_profiles(cohorts["C"])).score
    )


def test_the_ranking_has_the_papers_learners_in_order(stages):
    table = stages[3].learners
    assert sorted(table.family.value_counts()) == [3, 6, 6, 16, 16]
    assert table.label.tolist() == [f"m{number}" for number in range(1, 48)]
    assert table.c_index.is_monotonic_decreasing
    assert table.c_index.median() > 0.6
    assert not table.is_optimistic.any()


def test_the_stacker_is_the_forest_that_the_search_scored(stages, cohorts):
    found = stack(read_cohorts(cohorts["A"]), stages[3], Options(**SEARCH), 0, 2)
    assert c_index(found.score, cohorts["A"]) == pytest.approx(found.progress.best_c_index.iloc[-1])


def test_planted_risk_carries_to_a_new_platform(model, cohorts):
    assert model.c_index > 0.6
    assert c_index(model.assess(cohorts["C"]).score, cohorts["C"]) > 0.62
    assert (cohorts["A"].var.module[model.genes[:3]] < 2).all()
    pairs = model.pairs
    assert pairs.frequency.between(0.2, 0.8).all()
    assert np.corrcoef(pairs.weight, pairs.lasso_coefficient)[0, 1] > 0.5


def test_a_patient_alone_and_on_a_bent_scale_scores_the_same(model, cohorts):
    table = cohorts["C"].to_df()
    together = model.assess(table).score
    np.testing.assert_array_equal(
        [model.assess(table.iloc[[row]]).score[0] for row in range(5)], together[:5]
    )
    np.testing.assert_array_equal(model.assess(table**1.1).score, together)


def test_missing_genes_lower_the_support_until_too_little_is_left(model, cohorts):
    table = cohorts["C"].to_df()
    table.loc["C1", model.genes] = np.nan
    gene = model.pairs.gene_a[model.pairs.share.idxmin()]
    found = model.assess(table.drop(columns=gene))
    lost = model.pairs.query("gene_a == @gene or gene_b == @gene").share.sum()
    np.testing.assert_allclose(found.support[1:], 1 - lost)
    assert np.isnan(found.score).tolist() == [True] + [False] * 199
    with pytest.raises(CoverageError, match="features cannot be read"):
        model.assess(table.drop(columns=model.genes[1:]))


def test_contributions_sum_to_the_score_and_follow_the_weights(model, cohorts):
    scores = model.assess(cohorts["C"]).score
    row = int(scores.argmax())
    parts = model.explain(cohorts["C"], cohorts["C"].obs_names[row]).set_index("feature")
    assert parts.contribution.sum() == pytest.approx(scores[row], abs=1e-9)
    pairs = model.pairs.set_index(model.pairs.gene_a + " > " + model.pairs.gene_b)
    assert ((parts.value - pairs.frequency) * pairs.weight).corr(parts.contribution) > 0.5


def test_a_saved_model_scores_alike_and_names_no_patient(model, cohorts, tmp_path):
    model.save(tmp_path / "model.zip")
    loaded = Model.load(tmp_path / "model.zip")
    np.testing.assert_array_equal(loaded.assess(cohorts["C"]).score, model.assess(cohorts["C"]).score)
    for name, table in model.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table)
        assert not table.isin(list(cohorts["A"].obs_names)).any(axis=None)
    assert loaded.scorer.ensemble.folds[0].predict(np.zeros((1, len(model.pairs)))).shape[1] < 47


def test_z_scores_turn_pairs_off_or_are_refused(model, cohorts, caplog):
    mixed = {"A": cohorts["A"], "scaled": z_scored(cohorts["B"])}
    scorer = train(mixed)
    assert "in place of pairs: in 'scaled'" in caplog.text
    assert scorer.tables["pairs"].empty
    levels, scaled = (scorer.score(read_profiles(one)) for one in (cohorts["C"], z_scored(cohorts["C"])))
    assert levels.reference == "cohort"
    assert c_index(levels.score, cohorts["C"]) > 0.65
    np.testing.assert_allclose(levels.score, scaled.score, atol=0.05)
    alone = read_profiles(cohorts["A"]).take(slice(1))
    with pytest.raises(ScaleError, match="10 or more patients"):
        scorer.score(alone)
    in_cohort = scorer.score(read_profiles(cohorts["A"])).score[0]
    assert scorer.score(alone, "training").score[0] == pytest.approx(in_cohort, abs=0.05)
    with pytest.raises(ScaleError, match=r"'scaled'.*z-scores"):
        train(mixed, pairs=True)
    with pytest.raises(ScaleError, match="reads gene pairs"):
        model.assess(z_scored(cohorts["C"]))


def test_an_average_takes_the_top_learners(stages, cohorts):
    found = tl.search_learners(cohorts["A"], stages[3], ensemble="top5")
    assert found.learners.is_chosen.tolist() == [True] * 5 + [False] * 42
    ranking = stages[3]
    values = ranking.features.in_training(read_cohorts(cohorts["A"]))
    each = np.mean([fold.predict(values) for fold in ranking.folds], axis=0)[:, ranking.positions[:5]]
    assert np.corrcoef(found.predict(cohorts["A"]), (each / each.std(axis=0)).mean(axis=1))[0, 1] > 1 - 1e-9
    assert "without a search" in " ".join(pl.search_progress(found).texts[0].get_text().split())


def test_caps_are_recorded_and_further_cohorts_join_the_second_set(cohorts, monkeypatch):
    second, rank = [], _pipeline.rank
    monkeypatch.setattr(_pipeline, "rank", lambda *given: second.extend(given[0]) or rank(*given))
    scorer = train(cohorts, max_genes=15, max_features=8, ensemble="top10")
    assert scorer.tables["screen"].query("step == 'cap'").n_after.tolist() == [15, 8]
    assert [cohort.name for cohort in second] == ["B", "C"]


def test_small_cohorts_with_gaps_and_few_events_still_give_a_model(cohorts):
    rng, small = np.random.default_rng(0), {"A": cohorts["A"][:60].copy(), "B": cohorts["B"][:14].copy()}
    for one in small.values():
        one.X[rng.random(one.shape) < 0.1] = np.nan
    small["B"].obs["event"] = np.arange(14) < 5
    model = tl.fit(small, method="3s", options=SEARCH | {"max_selected": 5})
    assert np.unique(model.assess(cohorts["C"]).score).size > 5
    small["B"].obs["event"] = np.arange(14) < 4
    with pytest.raises(InputError, match=r"'B'.*4 events"):
        tl.fit(small, method="3s")


def test_one_training_set_ignores_the_second_cohort(training, cohorts):
    new = read_profiles(cohorts["C"])
    ablated, alone = train(training, training_sets=1), train(cohorts["A"])
    np.testing.assert_array_equal(ablated.score(new).score, alone.score(new).score)
    assert "Optimistic" in pl.learner_ranking(ablated).get_xlabel()


def test_recipes_share_their_stages_and_equal_separate_fits(training, model, monkeypatch, tmp_path):
    calls, rank = [], _pipeline.rank
    monkeypatch.setattr(_pipeline, "rank", lambda *given: calls.append(1) or rank(*given))
    found = tl.compare_recipes(training, recipes=["top 5", "3s", "no search", "no pairs"], options=SMALL)
    assert len(calls) == 2 * 6
    table = found.table.set_index("recipe")
    assert table.c_index["3s"] == model.c_index
    assert table.n_learners[["top 5", "no search"]].tolist() == [5, 47]
    assert table.has_pairs.tolist() == [True, True, True, False]
    for one in found.models.values():
        one.save(tmp_path / "model.zip")
        loaded = Model.load(tmp_path / "model.zip")
        np.testing.assert_array_equal(loaded.assess(training["B"]).score, one.assess(training["B"]).score)


def test_on_shuffled_outcomes_the_search_is_fooled_and_the_estimate_is_not():
    honest, searched = [], []
    for seed in range(4):
        cohorts = datasets.simulated_cohorts((120, 100), n_genes=300, rng=seed)
        for one in cohorts.values():
            one.obs = one.obs.sample(frac=1, random_state=seed).set_axis(one.obs_names)
        model = tl.fit(cohorts, method="3s", options=SMALL | {"gene_pvalue": 0.1})
        honest.append(model.c_index)
        searched.append(model.tables["search"].best_c_index.iloc[-1])
    assert np.mean(honest) == pytest.approx(0.5, abs=0.03)
    assert np.mean(searched) > 0.6


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({"gene_pvalue": 0}, "screen of genes"),
        ({"frequency": (0.501, 0.502)}, "filter of pairs"),
        ({"pair_pvalue": 0}, "screen of pairs"),
    ],
)
def test_an_empty_step_names_the_cohort_and_the_cause(training, options, step):
    with pytest.raises(InputError, match=f"'A'.*{step}.*{next(iter(options))}") as caught:
        tl.fit(training, method="3s", options=options)
    assert isinstance(caught.value, NothingLearntError)


@pytest.mark.parametrize(
    "options",
    [
        {"populaton": 9},
        {"population": 1},
        {"generations": 10**9},
        {"selection": "best"},
        {"crossover": 80},
        {"pairs": "yes"},
        {"frequency": 0.2},
    ],
)
def test_bad_options_are_named(training, options):
    with pytest.raises(InputError, match=next(iter(options))):
        tl.fit(training, method="3s", options=options)


def test_stages_refuse_what_they_cannot_use(cohorts, stages):
    renamed = cohorts["B"].copy()
    renamed.var_names = "OTHER" + renamed.var_names
    with pytest.raises(CoverageError, match=r"'A'.*genes asked for"):
        tl.fit(cohorts, genes=["TP53", "EGFR"], method="3s")
    with pytest.raises(CoverageError, match="'new' measures none"):
        tl.rank_learners({"new": renamed}, stages[2])
    with pytest.raises(InputError, match=r"tl\.rank_learners"):
        tl.search_learners(cohorts["A"], stages[2])
    with pytest.raises(InputError, match=r"tl\.lasso"):
        pl.lasso_path(stages[3])
    with pytest.raises(InputError, match="recipes"):
        tl.compare_recipes(cohorts, recipes="top 7")


def test_plots_draw_a_stage_or_a_model_alike(stages, model):
    _, _, lasso, ranking, search = stages
    for source in (lasso, model):
        np.testing.assert_array_equal(pl.lasso_path(source).lines[0].get_ydata(), lasso.path.deviance)
        legend = pl.lasso_path(source, show="coefficients").get_legend()
        assert {text.get_text() for text in legend.get_texts()} <= set(lasso.features.names)
    for source in (ranking, model):
        labels = pl.learner_ranking(source).get_yticklabels()
        assert [label.get_text().split()[-1] for label in labels] == ranking.learners.label.tolist()
    for source in (search, model):
        np.testing.assert_array_equal(
            pl.search_progress(source).lines[0].get_ydata(), search.progress.best_c_index
        )


def test_the_pca_equals_scikit_learns_and_pairs_undo_a_change_of_gain(cohorts):
    first, second = cohorts["A"].to_df()[:80], 1.3 * cohorts["A"].to_df()[80:]
    found = tl.cohort_pca({"first": first, "second": second})
    shares, both = found.variance.set_index("view"), pd.concat([first, second]).astype(float)
    oracle = PCA(2, svd_solver="full").fit(both)
    scores = found.scores.query("view == 'genes'")[["PC1", "PC2"]]
    np.testing.assert_allclose(np.abs(scores), np.abs(oracle.transform(both)), atol=1e-4)
    np.testing.assert_allclose(shares.loc["genes", ["PC1", "PC2"]], oracle.explained_variance_ratio_, 1e-5)
    within = (first.var(ddof=0).sum() + second.var(ddof=0).sum()) / 2
    assert shares.cohort["genes"] == pytest.approx(1 - within / both.var(ddof=0).sum(), 1e-4)
    assert shares.cohort["pairs"] < 0.02 < 0.5 < shares.cohort["genes"]
    assert shares.cohort["standardised"] == pytest.approx(0, abs=1e-9)
    assert len(pl.cohort_pca(found).axes) == 3
    assert len(pl.cohort_pca(found, view="pairs").collections[0].get_offsets()) == 160


def test_the_pca_leaves_z_scores_out_of_the_pairs(cohorts):
    scores = tl.cohort_pca({**cohorts, "B": z_scored(cohorts["B"])}, n_features=50).scores
    assert set(scores.query("view == 'pairs'").cohort) == {"A", "C"}
    with pytest.raises(InputError, match="two or more"):
        tl.cohort_pca(cohorts["A"])


@pytest.mark.parametrize(
    ("names", "has_pairs"),
    [(["glioma_phillips", "glioma_freije"], True), (["luad_tcga", "luad_gse50081"], False)],
)
def test_real_cohorts_are_read_as_their_scale_allows(shared, names, has_pairs):
    cohorts = {name: ad.read_h5ad(shared / f"survival/{name}.h5ad") for name in names}
    scorer = train(cohorts, max_genes=100, n_folds=2)
    assert scorer.tables["pairs"].empty != has_pairs
    assert np.isfinite(scorer.score(read_profiles(cohorts[names[1]])).score).all()
