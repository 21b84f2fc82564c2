import logging
import tracemalloc
from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from oncoverse.core.errors import InputError, OncoverseWarning, ScaleError
from oncoverse.core.expression import Expression, rna_of


def shares(adata, **options):
    rows = Expression(adata, **options).to_csr().toarray().astype(np.float64)
    return rows / rows.sum(axis=1, keepdims=True)


def chosen(adata, **options):
    read = Expression(adata, **options).provenance()
    return read["source"], read["scale"]


def full_length(adata):
    """Divide by gene lengths, so that values are no longer multiples of one count."""
    out = adata.copy()
    out.X = sparse.csr_matrix(out.X.multiply(np.random.default_rng(0).uniform(0.3, 3, adata.n_vars)))
    return out


def test_every_form_gives_the_same_cells(tumour, tumour_in_any_form):
    counts = tumour.X.toarray()
    np.testing.assert_allclose(shares(tumour_in_any_form), counts / counts.sum(1, keepdims=True), rtol=2e-5)


@given(
    seed=st.integers(0, 2**16),
    total=st.sampled_from([None, 1e3, 4321.0, 1e4, 1e6]),
    base=st.sampled_from([None, np.e, 2, 10]),
    n_cells=st.sampled_from([1, 2, 30]),
    n_genes=st.sampled_from([500, 2000, 12000]),
)
def test_scale_is_undone_for_any_cells_and_genes(
    whole_tumour, normalised, seed, total, base, n_cells, n_genes
):
    rng = np.random.default_rng(seed)
    counts = whole_tumour[rng.choice(whole_tumour.n_obs, n_cells, replace=False)].copy()
    genes = rng.choice(counts.n_vars, n_genes, replace=False)
    np.testing.assert_allclose(
        shares(normalised(counts, total, base)[:, genes]), shares(counts[:, genes]), rtol=2e-5
    )


@pytest.mark.parametrize(
    ("total", "base", "name"),
    [
        (1e6, None, "linear"),
        (1, None, "linear"),
        (1e6, np.e, "log1p"),
        (7e4, np.e, "log1p"),
        (1e5, 2, "log2"),
    ],
)
def test_full_length_data_are_told_by_their_totals(tumour, normalised, total, base, name):
    adata = normalised(full_length(tumour), total, base)
    assert chosen(adata) == ("X", name)
    if total in (1e5, 1e6):
        assert chosen(adata[:, np.arange(adata.n_vars) % 8 > 0]) == ("X", name)


def test_scanpys_record_gives_the_base_when_the_values_do_not(tumour, normalised):
    adata = normalised(full_length(tumour), 3000, None)
    sc.pp.log1p(adata, base=2)
    assert chosen(adata[:, ::12]) == ("X", "log2")


def test_an_unknown_base_is_admitted_and_yields_to_counts(tumour, normalised):
    adata = normalised(full_length(tumour), 3000)[:, ::12].copy()
    with pytest.warns(OncoverseWarning, match="natural log"):
        Expression(adata).warn_if_scale_assumed()
    adata.layers["counts"] = tumour.X[:, ::12]
    assert chosen(adata) == ("layers['counts']", "counts")


