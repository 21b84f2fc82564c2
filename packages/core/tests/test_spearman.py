import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from oncoverse.core.expression import Block
from oncoverse.core.rowwise import Spearman


def block_of(values):
    rows = sparse.csr_matrix(values, dtype=np.float32)
    return Block(0, rows.data, rows.indices, rows.indptr.astype(np.int64))


def oracle(row, vector):
    row, vector = row[~np.isnan(vector)], vector[~np.isnan(vector)]
    return stats.spearmanr(row, vector)[0] if np.ptp(row) else np.nan


@given(st.integers(0, 1000), st.integers(3, 60), st.floats(0.05, 5), st.integers(1, 8))
def test_each_vector_is_compared_over_its_own_columns_as_scipy_does(seed, n_genes, rate, n_vectors):
    rng = np.random.default_rng(seed)
    counts, vectors = rng.poisson(rate, (4, n_genes)), rng.integers(20, size=(n_vectors, n_genes)) * 1.0
    vectors[rng.random(vectors.shape) < 0.3] = np.nan
    vectors[:, :2] = 0, 1
    expected = [[oracle(row, vector) for vector in vectors] for row in counts]
    np.testing.assert_allclose(Spearman(vectors).correlate(block_of(counts)), expected, atol=1e-12)


def test_distinct_values_of_any_size_at_the_limit_of_columns():
    rng = np.random.default_rng(0)
    n_genes = 2**15 - 1
    vectors = rng.normal(size=(2, n_genes))
    rows = np.array(
        [np.geomspace(1e-20, 1e20, n_genes)[rng.permutation(n_genes)], vectors[0] > 0], np.float32
    )
    expected = [[oracle(row, vector) for vector in vectors] for row in rows]
    np.testing.assert_allclose(Spearman(vectors).correlate(block_of(rows)), expected, atol=1e-12)


def test_values_that_differ_by_rounding_are_tied():
    counts = np.array([[0, 1, 1, 1, 2, 2, 5]], np.float32)
    rounded, spearman = counts * (1 + 2e-7 * np.arange(7)[::-1]), Spearman(np.arange(7.0)[None])
    assert spearman.correlate(block_of(rounded)) == pytest.approx(oracle(counts[0], np.arange(7.0)))


def test_empty_rows_and_empty_vectors_give_nan():
    spearman = Spearman(np.array([[1, 2, 3], [np.nan] * 3]))
    assert np.isnan(spearman.correlate(block_of(np.zeros((2, 3))))).all()
    np.testing.assert_allclose(spearman.correlate(block_of([[0, 1, 2]])), [[1, np.nan]])


@pytest.mark.parametrize("shape", [(9, 5), (1, 2**15)])
def test_what_would_overflow_is_refused(shape):
    with pytest.raises(ValueError, match="The limit is 8 vectors"):
        Spearman(np.ones(shape))
