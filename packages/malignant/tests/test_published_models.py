import logging
import os
import pickle
import warnings

import anndata as ad
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

from oncoverse import malignant
from oncoverse.core.errors import DownloadError, InputError
from oncoverse.core.genes._nomenclature import nomenclature
from oncoverse.malignant._models import published
from oncoverse.malignant._models.joblib_format import Described, read_joblib
from oncoverse.malignant._models.loess import loess
from oncoverse.malignant._models.xgboost_format import read_binary, read_json

MODELS = ["scmalignantfinder", "sccancer2"]
# Every 25th cell of `tumour`, and the sum over all, by XGBoost on the matrix from Seurat 4.3.0:
#   o <- CreateSeuratObject(x); o$mito <- PercentageFeatureSet(o, "^MT-")
#   o <- FindVariableFeatures(NormalizeData(o), nfeatures = 5000)
#   ScaleData(o, vars.to.regress = c("nCount_RNA", "mito"))
SEURAT_SCORES = [0.141446, 0.502455, 0.305428, 0.894443, 0.041288, 0.050264]
SEURAT_SCORES += [0.689715, 0.022864, 0.763353, 0.882039, 0.892741, 0.818216]
SEURAT_SUM = 157.904096


@pytest.fixture
def cached(shared, monkeypatch):
    """The shared copies are laid out as the cache is."""
    monkeypatch.setenv("ONCOVERSE_CACHE", str(shared / "downloads"))


def scores(adata, model, **options):
    malignant.tl.classify(adata, model=model, **options)
    return adata.obs["malignancy_score"].to_numpy()


@pytest.fixture(scope="module")
def unpickled(shared):
    folder = shared / "downloads/scmalignantfinder"
    with warnings.catch_warnings(action="ignore"):  # It is from an older scikit-learn.
        return joblib.load(folder / "model.joblib"), (folder / "ordered_feature.tsv").read_text().split()


def dense(adata):
    return pd.DataFrame(adata.X.toarray().astype(float), columns=adata.var_names)


def finder_input(counts, genes):
    table = dense(counts)
    return (table.div(table.sum(axis=1), axis=0) * 1e4).reindex(columns=genes, fill_value=0)


def finder_oracle(counts, unpickled):
    regression, genes = unpickled
    return regression.predict_proba(finder_input(counts, genes).to_numpy())[:, 1]


# Wu has two columns of one gene, PER1; Li spells 44 of the model's genes by other names.
@pytest.mark.parametrize("name", ["subtype/cells/wu2021_breast_cid4465", "malignant/li2017_normal_colon"])
def test_scmalignantfinder_equals_its_own_classifier(cached, shared, unpickled, normalised, name):
    counts = ad.read_h5ad(shared / f"{name}.h5ad")[:250].copy()
    expected = finder_oracle(counts, unpickled)
    for adata in (counts, normalised(counts)):
        np.testing.assert_allclose(scores(adata, "scMalignantFinder"), expected, atol=1e-5, rtol=0)
        assert adata.obs["malignancy"].tolist() == np.where(expected > 0.5, "malignant", "normal").tolist()


@pytest.mark.parametrize(
    "tumour_in_any_form",
    ["dense", "csr-unsorted", "backed-csr", "pooled-scales", "cut-with-raw"],
    indirect=True,
)
def test_other_forms_give_the_authors_scores(cached, tumour, tumour_in_any_form, unpickled):
    found = scores(tumour_in_any_form, "scmalignantfinder")
    np.testing.assert_allclose(found, finder_oracle(tumour, unpickled), atol=1e-5, rtol=0)
    found = scores(tumour_in_any_form, "SCCANCER2")
    np.testing.assert_allclose(found[::25], SEURAT_SCORES, atol=2e-6)
    assert found.sum(dtype=float) == pytest.approx(SEURAT_SUM, abs=1e-4)


