"""tl.train and the default reference."""

import logging

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn import metrics
from sklearn.svm import LinearSVC

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning, ScaleError
from oncoverse.core.genes._nomenclature import nomenclature
from oncoverse.core.modelfile import ModelFile
from oncoverse.subtype._training import calibration, fewer_genes, linear
from oncoverse.subtype._training.folds import grouped_folds
from oncoverse.subtype._training.validation import summarise

train = subtype.tl.train


def planted(sizes, *, fold=6.0, seed=0, n_genes=400):
    """Counts of made-up genes. Label k has genes 15k to 15k + 14 raised `fold` times."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rates = np.tile(np.random.default_rng(99).lognormal(-0.5, 0.7, n_genes), (len(sizes), 1))
    for code in range(len(sizes)):
        rates[code, 15 * code : 15 * code + 15] *= fold
    counts = rng.poisson(rates[codes] * rng.lognormal(0, 0.3, (len(codes), 1)))
    obs = pd.DataFrame({"label": [f"type {code}" for code in codes]}, index=np.arange(len(codes)).astype(str))
    obs["patient"] = np.resize(list("abcd"), len(codes))
    var = pd.DataFrame(index=[f"made_up_{gene}" for gene in range(n_genes)])
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs, var=var)


def annotated(reference, adata, **options):
    adata = adata.copy()
    subtype.tl.annotate(adata, references=[reference], **options)
    return adata.obs.assign(call=adata.obs.tme_subtype.astype(str))


def saved_text(file):
    return repr([file.metadata, [array.tolist() for array in file.arrays.values()]])


@pytest.fixture
def cells():
    return planted([60, 40, 20])


@pytest.fixture(scope="module")
def reference():
    return train(planted([200, 100, 50, 8]), "label", n_genes=150)


@pytest.fixture(scope="module")
def tumour_reference(whole_tumour):
    return train(whole_tumour[:300].copy(), "sample", n_genes=200, lineage="any")


def test_planted_labels_and_genes_are_found(reference):
    result = annotated(reference, planted([100] * 4, seed=1))
    assert (result.call == result.label).groupby(result.label).mean().min() >= 0.95
    assert {f"made_up_{gene}" for gene in range(45)} <= set(reference.genes)
    assert len(reference.genes) == 150
    assert reference.lineages == ()


def test_training_changes_nothing_and_ignores_threads(cells, fingerprint):
    before = fingerprint(cells)
    one, two = (train(cells, "label", n_jobs=n_jobs) for n_jobs in (1, 2))
    assert fingerprint(cells) == before
    np.testing.assert_equal(one._arrays(), two._arrays())


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["csr-unsorted", "backed-csr", "read-lazy", "pooled-scales", "cut-with-raw"],
    indirect=True,
)
def test_other_forms_of_the_data_give_the_same_reference(tumour_in_any_form, tumour_reference):
    other = train(tumour_in_any_form, "sample", n_genes=200, lineage="any")
    assert len(set(other.genes) & set(tumour_reference.genes)) >= 198
    np.testing.assert_allclose(other.offsets, tumour_reference.offsets, atol=0.02)


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
def test_both_forms_of_the_solver_invert_the_shrunken_scatter(shape):
    rng = np.random.default_rng(0)
    residuals, targets = rng.normal(size=shape).astype("f4"), rng.normal(size=(3, shape[1])).astype("f4")
    ridge = linear.SHRINKAGE * np.sum(residuals**2) / np.sqrt(shape[0])
    expected = targets @ np.linalg.inv(residuals.T @ residuals + ridge * np.eye(shape[1]))
    np.testing.assert_allclose(linear.ridge_solve(residuals, targets), expected, atol=1e-6)


def test_the_calibration_reaches_the_minimum_that_scipy_finds(monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.choice(4, 3000, p=[0.5, 0.3, 0.15, 0.05])
    scores = 1.5 * np.eye(4)[codes] + rng.normal(size=(3000, 4))

    def probabilities():
        mixing, offsets = calibration.calibrate(scores, codes, np.ones(3000), np.bincount(codes))
        return special.softmax(scores @ mixing + offsets, axis=1)

    ours = probabilities()
    bayes = special.softmax(1.5 * scores + np.log([0.5, 0.3, 0.15, 0.05]), axis=1)
    assert np.abs(ours - bayes).mean() < 0.015
    monkeypatch.setattr(calibration, "minimise", lambda loss, x: optimize.minimize(loss, x, jac=True).x)
    assert np.abs(ours - probabilities()).mean() < 0.003


@pytest.mark.parametrize("step", [1, 3], ids=["all genes", "a third of the genes"])
def test_confidence_is_calibrated_on_new_cells(step):
    made = train(planted([900, 450, 150], fold=1.7), "label")
    result = annotated(made, planted([1800, 900, 300], fold=1.7, seed=1)[:, ::step])
    assert (result.call == "unknown").mean() < 0.01
    result = result.assign(right=result.call == result.label).dropna(subset="tme_confidence")
    assert 0.6 < result.right.mean() < 0.95
    by_third = result.groupby(pd.qcut(result.tme_confidence, 3), observed=True)[["right", "tme_confidence"]]
    np.testing.assert_allclose(*by_third.mean().T.to_numpy(), atol=0.07)


def test_shuffled_labels_are_reported_and_validate_at_chance():
    with pytest.warns(OncoverseWarning, match="not learnt"):
        made = train(planted([100] * 3, fold=1), "label", n_genes=50, folds=3)
    assert abs(made.tables["validation"].kappa[0]) < 0.12
    assert annotated(made, planted([100] * 3, fold=1, seed=1)).tme_confidence.mean() < 0.45


def test_a_label_that_cannot_be_learnt_is_named(cells, caplog):
    cells.obs.loc[cells.obs_names[cells.obs.label == "type 0"][:3], "label"] = "lookalike"
    with caplog.at_level(logging.WARNING, "oncoverse"):
        train(cells, "label")
    assert "'lookalike' (3)" in caplog.text


def test_new_types_and_empty_cells_are_unknown_whatever_their_company():
    reference = train(planted([100] * 3), "label")
    query = planted([30, 30, 30, 0, 0, 60], seed=2)
    query.X = sparse.csr_matrix(sparse.diags(np.arange(query.n_obs) > 0, dtype="f4") @ query.X)
    result = annotated(reference, query)
    assert result.tme_reason.iloc[0] == "too few genes"
    is_new = result.label == "type 5"
    assert (result.tme_reason[is_new] == "unlike the reference").mean() > 0.6
    assert (result.tme_reason[~is_new] == "unlike the reference").mean() < 0.03
    alone = annotated(reference, query[is_new])
    assert alone.call.equals(result.call[is_new])
    np.testing.assert_array_equal(alone.tme_confidence, result.tme_confidence[is_new])


def test_missing_genes_are_not_zeros(reference):
    # A label keeps only a third of its markers, which as zeros would speak against it.
    query = planted([50] * 3, seed=3)[:, 10:][:, ::-1]
    result = annotated(reference, query)
    assert (result.call == result.label).groupby(result.label).mean().min() >= 0.9
    with pytest.raises(CoverageError, match="Too few shared genes"):
        annotated(reference, query[:, -12:])


def test_a_model_for_fewer_genes_matches_training_on_them():
    known, new = planted([400, 200, 60], fold=2.2), planted([800, 400, 120], fold=2.2, seed=1)[:, ::3]
    derived, trained = (annotated(train(data, "label"), new) for data in (known, known[:, ::3]))
    assert 0.7 < (trained.call == trained.label).mean() < (derived.call == derived.label).mean() + 0.02 < 0.99


def test_new_types_are_unknown_on_fewer_genes():
    query = planted([60, 60, 60, 0, 0, 60], seed=2)[:, np.arange(400) % 5 > 0]
    result = annotated(train(planted([100] * 3), "label"), query)
    is_unknown = (result.call == "unknown").groupby(result.label == "type 5").mean()
    assert is_unknown[True] > 0.4
    assert is_unknown[False] < 0.03


@pytest.mark.parametrize("rank", [0, 4])
def test_the_low_rank_inverse_is_exact(rank):
    rng = np.random.default_rng(0)
    factors, diagonal = rng.normal(size=(rank, 30)), rng.uniform(0.5, 2, 30)
    left, right = fewer_genes.low_rank_inverse(factors, diagonal)
    expected = np.linalg.inv(factors.T @ factors + np.diag(diagonal))
    np.testing.assert_allclose(np.diag(1 / diagonal) - left.T @ right, expected, atol=1e-10)


def test_factors_hold_shared_variation_and_no_outlying_cell():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=300)
    residuals = (rng.normal(size=(200, 300)) + np.outer(rng.normal(size=200), shared)).astype("f4")
    residuals[7] = 8 * rng.normal(size=300)
    factors, variances = fewer_genes.summarise_spread(residuals)
    np.testing.assert_allclose(
        variances + np.sum(factors**2, axis=0), np.mean(residuals**2, axis=0), rtol=1e-4
    )

    def share_in(rows, vector):
        return np.sum((vector @ np.linalg.qr(rows.T)[0]) ** 2) / np.sum(vector**2)

    assert share_in(factors, shared) > 0.95
    assert share_in(np.linalg.svd(residuals)[2][: len(factors)], residuals[7]) > 0.95
    assert share_in(factors, residuals[7]) < 0.05


@pytest.mark.parametrize("method", ["linear", "sccancer2"])
def test_a_saved_reference_holds_nothing_by_cell(tmp_path, method):
    shapes = []
    for times in (1, 2):
        adata = planted([400 * times, 300 * times], n_genes=60)
        adata.obs_names = "barcode" + adata.obs_names
        made = train(
            adata,
            "label",
            method=method,
            folds=2,
            markers={"type 0": ["made_up_0"], "type 1": ["made_up_15"]},
        )
        made.save(tmp_path / "own.npz")
        file = ModelFile.load(tmp_path / "own.npz", kind=made.KIND)
        shapes.append({name: array.shape for name, array in file.arrays.items()})
        assert "barcode" not in saved_text(file)
    assert shapes[0] == shapes[1]
    assert max(length for shape in shapes[0].values() for length in shape) <= 60


def test_sample_names_can_be_left_out_of_a_saved_reference(cells, tmp_path):
    cells.obs["patient"] = "secret " + cells.obs.patient
    made = train(cells, "label", sample_key="patient")
    assert "secret a" in set(made.tables["validation"].pop("held_out"))
    made.save(tmp_path / "own.npz")
    assert "secret" not in saved_text(ModelFile.load(tmp_path / "own.npz", kind=made.KIND))


def test_excluded_labels_give_way(reference, cells):
    result = annotated(reference, cells, exclude="type 0")
    assert "type 0" not in set(result.call)
    assert (result.call == result.label)[result.label != "type 0"].mean() > 0.95
    assert set(annotated(reference, cells, exclude=reference.labels).tme_reason) == {"excluded"}


@pytest.mark.parametrize("method", ["linear", "sccancer2"])
def test_a_saved_reference_keeps_its_calls_and_tables(cells, tmp_path, method):
    made = train(
        cells, "label", method=method, n_genes=30, markers={"x": ["made_up_0", "made_up_399"]}, folds=3
    )
    assert "made_up_399" in made.genes
    made.save(tmp_path / "own.npz")
    loaded = subtype.Reference.load(tmp_path / "own.npz")
    assert loaded.origin == made.origin
    assert made.origin.items() >= {"method": method, "n_cells": 120, "version": subtype.__version__}.items()
    assert {k: v.to_csv() for k, v in loaded.tables.items()} == {
        k: v.to_csv() for k, v in made.tables.items()
    }
    for query in (cells, cells[:, np.arange(400) % 5 != 1]):
        pd.testing.assert_frame_equal(annotated(loaded, query), annotated(made, query))


def test_large_labels_are_cut_and_still_count_in_the_prior(monkeypatch):
    monkeypatch.setattr(linear, "MAX_CELLS", 450)
    made = train(planted([2000, 200, 50], fold=1.5), "label")
    assert made.tables["training"].n_used.tolist() == [200, 200, 50]
    result = annotated(made, planted([2000, 200, 50], fold=1.5, seed=1))
    assert result.tme_confidence.mean() == pytest.approx((result.call == result.label).mean(), abs=0.05)


def test_a_reference_of_one_lineage_labels_no_other(whole_tumour):
    macrophages = whole_tumour[whole_tumour.obs.cell_type == "Macrophage"].copy()
    macrophages.obs["state"] = macrophages[:, "APOE"].X.toarray().ravel() > 5
    made = train(macrophages, "state")
    assert "myeloid" in made.lineages
    assert "fibroblast" not in made.lineages
    result = annotated(made, whole_tumour)
    assert (result.call[result.cell_type == "Fibroblast"] == "unknown").mean() > 0.9
    assert train(macrophages, "state", lineage=["myeloid", "T/NK"]).lineages == ("T/NK", "myeloid")


def test_the_lineage_of_a_rare_label_is_kept(whole_tumour):
    kind = whole_tumour.obs.cell_type
    rows = np.r_[np.tile(np.flatnonzero(kind == "Epithelial"), 4), np.flatnonzero(kind == "Endothelial")[:3]]
    adata = ad.AnnData(whole_tumour.X[rows], var=whole_tumour.var)
    adata.obs["label"] = kind.to_numpy()[rows]
    assert "endothelial" in train(adata, "label", n_genes=100).lineages


def test_lineages_are_those_of_the_labelled_cells_alone(whole_tumour, monkeypatch):
    monkeypatch.setattr("oncoverse.core.expression._rows.MAX_BLOCK_ROWS", 64)  # Some blocks have no label.
    adata = whole_tumour[np.argsort(whole_tumour.obs.cell_type.to_numpy(str))].copy()
    adata.obs["label"] = adata.obs.cell_type.where(adata.obs.cell_type.isin(["Macrophage", "Endothelial"]))
    lineages = train(adata, "label", n_genes=100).lineages
    assert {"myeloid", "endothelial"} <= set(lineages)
    assert lineages == train(adata[adata.obs.label.notna()], "label", n_genes=100).lineages


def test_genes_are_found_under_other_names(tumour, tumour_reference):
    renamed = tumour.copy()
    renamed.var = pd.DataFrame({"symbol": tumour.var_names}, index=np.arange(tumour.n_vars).astype(str))
    assert train(renamed, "sample", n_genes=200, lineage="any").genes == tumour_reference.genes


def test_a_mouse_reference_keeps_mouse_names_and_reads_either_species(tumour):
    mouse = tumour.copy()
    mouse.var = pd.DataFrame(index=[gene.capitalize() for gene in tumour.var_names])
    is_mouse_gene = [gene.upper() in nomenclature("mouse").official for gene in mouse.var_names]
    mouse = mouse[mouse.obs.cell_type != "B_cell", is_mouse_gene].copy()
    made = train(mouse, "cell_type", n_genes=200, lineage="any")
    assert set(made.genes) <= set(mouse.var_names)
    for query in (mouse, tumour):
        result = annotated(made, query)
        assert (result.call == result.cell_type.astype(str)).mean() > 0.95


def test_cells_that_are_left_out_are_counted(cells):
    labels = cells.obs.label.to_numpy(object)
    labels[:7] = [None, None, "unknown", "rare", "rare", "type 0", ""]
    cells.obs["label"] = labels
    cells.X = sparse.csr_matrix(sparse.diags(np.arange(120) != 5, dtype="f4") @ cells.X)
    with pytest.warns(OncoverseWarning, match=r"too few cells.*'rare' \(2\)"):
        made = train(cells, "label")
    assert made.labels == ["type 0", "type 1", "type 2"]
    by_reason = made.tables["dropped"].groupby("reason").n_cells.sum().to_dict()
    assert by_reason == {"no label": 4, "fewer than 3 cells": 2, "no expression": 1}
    assert (made.origin["n_cells"], made.origin["n_dropped"]) == (113, 7)


def test_numbers_are_read_as_names(cells):
    cells.obs["cluster"] = cells.obs.label.str[-1].astype(int) * 5
    assert train(cells, "cluster").labels == ["0", "5", "10"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_key": None}, "Give label_key"),
        ({"label_key": "nope"}, "not a column"),
        ({"label_key": "one"}, "two or more labels"),
        ({"label_key": "barcode"}, "With too few cells: '0'"),
        ({"label_key": "score"}, "fractions"),
        ({"method": "svm"}, "method must"),
        ({"gene_selection": "hrg"}, "is for method='sccancer2'"),
        ({"n_genes": 0}, "n_genes must"),
        ({"n_genes": 10**5}, "at most 5,000"),
        ({"lineage": "T cells"}, "lineage must"),
        ({"lineage": []}, "lineage must"),
        ({"name": ""}, "name must"),
        ({"folds": 1}, "folds must"),
        ({"folds": 5, "sample_key": "patient"}, "from 2 to 4"),
        ({"sample_key": "one"}, "two or more"),
        ({"label_key": "half", "sample_key": "half"}, "Without fold 1"),
        ({"markers": {"x": ["NOSUCHGENE"]}}, "match no gene"),
    ],
)
def test_bad_input_is_named(cells, options, message):
    cells.obs = cells.obs.assign(
        one="T", barcode=cells.obs_names, score=np.linspace(0, 1, 120), half=[0, 1] * 60
    )
    with pytest.raises(InputError, match=message):
        train(cells, **{"label_key": "label"} | options)


def test_too_many_labels_are_refused():
    adata = planted([201, 402], n_genes=40)
    adata.obs["label"] = np.arange(603) // 3
    with pytest.raises(InputError, match="201 labels"):
        train(adata, "label")


def test_cells_without_noise_train():
    adata = ad.AnnData(np.repeat(np.float32([[9, 1, 0, 2], [0, 1, 9, 2]]), 3, axis=0))
    adata.obs["label"] = list("aaabbb")
    assert annotated(train(adata, "label"), adata).call.tolist() == list("aaabbb")


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2).filter(lambda x: len(set(x)) > 1)
)
def test_metrics_match_scikit_learn(pairs):
    truth, calls = np.array(pairs).T
    ours = summarise(metrics.confusion_matrix(truth, calls, labels=range(5))[:4])
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(truth, calls))
    assert ours["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, calls))
    assert ours["macro_f1"] == pytest.approx(
        metrics.f1_score(truth, calls, labels=np.unique(truth), average="macro")
    )


@given(st.lists(st.integers(0, 8), min_size=1), st.integers(2, 5))
def test_samples_stay_whole_and_fill_every_fold_they_can(groups, n_folds):
    folds = grouped_folds(np.array(groups), n_folds)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(n_folds, len(set(groups)))


@pytest.mark.parametrize("method", ["linear", "sccancer2"])
def test_a_held_out_patient_is_scored_as_by_training_without_it(method):
    adata = planted([120, 120, 60, 12], fold=1.8)
    adata.obs.loc[adata.obs.label == "type 3", "patient"] = "a"
    options = {"method": method, "n_genes": 60}
    tables = train(adata, "label", sample_key="patient", **options).tables
    is_held = adata.obs.patient == "a"
    result = annotated(train(adata[~is_held], "label", **options), adata[is_held])
    row = tables["validation"].set_index("held_out").loc["a"]
    assert row.accuracy == pytest.approx((result.call == result.label).mean())
    assert (row.n_cells, row.n_unlearnt) == (is_held.sum(), 12)
    assert tables["labels"].recall.iloc[3] == 0
    assert tables["confusion"].n_cells.sum() == tables["validation"].n_cells[0] == adata.n_obs


def test_the_confusion_plot_shows_each_label_s_shares(cells, reference):
    cells.obs["label"] = cells.obs.label.replace({"type 2": "$x^$"})
    made = train(cells, "label", folds=3)
    ax = subtype.pl.confusion(made)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(np.diag(ax.images[0].get_array()), 100 * made.tables["labels"].recall)
    assert [text.get_text() for text in ax.get_xticklabels()] == [*made.labels, "unknown"]
    plt.close(ax.figure)
    with pytest.raises(InputError, match="folds=5"):
        subtype.pl.confusion(reference)


def test_real_subtypes_beat_a_linear_svm(shared, normalised):
    adata = ad.read_h5ad(shared / "subtype/cells/wu2021_breast_cid4465.h5ad")
    adata = normalised(adata[(adata.obs.lineage == "fibroblast") & (adata.obs.subtype != "Cycling PVL")])
    known, new = adata[::2].copy(), adata[1::2].copy()
    theirs = LinearSVC(random_state=0).fit(known.X, known.obs.subtype).predict(new.X)
    ours = annotated(train(known, "subtype"), new).call
    f1 = [metrics.f1_score(new.obs.subtype, calls, average="macro") for calls in (ours, theirs)]
    assert f1[0] > f1[1] + 0.02


def test_profiles_label_the_cells_of_another_study(shared):
    states = {
        "Myeloid_c3_cDC1_CLEC9A": "tDC1",
        "Myeloid_c11_cDC2_CD1C": "tDC2",
        "Myeloid_c4_DCs_pDC_IRF7": "tpDC",
    }
    table = pd.read_csv(shared / "subtype/centroids/wu2021_breast.tsv.gz", sep="\t", index_col=0)
    table = table[list(states)].rename(columns=states)
    made = train(table)
    assert (made.name, made.origin["source"], made.lineages[-1]) == ("profiles", "profiles", "myeloid")
    result = annotated(made, ad.read_h5ad(shared / "subtype/cells/zilionis2019_lung_dc.h5ad"))
    assert (result.call == result.subtype.astype(str))[result.subtype != "tDC3"].mean() > 0.85
    with pytest.raises(ScaleError, match="look logged"):
        train(np.log2(table + 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.T, "Transpose"),
        (lambda table: table.iloc[:, :1], "2 to 200 labels"),
        (lambda table: table.reset_index(), "index_col=0"),
        (lambda table: table.reset_index(drop=True), "must name the genes"),
        (lambda table: table.assign(b=0), r"\['b'\] are all zero"),
        (lambda table: table.assign(b=np.nan), "NaN"),
        (lambda table: table - 2, "logged or scaled"),
        (lambda table: table.set_axis(["a", "a"], axis=1), "Two profiles"),
    ],
)
def test_bad_profiles_are_named(change, message):
    table = pd.DataFrame({"a": [1.0, 50, 3], "b": [40.0, 1, 3]}, index=["CD3D", "MS4A1", "ACTB"])
    with pytest.raises(InputError, match=message):
        train(change(table))
