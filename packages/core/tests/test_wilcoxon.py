import anndata as ad
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse, stats

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, _rows
from oncoverse.core.statistics import _gene_test, benjamini_hochberg, wilcoxon, wilcoxon_genes


def expression_of(values):
    return Expression(ad.AnnData(sparse.csr_matrix(values, dtype=np.float32)), scale="linear")


@given(seed=st.integers(0, 10_000), reference=st.sampled_from([None, 0, 2]), continuity=st.booleans())
def test_both_tests_equal_scipys_on_tied_values(seed, reference, continuity):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(8, 60)
    values = rng.poisson([0.2, 1, 3, 50], (n_rows, 4)).astype(float)
    codes = np.r_[0, 1, 2, rng.integers(-1, 3, n_rows - 3)]
    options = {"reference": reference, "tie_correct": True, "continuity": continuity}
    dense = wilcoxon(values - 2.5, codes, **options)
    by_gene = wilcoxon_genes(expression_of(values), codes, total=None, **options)
    for group in {0, 1, 2} - {reference}:
        ours = values[codes == group]
        others = values[(codes >= 0) & (codes != group) if reference is None else codes == reference]
        assume(np.ptp(np.r_[ours, others], axis=0).all())
        oracle = stats.mannwhitneyu(ours, others, method="asymptotic", use_continuity=continuity)
        for test in (dense, by_gene):
            np.testing.assert_allclose(test.pvalue[group], oracle.pvalue, rtol=1e-9)
            np.testing.assert_allclose(test.auc[group], oracle.statistic / len(ours) / len(others))
        for prefix, cells in (("", ours), ("other_", others)):
            for name, summed in (("share", cells > 0), ("mean", cells), ("mean_log", np.log1p(cells))):
                np.testing.assert_allclose(getattr(by_gene, prefix + name)[group], summed.mean(0), atol=1e-5)
        seurat = np.log2(ours.mean(axis=0) + 1) - np.log2(others.mean(axis=0) + 1)
        np.testing.assert_allclose(by_gene.seurat_log2_fold_change[group], seurat, atol=1e-12)


def test_without_corrections_z_is_that_of_ranksums():
    values, codes = np.random.default_rng(0).normal(size=(40, 5)).round(1), np.arange(40) < 15
    oracle = stats.ranksums(values[:15], values[15:]).statistic
    np.testing.assert_allclose(wilcoxon(values, codes).z, [-oracle, oracle])


def test_a_constant_column_is_no_evidence_and_an_untested_group_has_no_result():
    values, codes = np.tile([0.0, 4.0], (6, 1)), [0, 0, 0, 2, 2, 2]
    options = {"reference": 0, "tie_correct": True}
    by_gene = wilcoxon_genes(expression_of(values), codes, **options)
    for test in (wilcoxon(values, codes, **options), by_gene):
        np.testing.assert_array_equal(test.pvalue, [[np.nan, np.nan], [np.nan, np.nan], [1, 1]])


def test_equal_proportions_tie_at_any_depth():
    counts = np.arange(1, 201)[:, None] * [1, 3, 7, 1000]
    np.testing.assert_array_equal(wilcoxon_genes(expression_of(counts), np.arange(200) % 3).z, 0)


def test_blocks_slabs_threads_and_the_temporary_file_change_nothing(tumour, monkeypatch):
    codes = np.arange(tumour.n_obs) % 4 - 1
    whole = wilcoxon_genes(Expression(tumour), codes, tie_correct=True, n_jobs=1)
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(_gene_test, "SLAB_VALUES", 5_000)
    monkeypatch.setattr(_gene_test, "SPILL_BYTES", 100_000)
    np.testing.assert_equal(
        vars(wilcoxon_genes(Expression(tumour), codes, tie_correct=True, n_jobs=3)), vars(whole)
    )


def test_benjamini_hochberg_is_scipys_and_passes_over_nan():
    tied = np.random.default_rng(0).random((3, 50)).round(2) ** 3
    np.testing.assert_allclose(benjamini_hochberg(tied), stats.false_discovery_control(tied, axis=1))
    adjusted = benjamini_hochberg([[0.01, np.nan, 0.04, 0.03], [np.nan] * 4, [0.5, *[np.nan] * 3]])
    np.testing.assert_allclose(adjusted, [[0.03, np.nan, 0.04, 0.04], [np.nan] * 4, [0.5, *[np.nan] * 3]])


@pytest.mark.parametrize(
    ("values", "codes", "options", "message"),
    [
        (np.ones(4), [0, 0, 1, 1], {}, "rows by columns"),
        (np.ones((4, 1)), [0, 1], {}, "4 whole numbers"),
        (np.ones((4, 1)), [0, 0.5, 1, 1], {}, "4 whole numbers"),
        (np.ones((4, 1)), [1, 1, -1, -1], {}, "two groups"),
        (np.ones((4, 1)), [0, 0, 2, 2], {"reference": 1}, "reference group 1"),
        (np.full((4, 1), np.nan), [0, 0, 1, 1], {}, "NaN"),
    ],
)
def test_bad_input_is_refused(values, codes, options, message):
    with pytest.raises(InputError, match=message):
        wilcoxon(values, codes, **options)


def test_too_many_tests_are_refused(tumour):
    with pytest.raises(InputError, match="past the limit"):
        wilcoxon_genes(Expression(tumour), np.arange(tumour.n_obs) * 100)