def test_sccancer2_regresses_out_depth_and_mitochondrial_share(cached, shared):
    adata = ad.read_h5ad(shared / "subtype/cells/wu2021_breast_cid4465.h5ad")[::8]
    adata = adata[:, np.argsort(-adata.X.getnnz(axis=0))[:5000]].copy()  # So that every gene is variable.
    counts = dense(adata)
    totals, mitochondrial = counts.sum(axis=1), counts.filter(regex="^MT-").sum(axis=1)
    assert mitochondrial.std() > 0
    design = np.column_stack([np.ones(len(counts)), totals, mitochondrial / totals])
    logged = np.log1p(counts.div(totals, axis=0) * 1e4)
    residuals = logged - design @ np.linalg.lstsq(design, logged, rcond=None)[0]
    folder = shared / "malignant/published/scCancer2"
    genes = pd.read_csv(folder / "genes-scRNA-tcga-sorted.txt", sep="\t")["0"]
    features = (residuals / residuals.std()).clip(upper=10).reindex(columns=genes).fillna(0)
    features, booster = (
        xgboost.DMatrix(features.to_numpy()),
        xgboost.Booster(model_file=folder / "sc_xgboost.json"),
    )
    expected = booster.predict(features)
    np.testing.assert_allclose(scores(adata, "sccancer2"), expected, atol=1e-5)

    paths = pd.DataFrame(
        booster.predict(features, pred_contribs=True, approx_contribs=True)[:, :-1], columns=genes
    )
    gap = paths[expected > 0.5].mean() - paths[expected <= 0.5].mean()
    table = adata.uns["malignancy"]["genes"]
    np.testing.assert_allclose(table.contribution, gap[table.gene], atol=1e-5)
    assert table.gene[0] == gap.abs().idxmax()


def test_linear_contributions_are_weight_times_difference(cached, tumour, unpickled):
    is_malignant = scores(tumour, "scmalignantfinder") > 0.5
    values = finder_input(tumour, unpickled[1])
    gap = (values[is_malignant].mean() - values[~is_malignant].mean()) * unpickled[0].coef_[0]
    table = tumour.uns["malignancy"]["genes"]
    np.testing.assert_allclose(table.contribution, gap[table.gene], atol=1e-5)
    assert table.gene[0] == gap.abs().idxmax()


def test_loess_equals_r():
    """i <- 1:400; x <- round(log(i) * 7) / 7; loess(sin(x * 2) + cos(i) ~ x, span = 0.3)$fitted"""
    i = np.arange(1, 401)
    x = np.round(np.log(i) * 7) / 7
    expected = [
        0.959356140586,
        -0.45860552878,
        0.608373620289,
        0.285063219852,
        -0.981576318736,
        -0.536646550967,
    ]
    np.testing.assert_allclose(loess(x, np.sin(x * 2) + np.cos(i), 0.3)[[0, 4, 29, 99, 249, 399]], expected)


def test_a_sample_scores_the_same_alone_or_pooled(cached, whole_tumour):
    pooled = whole_tumour[np.random.default_rng(0).permutation(whole_tumour.n_obs)].copy()
    together = scores(pooled, "sccancer2", sample_key="sample", n_jobs=3)
    for rows in pooled.obs.groupby("sample", observed=True).indices.values():
        np.testing.assert_array_equal(scores(pooled[rows].copy(), "sccancer2", n_jobs=1), together[rows])
    assert not np.allclose(scores(pooled, "sccancer2"), together, atol=0.05)


def test_tpm_is_not_turned_into_counts_for_some_cells_only(cached, shared):
    """Seurat 4.3.0, run as above, gives this file an AUROC of 0.8374."""
    from sklearn.metrics import roc_auc_score

    adata = ad.read_h5ad(shared / "malignant/tirosh2016_oligodendroglioma.h5ad")
    assert roc_auc_score(adata.obs["malignant"], scores(adata, "sccancer2")) == pytest.approx(
        0.8374, abs=1e-4
    )


@pytest.mark.parametrize("model", MODELS)
def test_only_an_empty_cell_is_uncertain_and_it_changes_no_other(cached, tumour, model):
    expected = scores(tumour, model)
    empty = ad.AnnData(sparse.csr_matrix((1, tumour.n_vars), dtype=np.float32), var=tumour.var)
    adata = ad.concat([empty, tumour])
    np.testing.assert_array_equal(scores(adata, model), [np.nan, *expected])
    assert np.flatnonzero(adata.obs["malignancy"] == "uncertain").tolist() == [0]


