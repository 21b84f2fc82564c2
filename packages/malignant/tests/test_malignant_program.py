import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from oncoverse import core, malignant, survival
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, _rows
from oncoverse.core.statistics import moderate, sample_test
from oncoverse.malignant._program.pseudobulk import Pseudobulks

GENES = np.array([f"G{number}" for number in range(400)])
UP, DOWN = set(GENES[:20]), set(GENES[20:40])
SETS = {
    "KEGG": {"raised": GENES[:10], "mixed": GENES[15:100]},
    "T/NK $x$": {"lowered": GENES[20:30], "mixed": [*GENES[90:200], "ABSENT"]},
}


def simulate(sizes=((30, 60),) * 4, *, effect=1.5, seed=0):
    """`sizes` has each patient's malignant and normal cells. Patients differ, and so do their two sides."""
    rng, blocks, rows = np.random.default_rng(seed), [], []
    level = np.r_[np.full(40, 2.0), rng.lognormal(-0.5, 1, 360)]
    change = np.exp(effect * np.repeat([1, -1, 0], [20, 20, 360]))
    for patient, both in enumerate(sizes):
        own = level * rng.lognormal(0, 0.3, 400)
        for label, size, factor in zip(("malignant", "normal"), both, (change, 1), strict=True):
            blocks.append(rng.poisson(own * factor * rng.lognormal(0, 0.2, 400), (size, 400)))
            rows += [(label, f"P/{patient}")] * size
    obs = pd.DataFrame(rows, columns=["malignancy", "patient"]).rename(index=str)
    counts = sparse.csr_matrix(np.vstack(blocks), dtype=np.float32)
    return ad.AnnData(counts, obs=obs, var=pd.DataFrame(index=GENES))


def derive(adata, gene_sets=None, **options):
    malignant.tl.gene_program(adata, gene_sets, **{"pathways": False, "n_jobs": 1} | options)
    return adata.uns["gene_program"]


@pytest.fixture
def cells():
    return simulate()


@pytest.fixture(scope="module")
def derived():
    adata = simulate()
    derive(adata, SETS, pathways=None)
    return adata


def test_moderation_equals_limma():
    # limma 3.54: eBayes(lmFit(x, model.matrix(~ factor(rep(1:3, 2)) + rep(1:0, each = 3))), trend = TRUE)
    rng = np.random.default_rng(0)
    logs = rng.uniform(1, 8, 200) + rng.normal(size=(6, 200)) * np.exp(rng.normal(0, 0.6, 200))
    test = moderate(sample_test(logs[:3], logs[3:]), level=logs.mean(axis=0))
    np.testing.assert_allclose(test.df, 2 + 1.985323817, rtol=1e-7)
    np.testing.assert_allclose(
        test.pvalue[:4], [0.2893922208, 0.9955318693, 0.3265482717, 0.6158908887], rtol=1e-7
    )


def test_pseudobulks_equal_sums_of_the_dense_matrix(cells, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 10_000)
    codes, counts = np.arange(cells.n_obs) % 4 - 1, cells.X.toarray()
    scaled = pd.DataFrame(1e4 * counts / counts.sum(axis=1, keepdims=True))
    bulks = Pseudobulks.of(Expression(cells), codes, 2)
    for found, values in ((bulks.n_detected, scaled > 0), (bulks.sums, scaled), (bulks.squares, scaled**2)):
        np.testing.assert_allclose(found, values.groupby(codes).sum().loc[0:], rtol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "design", "in_group", "in_reference"),
    [
        ([(30, 60)] * 3 + [(9, 60)], "paired", [1, 1, 1, 0], [1, 1, 1, 0]),
        ([(30, 0)] * 5 + [(30, 30)] + [(0, 30)] * 4, "unpaired", [1] * 5 + [0] * 5, [0] * 5 + [1] * 5),
    ],
)
def test_planted_genes_are_found_in_a_few_patients(sizes, design, in_group, in_reference):
    adata = simulate(sizes)
    result = derive(adata)
    for direction, planted in (("up", UP), ("down", DOWN)):
        found = set(malignant.get.gene_program(adata, direction=direction))
        assert len(found & planted) >= 17
    assert result["input"]["test"] == f"moderated t, {design}"
    assert result["samples"].in_group.tolist() == in_group
    assert result["samples"].in_reference.tolist() == in_reference
    assert set(result["tests"].unit) == {"sample"}
    assert set(result["tests"].n_group) == {sum(in_group)}
    unused = np.sum(np.array(sizes) * (1 - np.array([in_group, in_reference]).T))
    assert result["input"]["n_cells_of_unused_samples"] == unused