def test_real_files_are_recognised_whole_and_cell_by_cell(shared):
    expected = {"counts": "counts", "log1p_cp10k": "log1p", "log2tpm10": "log2"}
    paths = sorted((shared / "malignant").glob("*.h5ad"))
    assert len(paths) >= 14
    for path in paths:
        adata = ad.read_h5ad(path)
        adata = adata[:, adata.X.getnnz(axis=0) > 0].copy()
        for cells in [slice(None), *([i] for i in range(0, adata.n_obs, adata.n_obs // 8))]:
            assert chosen(adata[cells])[1] == expected.get(adata.uns["scale"], "linear"), (path.name, cells)


def test_the_choice_is_logged_and_can_be_overridden(tumour, scaled_tumour, normalised, caplog):
    scaled_tumour.layers["raw_counts"] = tumour.X
    scaled_tumour.layers["mine"] = normalised(tumour, base=2).X
    scaled_tumour.raw = normalised(tumour)
    with caplog.at_level(logging.INFO, "oncoverse"):
        assert chosen(scaled_tumour) == ("layers['raw_counts']", "counts")
    assert "layers['raw_counts'], because X is scaled" in caplog.text
    assert chosen(scaled_tumour, use_raw=True) == ("raw", "log1p")
    assert chosen(scaled_tumour, layer="mine") == ("layers['mine']", "log2")
    as_linear = scaled_tumour.layers["mine"].toarray()
    np.testing.assert_allclose(
        shares(scaled_tumour, layer="mine", scale="tpm"),
        as_linear / as_linear.sum(1, keepdims=True),
        rtol=1e-5,
    )


def test_use_raw_false_keeps_a_cut_matrix(tumour):
    tumour.raw = tumour.copy()
    cut = tumour[:, :500]
    assert chosen(cut)[0] == "raw"
    assert chosen(cut, use_raw=False)[0] == "X"


def test_a_scaled_raw_is_passed_over(tumour, scaled_tumour):
    cut = tumour[:, :500].copy()
    cut.raw = scaled_tumour
    assert chosen(cut) == ("X", "counts")


def test_a_missing_x_falls_back_to_a_layer(tumour):
    adata = ad.AnnData(obs=tumour.obs, var=tumour.var, layers={"spliced": tumour.X, "counts": tumour.X})
    assert chosen(adata) == ("layers['counts']", "counts")


@pytest.mark.parametrize("keep_marks", [True, False])
def test_scaling_without_centring_is_recognised(tumour, normalised, keep_marks):
    adata = normalised(tumour)
    adata.X = adata.X.toarray()  # On sparse input, scanpy spends many seconds compiling.
    sc.pp.scale(adata, zero_center=False)
    if not keep_marks:
        adata.var = adata.var[[]]
    with pytest.raises(ScaleError, match="unit variance"):
        Expression(adata)
    adata.layers["counts"] = tumour.X
    assert chosen(adata)[0] == "layers['counts']"


def test_counts_restored_after_scaling_are_counts(tumour, normalised):
    adata = ad.AnnData(tumour.X.toarray(), var=tumour.var)
    sc.pp.log1p(adata)
    sc.pp.scale(adata, zero_center=False)
    adata.X = tumour.X
    assert chosen(adata) == ("X", "counts")


@pytest.mark.parametrize("logged_first", [True, False])
def test_counts_pooled_with_a_full_length_log_are_right_or_refused(tumour, normalised, logged_first):
    logged = normalised(full_length(tumour[150:]), 1e5, 2)
    if logged_first:
        pooled = shares(ad.concat([logged, tumour[:150]]))
        np.testing.assert_allclose(pooled, np.vstack([shares(logged), shares(tumour[:150])]), rtol=1e-5)
    else:
        with pytest.raises(ScaleError, match="mixes scales"):
            shares(ad.concat([tumour[:150], logged]))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinite"), (-1, "negative")])
def test_a_bad_value_is_found_in_the_last_cell(tumour, value, message):
    tumour.X.data[-1] = value
    with pytest.raises(InputError, match=f"{message}.*cell number 299"):
        shares(tumour)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "nope"}, "no layer 'nope'"),
        ({"use_raw": True}, "has no .raw"),
        ({"use_raw": True, "layer": "counts"}, "Give one"),
        ({"scale": "sqrt"}, "not known"),
        ({"scale": "log1p"}, "too large for a logged value"),
    ],
)
def test_wrong_options_are_explained(tumour, options, message):
    with pytest.raises(InputError, match=message):
        shares(tumour, **options)


def test_empty_cells_at_the_start_do_not_hide_the_scale(tumour, normalised):
    empty = ad.AnnData(sparse.csr_matrix((5000, tumour.n_vars), dtype=np.float32), var=tumour.var)
    assert chosen(ad.concat([empty, normalised(tumour, base=2)])) == ("X", "log2")


def test_a_subset_of_a_backed_file_is_refused_before_any_work(tumour, tmp_path):
    tumour.write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="to_memory"):
        Expression(ad.read_h5ad(tmp_path / "a.h5ad", backed="r")[:10])


def test_repeated_entries_of_a_sparse_matrix_are_added():
    matrix = sparse.csr_matrix(([1.0, 2.0, 4.0], [0, 1, 0], [0, 3]), shape=(1, 2))
    rows = Expression(ad.AnnData(matrix, var=pd.DataFrame(index=["TP53", "MYC"]))).to_csr()
    assert (rows.data.tolist(), rows.indices.tolist()) == ([5, 2], [0, 1])


@pytest.mark.parametrize(("scale", "log"), [("counts", np.positive), ("log2", lambda x: np.log2(1 + x))])
def test_columns_of_one_gene_are_added_on_a_linear_scale(scale, log):
    counts = np.random.default_rng(0).poisson(1, (40, 5))
    var = pd.DataFrame(index=["TP53", "MYC", "ENSG00000141510", "EGFR", "ENSG00000141510.5"])
    expression = Expression(ad.AnnData(sparse.csr_matrix(log(counts)), var=var), scale=scale)
    rows = expression.to_csr(expression.genes.locate_symbols(["MYC", "TP53"]))
    expected = np.c_[counts[:, 1], counts[:, ::2].sum(axis=1)]
    assert rows.nnz == np.count_nonzero(expected)
    np.testing.assert_allclose(rows.toarray(), expected, rtol=1e-6)


