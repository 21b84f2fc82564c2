"""Candidate targets from expression in tumours and dependency in cell lines."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.survival import datasets, pl, tl


@pytest.fixture
def cohorts():
    return datasets.simulated_cohorts((120, 60), n_genes=100, effect=2)


@pytest.fixture
def screen():
    return datasets.simulated_screen(100, n_lines=120)


def test_a_model_finds_the_planted_targets_and_they_are_drawn(cohorts, screen):
    model = tl.fit(cohorts["A"], n_jobs=1)
    result = tl.targets(cohorts, screen, model)
    assert set(result.candidates.gene) == set(screen.var_names[screen.var.is_target])
    assert (result.candidates.share_dependent > 0.3).all()
    assert result.genes.in_model.tolist() == result.genes.gene.isin(model.genes).tolist()
    assert result.genes.model_share.sum() == pytest.approx(1)
    assert "Candidate targets: 5" in repr(result)
    assert {text.get_text() for text in pl.targets(result).axes[1].texts} == set(result.candidates.gene)
    tumours, lines = pl.target_scatter(result, "sim1").axes
    assert [len(dots.get_offsets()) for dots in tumours.collections] == [120, 60]
    np.testing.assert_allclose(
        lines.collections[0].get_offsets()[:, 1], screen.obsm["gene_effect"].SIM1, 1e-6
    )
    plt.close("all")
    tl.predict(cohorts | {"screen": screen}, model)
    by_column = tl.targets(cohorts, screen)
    pd.testing.assert_frame_equal(by_column.candidates.iloc[:, :-2], result.candidates.iloc[:, :-2])
    pd.testing.assert_frame_equal(by_column.sources, result.sources)
    with pytest.raises(CoverageError, match=r"In 'screen'.*genes="):
        tl.targets(cohorts, screen[:, model.genes[-5:]], model)


def test_the_papers_rule_and_the_joint_fdr_match_their_definitions(cohorts, screen):
    tumours, effect = cohorts["B"], screen.obsm["gene_effect"]
    effect -= 0.04 * screen.obs[["true_risk"]].to_numpy()  # Leaves many genes near the limits.
    effect.iloc[:9, ::3] = np.nan
    table = tl.targets(tumours, screen, "true_risk", fdr=False).genes.set_index("gene").loc[effect.columns]
    (rho, p), (its_rho, its_p) = (
        np.transpose([stats.spearmanr(one.obs.true_risk, values[gene], nan_policy="omit") for gene in effect])
        for one, values in ((tumours, tumours.to_df()), (screen, effect))
    )
    found = table[["expression_rho", "expression_pvalue", "dependency_rho", "dependency_pvalue"]]
    np.testing.assert_allclose(found.T, [rho, p, its_rho, its_p], rtol=1e-6)
    first, second = (rho > 0.2) & (p < 0.05), (its_rho < -0.2) & (its_p < 0.05)
    assert table.is_candidate.tolist() == (first & second).tolist()

    def passing(count):  # Bogomolov and Heller's limits on the one-sided p-values.
        limit = count * 0.05 / 2
        return first & second & (p / 2 <= limit / second.sum()) & (its_p / 2 <= limit / first.sum())

    expected = passing(max(count for count in range(100) if passing(count).sum() == count))
    assert 0 < expected.sum() < (first & second).sum()
    assert set(tl.targets(tumours, screen, "true_risk").candidates.gene) == set(effect.columns[expected])


def test_shuffled_lines_give_no_candidates(cohorts, screen):
    screen.obs["true_risk"] = np.random.default_rng(0).permutation(screen.obs.true_risk)
    result = tl.targets(cohorts, screen, "true_risk")
    assert result.candidates.empty
    assert stats.kstest(result.genes.dependency_pvalue, "uniform").pvalue > 0.01


def test_a_lineage_alone_makes_no_target(cohorts, screen):
    is_blood = np.arange(120) % 2 == 0
    screen.obs["lineage"] = np.where(is_blood, "blood", "lung")
    screen.obs["true_risk"] += 3 * is_blood
    screen.obsm["gene_effect"].loc[is_blood, ~screen.var.is_target] -= 1
    planted = set(screen.var_names[screen.var.is_target])
    assert len(set(tl.targets(cohorts, screen, "true_risk").candidates.gene) - planted) > 3
    assert set(tl.targets(cohorts, screen, "true_risk", lineage_key="lineage").candidates.gene) == planted


def test_genes_are_matched_across_spellings_and_cohorts(cohorts, screen):
    cohorts["A"].var_names = ["ENSG00000141510", *cohorts["A"].var_names[1:]]
    screen.obsm["gene_effect"] = screen.obsm["gene_effect"].rename(columns={"SIM1": "TP53 (7157)"})
    result = tl.targets(cohorts, screen, "true_risk", genes=["tp53", "SIM2", "EGFR"])
    assert dict(result.genes[["gene", "expression_n"]].to_numpy()) == {"TP53": 120, "SIM2": 180}
    assert result.missing == ["EGFR"]
    assert result.genes.in_model.isna().all()


def test_what_cannot_give_targets_is_refused(cohorts, screen):
    screen.obsm["probability"] = screen.obsm["gene_effect"].abs()
    screen.obs["name"] = [*"abcd" * 4, *[None] * 104]
    for options, message in [
        ({"dependency": "crispr"}, "obsm has"),
        ({"dependency": "probability"}, "no negative value"),
        ({"dependency": "ln_ic50"}, "Check the names"),
        ({"genes": ["EGFR"]}, "Check the names"),
        ({"lineage_key": "name"}, "broad groups"),
        ({"min_rho": -0.2}, "between 0 and 1"),
        ({"fdr": 0.1}, "as alpha"),
    ]:
        with pytest.raises(InputError, match=message):
            tl.targets(cohorts, screen, "true_risk", **options)
    with pytest.raises(InputError, match=r"In 'screen'.*no column 'age'"):
        tl.targets(cohorts, screen, "age")


def test_a_real_gene_that_lines_need_where_they_express_it_is_found(shared):
    screen, tumours = (
        ad.read_h5ad(shared / f"survival/{name}.h5ad") for name in ("depmap_subset", "glioma_nutt")
    )
    effect = screen.obsm["gene_effect"]
    gene = effect.corrwith(screen.to_df()).idxmin()
    tumours = tumours[:, tumours.var_names.isin(screen.var_names)].copy()
    screen.obs["level"], tumours.obs["level"] = screen.to_df()[gene], tumours.to_df()[gene]
    result = tl.targets(tumours, screen, "level")
    assert result.candidates.gene.iloc[0] == gene
    assert result.candidates.dependency_rho.iloc[0] == pytest.approx(
        effect[gene].corr(screen.obs.level, "spearman")
    )