def test_few_discoveries_are_false_with_three_patients():
    found = pd.concat(derive(simulate([(30, 60)] * 3, seed=seed))["genes"] for seed in range(10)).gene
    assert len(found) > 350
    assert np.mean(~found.isin(UP | DOWN)) < 0.08


def test_differences_between_patients_fool_only_the_test_on_cells():
    adata = simulate([(60, 0)] * 3 + [(0, 60)] * 3, effect=0)
    with pytest.warns(OncoverseWarning, match="programme is empty"):
        tests = derive(adata, SETS)["tests"]
    assert 0.01 < np.mean(tests.pvalue < 0.05) < 0.08
    assert len(derive(adata, method="wilcoxon")["genes"]) > 50


def test_a_small_group_does_not_seem_to_lose_its_rare_genes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.repeat([0.15, 20], 100), (2200, 200))
    codes = np.repeat(np.arange(40), [10, 100] * 20)
    bulks = Pseudobulks.of(Expression(ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32))), codes, 1)
    ours, plain = bulks.logs(np.ones(200, dtype=bool)), np.log2(1 + bulks.sums / bulks.n_cells[:, None])
    ours, plain = (np.mean(logs[::2, :100] - logs[1::2, :100]) for logs in (ours, plain))
    assert plain < -0.04
    assert abs(ours) < abs(plain) / 2


def test_the_test_on_cells_equals_scipy(cells):
    tests = derive(cells, sample_key=False, min_share=0.3)["tests"].set_index("gene")
    counts = cells.to_df().astype(float)
    scaled = (1e4 * counts.div(counts.sum(axis=1), axis=0)).astype(np.float32)
    one, other = (part for _, part in scaled.groupby(cells.obs.malignancy))
    assert set(tests.index) == set(GENES[np.maximum((one > 0).mean(), (other > 0).mean()) >= 0.3])
    one, other = one[tests.index], other[tests.index]
    pvalues = stats.mannwhitneyu(one.astype(float), other.astype(float), method="asymptotic").pvalue
    np.testing.assert_allclose(tests.pvalue, pvalues, rtol=0.02)
    np.testing.assert_allclose(tests.qvalue, stats.false_discovery_control(tests.pvalue))
    change = np.log2((one.mean() + 1) / (other.mean() + 1))
    np.testing.assert_allclose(tests.log2_fold_change, change, atol=1e-4)
    assert tests[["unit", "n_group", "n_reference"]].iloc[0].tolist() == ["cell", 120, 240]


def test_the_programme_and_its_overlaps_follow_from_the_sets(derived):
    result = derived.uns["gene_program"]
    tests = result["tests"]
    tested, differential = set(tests.gene), set(tests.gene[tests.differential])
    sets = [differential] + [tested & set().union(*one.values()) for one in SETS.values()]
    assert set(malignant.get.gene_program(derived)) == differential & (sets[1] | sets[2])
    patterns = pd.Series(["".join(str(int(gene in one)) for one in sets) for gene in tested])
    overlaps = result["overlaps"]
    assert overlaps.set_index("pattern").n_genes.to_dict() == patterns.value_counts().drop("000").to_dict()
    assert overlaps.n_genes[overlaps.in_program].sum() == len(result["genes"])
    assert result["collections"][["n_genes", "n_measured"]].to_numpy().tolist() == [[95, 95], [121, 120]]
    assert result["genes"].set_index("gene").collections["G25"] == "KEGG, T/NK $x$"