def test_a_value_beyond_the_last_column_is_refused(tumour):
    expression = Expression(tumour)
    tumour.X.indices[-1] = tumour.n_vars
    with pytest.raises(InputError, match="X is damaged"):
        expression.to_csr()


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_sparse_matrix_is_never_densified(layout):
    matrix = sparse.random_array((40_000, 20_000), density=2e-4, format=layout, rng=0, dtype=np.float32)
    matrix.data[:] = 1
    expression = Expression(ad.AnnData(matrix))
    list(expression.map_blocks(lambda block: None))
    tracemalloc.start()
    total = sum(part for _, part in expression.map_blocks(lambda block: block.data.sum()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == matrix.nnz
    assert peak < 20e6


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
@pytest.mark.parametrize("fractional", [False, True])
def test_the_users_arrays_are_never_touched(tumour, dtype, fractional):
    dense = tumour.X.toarray()
    dense[0] = 0
    if fractional:
        dense = np.minimum(dense, 20) * np.random.default_rng(0).uniform(0.5, 1, dense.shape)
        dense[1::2, 0] = 100
    tumour.X = sparse.csr_matrix(dense.astype(dtype))
    adata = tumour[:, tumour.var_names[::-1]].copy()
    assert not adata.X.has_sorted_indices
    before = [array.tobytes() for array in (adata.X.data, adata.X.indices, adata.X.indptr)]
    Expression(adata).to_csr()
    assert [array.tobytes() for array in (adata.X.data, adata.X.indices, adata.X.indptr)] == before


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_logs_rounded_for_a_text_file_are_still_logs(tumour, normalised, decimals):
    adata = normalised(full_length(tumour), 1e5, 2)
    rng = np.random.default_rng(0)
    faint = rng.random(adata.X.nnz) < 0.1
    adata.X.data[faint] = rng.exponential(0.1, faint.sum())
    adata.X.data = adata.X.data.round(decimals)
    np.testing.assert_array_equal(shares(adata), shares(adata, scale="log2"))


def test_a_given_scale_does_not_cost_the_genes_in_raw(tumour, normalised):
    adata = normalised(full_length(tumour), 3000, 2)
    adata.raw = adata.copy()
    assert chosen(adata[:, ::12], scale="log2") == ("raw", "log2")
    adata.raw = tumour
    assert chosen(adata[:, ::12], scale="log2") == ("X", "log2")


def test_counts_are_preferred_to_a_matrix_logged_twice_or_empty(tumour, normalised):
    adata = normalised(tumour)
    sc.pp.log1p(adata)
    adata.layers["counts"] = tumour.X
    assert chosen(adata)[0] == "layers['counts']"
    adata.X = adata.X * 0
    assert chosen(adata)[0] == "layers['counts']"


def test_logs_restored_after_scaling_are_logs(tumour, normalised):
    adata = normalised(full_length(tumour), 1e5, 2)[:, np.arange(tumour.n_vars) % 8 > 0].copy()
    adata.var["mean"] = adata.var["std"] = 1.0
    assert chosen(adata) == ("X", "log2")


def test_umi_logs_pooled_with_another_base_are_refused(tumour, normalised):
    pooled = ad.concat([normalised(tumour[:150]), normalised(full_length(tumour[150:]), 1e5, 2)])
    with pytest.raises(ScaleError, match="mixes scales"):
        shares(pooled)
    same_base = ad.concat([normalised(tumour[:150]), normalised(full_length(tumour[150:]))])
    np.testing.assert_array_equal(shares(same_base), shares(same_base, scale="log1p"))


def test_undoing_and_taking_logs_agree_with_numpy():
    values = np.geomspace(1e-6, 25, 5001, dtype=np.float32)[None]
    for scale, factor in (("log1p", 1), ("log2", np.log(2)), ("log10", np.log(10))):
        linear = Expression(ad.AnnData(values), scale=scale).to_csr().toarray()
        np.testing.assert_allclose(linear, np.expm1(values.astype(np.float64) * factor), rtol=5e-6)
    ((_, logged),) = Expression(ad.AnnData(values**4), scale="linear").map_blocks(
        lambda b: b.log1p().data.copy()
    )
    np.testing.assert_allclose(logged, np.log1p(values[0].astype(np.float64) ** 4), atol=2e-6)


def test_mudata_is_resolved_to_its_rna(tumour):
    assert rna_of(SimpleNamespace(mod={"prot": None, "rna": tumour}, obs=None)) is tumour
    with pytest.raises(InputError, match="which of"):
        rna_of(SimpleNamespace(mod={"a": tumour, "b": tumour}, obs=None))
    with pytest.raises(TypeError, match="got DataFrame"):
        rna_of(tumour.obs)


def test_a_subset_of_cells_reads_as_those_rows(monkeypatch):
    monkeypatch.setattr("oncoverse.core.expression._rows.MAX_BLOCK_ROWS", 16)
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, (100, 60)).astype(np.float32)
    expression = Expression(ad.AnnData(sparse.csr_matrix(np.log1p(counts))), scale="log1p")
    is_kept = (rng.random(100) < 0.5) & (np.arange(100) // 32 != 1)  # Two blocks keep no cell.
    subset = expression.of_cells(is_kept)
    is_even = np.arange(subset.n_cells) % 2 == 0
    np.testing.assert_allclose(subset.to_csr().toarray(), counts[is_kept], rtol=1e-4)
    np.testing.assert_allclose(subset.of_cells(is_even).to_csr().toarray(), counts[is_kept][::2], rtol=1e-4)
    numbers = [np.arange(rows.start, rows.stop) for rows, _ in subset.map_blocks(len)]
    assert np.concatenate(numbers).tolist() == list(range(is_kept.sum()))
    np.testing.assert_allclose(expression.to_csr().toarray(), counts, rtol=1e-4)