@pytest.mark.parametrize("model", MODELS)
def test_ensembl_ids_are_resolved(cached, tumour, model):
    id_of = {symbol: name for name, symbol in nomenclature("human").ids.items()}
    adata = tumour[:, tumour.var_names.isin(list(id_of))].copy()
    expected = scores(adata, model)
    adata.var_names = adata.var_names.map(id_of)
    assert np.corrcoef(scores(adata, model), expected)[0, 1] > 0.98


def test_too_small_or_too_many_samples_are_refused(cached, whole_tumour):
    adata = ad.concat([whole_tumour, whole_tumour], index_unique="-")
    adata.obs["part"], adata.obs["cell"] = ["tiny"] * 3 + ["rest"] * 1597, adata.obs_names
    for key, message in (("part", r"fewer in \['tiny'\]"), ("cell", "limit is 1,000")):
        with pytest.raises(InputError, match=message):
            malignant.tl.classify(adata, model="sccancer2", sample_key=key)
    assert "malignancy" not in adata.obs


@pytest.mark.parametrize(("model", "licence"), [("scmalignantfinder", "CC BY-NC-ND"), ("sccancer2", "MIT")])
def test_files_are_downloaded_once_and_results_save_and_plot(mirror, tumour, tmp_path, model, licence):
    np.testing.assert_array_equal(scores(tumour, model), scores(tumour, model))
    assert len(mirror) == 2
    tumour.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    assert licence in saved.uns["malignancy"]["licence"]
    assert saved.uns["malignancy"]["params"]["model"] == model
    assert len(malignant.pl.genes(saved).patches) == 20
    plt.close("all")


def test_the_licence_is_shown_at_every_use(cached, tumour, caplog):
    with caplog.at_level(logging.WARNING, "oncoverse"):
        scores(tumour, "scmalignantfinder"), scores(tumour, "scmalignantfinder")
    assert sum("non-commercial" in message for message in caplog.messages) == 2


def test_pins_are_those_of_the_manifest(shared):
    manifest = pd.read_csv(shared / "downloads/manifest.tsv", sep="\t", index_col=0)
    for name in ("FINDER_WEIGHTS", "FINDER_GENES", "SCCANCER_WEIGHTS", "SCCANCER_GENES"):
        download = getattr(published, name)
        assert manifest.loc[download.name].tolist()[:2] == [download.url, download.sha256]


def test_a_file_with_the_wrong_hash_is_never_parsed(serving, tumour, tmp_path, monkeypatch):
    (tmp_path / "scmalignantfinder").mkdir()
    joblib.dump({"coef_": np.zeros(3)}, tmp_path / "scmalignantfinder/model.joblib")
    monkeypatch.setattr(published, "read_joblib", lambda _: pytest.fail("It was parsed."))
    with serving(tmp_path) as (address, _):
        monkeypatch.setenv("ONCOVERSE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("ONCOVERSE_MIRROR", address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(DownloadError):
            scores(tumour, "scmalignantfinder")


def test_reading_a_pickle_calls_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    described = read_joblib(pickle.dumps(MakesAFolder(), protocol=4))
    assert described == Described(f"{os.mkdir.__module__}.mkdir", (str(tmp_path / "made"),))
    assert not (tmp_path / "made").exists()
    with pytest.raises(ValueError, match="opcode GLOBAL"):
        read_joblib(pickle.dumps(MakesAFolder(), protocol=2))


def test_the_old_binary_format_reads_as_its_json(shared):
    folder = shared / "malignant/published/scCancer2"
    binary = (folder / "sc_xgboost.model").read_bytes()
    np.testing.assert_equal(read_binary(binary), read_json((folder / "sc_xgboost.json").read_bytes()))
    for damaged, message in (
        (binary[:5000], "smaller than"),
        (binary.replace(b"gbtree", b"linear"), "not a"),
    ):
        with pytest.raises(ValueError, match=message):
            read_binary(damaged)