def test_enrichment_is_judged_among_the_genes_that_could_have_entered(derived):
    result = derived.uns["gene_program"]
    table, background = result["enrichment"], result["tests"].in_gene_sets.sum()
    assert set(table.n_background) == {background}
    pvalues = stats.hypergeom.sf(table.n_overlap - 1, background, table.n_pathway, table.n_listed)
    np.testing.assert_allclose(table.pvalue, pvalues)
    a, b, c = table.n_overlap, table.n_pathway - table.n_overlap, table.n_listed - table.n_overlap
    odds = (a + 0.5) / (b + 0.5), (c + 0.5) / (background - a - b - c + 0.5)
    np.testing.assert_allclose(table.log_odds_ratio, np.log(odds[0] / odds[1]))
    np.testing.assert_allclose(table.qvalue, stats.false_discovery_control(table.pvalue))
    best = table.set_index("pathway")[:2]
    assert best.direction.to_dict() == {"raised": "up", "lowered": "down"}
    assert best.genes["raised"] == ", ".join(GENES[:10])
    assert "KEGG: mixed" in set(table.pathway)


def test_intersecting_with_sets_does_not_make_them_enriched(cells):
    order = np.random.default_rng(0).permutation(GENES)
    table = derive(cells, {"a": order[:80], "b": order[80:160]}, pathways=None)["enrichment"]
    assert table.qvalue.min() > 0.05
    assert stats.hypergeom.sf(table.n_overlap - 1, 20_000, table.n_pathway, table.n_listed).max() < 0.05


def test_every_form_of_gene_sets_gives_one_programme(cells, tmp_path):
    genes, path = GENES[10:30].tolist(), tmp_path / "mine.gmt"
    path.write_text("\t".join(["set", "about", *genes]))
    table = pd.DataFrame({"source": "set", "target": np.char.lower(genes)})
    for form in ({"set": genes}, path, str(path), table, [table, path], {"a": path, "b": genes[:3]}):
        assert set(derive(cells, form)["genes"].gene) == set(genes)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ((True, False), {}),
        ((1, 0), {}),
        (("Tumor", "Normal"), {}),
        (("Malignant", "T cell"), {}),
        (("clone", "T cell"), {"group": "clone"}),
        (("clone", "T cell"), {"group": ["clone"], "reference": "rest"}),
        ((True, False), {"group": True, "reference": False}),
    ],
)
def test_labels_as_users_have_them(cells, derived, labels, options):
    cells.obs["own"] = np.where(cells.obs.malignancy == "malignant", *labels)
    found = derive(cells, SETS, groupby="own", **options)
    pd.testing.assert_frame_equal(found["tests"], derived.uns["gene_program"]["tests"])


def test_a_state_of_the_tumour_does_not_pass_for_normal(cells):
    cells.obs["own"] = np.resize(["Malignant", "Malignant_cycling", "Malignant-associated T"], cells.n_obs)
    with pytest.raises(InputError, match=r"\['Malignant_cycling'\] would count as normal"):
        derive(cells, groupby="own")


def test_a_narrower_reference_equals_dropping_the_other_cells(cells):
    cells.obs["kind"] = np.resize(["AT2", "T"], cells.n_obs)
    cells.obs.loc[cells.obs_names[:3], "malignancy"] = "uncertain"
    result = derive(cells, reference_key="kind", reference_cat="AT2")
    kept = cells.obs.query("malignancy == 'malignant' or malignancy == 'normal' and kind == 'AT2'").index
    pd.testing.assert_frame_equal(result["tests"], derive(cells[kept].copy())["tests"])
    about = result["input"]
    assert (
        about["comparison"] == "malignant (117 cells, 4 samples) against normal: AT2 (120 cells, 4 samples)"
    )
    assert (about["n_cells_uncertain"], about["n_cells_outside_reference_cat"]) == (3, 120)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "absent"}, "not a column"),
        ({"groupby": "patient"}, r"Name the malignant ones: group="),
        ({"group": "cancer"}, "does not hold"),
        ({"group": "normal"}, "share a label"),
        ({"reference_key": "patient"}, "together with reference_cat"),
        ({"reference_key": "malignancy", "reference_cat": "malignant"}, "No cell is both"),
        ({"min_cells": 31}, "needs two samples of 31 cells"),
        ({"min_cells": 121, "method": "wilcoxon"}, "needs 121 cells"),
        ({"sample_key": False, "method": "pseudobulk"}, "needs samples"),
        ({"method": "t"}, "not known"),
        ({"min_share": 10}, "from 0 to 1"),
        ({"gene_sets": "kegg"}, "neither a file nor"),
        ({"gene_sets": GENES.tolist()}, "For one list of genes"),
        ({"gene_sets": {"set": ["TP53"]}}, "None of the"),
        ({"key_added": "a/b"}, "could not be saved"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cells, options, message):
    with pytest.raises(InputError, match=message):
        derive(cells, **options)
    assert not cells.uns


def test_plots_show_the_saved_result(derived, tmp_path):
    derived.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    result = adata.uns["gene_program"]
    bars, matrix = malignant.pl.gene_program(adata).child_axes
    assert [bar.get_height() for bar in bars.patches] == result["overlaps"].n_genes.tolist()
    assert matrix.get_yticklabels()[2].get_text().startswith("T/NK $x$")

    ax = malignant.pl.program_genes(adata, n_genes=5)
    assert sum(len(points.get_offsets()) for points in ax.collections) == len(result["tests"])
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 10
    with pytest.raises(InputError, match="not tested"):
        malignant.pl.program_genes(adata, ["g1", "TP53"])

    widths = [bar.get_width() for bar in malignant.pl.enrichment(adata, n_rows=2).patches]
    np.testing.assert_allclose(widths, -np.log10(result["enrichment"].qvalue[:2]))
    plt.close("all")


def test_an_empty_programme_can_be_saved_and_drawn(cells, tmp_path):
    with pytest.warns(OncoverseWarning, match="programme is empty"):
        derive(cells, max_qvalue=0, pathways=SETS)
    cells.write_h5ad(tmp_path / "a.h5ad")
    assert malignant.get.gene_program(ad.read_h5ad(tmp_path / "a.h5ad")) == []
    assert "No gene" in malignant.pl.gene_program(cells).texts[0].get_text()
    assert "No pathway" in malignant.pl.enrichment(cells).texts[0].get_text()
    plt.close("all")


def test_a_real_tumour_straight_after_classify(whole_tumour, normalised, mirror, caplog):
    adata = whole_tumour.copy()
    adata.obs = adata.obs.rename(columns={"sample": "library"})
    malignant.tl.classify(adata, sample_key="library", n_jobs=1)
    malignant.tl.gene_program(adata, pathways=False, n_jobs=1)
    result = adata.uns["gene_program"]
    assert result["params"]["sample_key"] == "library"
    assert result["input"]["n_cells_uncertain"] == np.sum(adata.obs.malignancy == "uncertain") > 0
    metabolic = set().union(*core.datasets.gene_sets("kegg_metabolism").values())
    assert "CKB" in set(malignant.get.gene_program(adata, direction="up")) & metabolic
    assert not result["tests"].set_index("gene").in_program["TYROBP"]
    assert "immune or stromal" in caplog.text
    logged = derive(normalised(adata))["tests"].set_index("gene").score
    np.testing.assert_allclose(logged[result["tests"].gene], result["tests"].score, atol=1e-3)


def test_a_programme_goes_into_a_prognostic_model(shared):
    adata = ad.read_h5ad(shared / "malignant/tirosh2016_oligodendroglioma.h5ad")
    table = derive(adata, groupby="malignant", method="wilcoxon")["genes"]
    cohort, genes = ad.read_h5ad(shared / "survival/glioma_nutt.h5ad"), malignant.get.gene_program(adata)
    assert genes == table.gene.tolist()
    model = survival.tl.fit(cohort, genes=table[:30])
    assert 10 < len(set(model.genes) & set(genes[:30])) <= len(model.genes) <= 30
