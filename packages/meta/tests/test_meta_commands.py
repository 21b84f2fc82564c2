"""Each command gives what the Python calls give, or one line that says why not."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import oncoverse
from oncoverse import bmr, malignant, spatial, survival
from oncoverse.cli import _matrices, _stores
from oncoverse.cli.__main__ import main
from oncoverse.cli._download import catalogue
from oncoverse.cli._messages import with_flags
from oncoverse.core.report import Section

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Section, "figure", lambda *_, **__: None)  # Slow, and tested with the reports.
    monkeypatch.delenv("ONCOVERSE_DEBUG", raising=False)


@pytest.fixture
def run(capsys):
    def run(line):
        status, said = main(line.split()), capsys.readouterr()
        assert status == 0, said.err
        return said

    return run


@pytest.fixture
def refusal(capsys):
    def refusal(line):
        before = set(Path().iterdir())
        assert main(line.split()) != 0
        (said,) = capsys.readouterr().err.splitlines()
        assert set(Path().iterdir()) == before
        assert "Unexpected" not in said
        return said

    return refusal


def table(name):
    return pd.read_parquet(f"out/parquet/{name}.parquet")


def test_help_and_version_import_no_analysis(run):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "oncoverse.cli", "--help"], capture_output=True, text=True
    )
    assert "drivers" in done.stdout
    assert not re.search(r"\b(numpy|pandas|anndata)\b", done.stderr)
    assert f"oncoverse-bmr {bmr.__version__}" in run("--version").out
    assert all(hasattr(oncoverse, name) for name in dir(oncoverse))


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_cells_keeps_the_data_and_adds_the_results(suffix, tumour, scaled_tumour, run):
    adata = scaled_tumour[:120].copy()
    adata.layers["counts"], adata.obsp["graph"] = tumour.X[:120], sparse.eye(120, format="csr")
    adata.obs["=note"] = "SEPT2"
    getattr(adata, f"write_{suffix}")(f"in.{suffix}")
    said = run(f"cells in.{suffix} -o out --sample-key sample").err

    saved, source = (getattr(ad, f"read_{suffix}")(f"{stem}.{suffix}") for stem in ("out/cells", "in"))
    assert "malignancy" not in source.obs
    malignant.tl.classify(adata, sample_key="sample")
    for found in (saved.obs, table("cells"), pd.read_csv("out/cells.csv")):
        np.testing.assert_array_equal(np.float32(found["malignancy_score"]), adata.obs["malignancy_score"])
    np.testing.assert_array_equal(saved.X, adata.X)
    assert {"counts", "graph", "tme_labels"} <= {*saved.layers, *saved.obsp, *saved.obsm}
    assert set(pd.read_csv("out/cells.csv")["'=note"]) == {"'SEPT2"}
    assert set(table("cells")["=note"]) == {"SEPT2"}
    assert said.splitlines()[0].removeprefix("oncoverse: ") in Path("out/log.txt").read_text()
    assert all(
        "Left out: " in Path(f"out/{name}.html").read_text("utf-8") for name in ("malignant", "subtype")
    )


def test_every_matrix_of_a_store_stays_on_disk(tumour):
    tumour.layers["counts"], tumour.raw = tumour.X, tumour
    tumour.write_h5ad("in.h5ad")
    with _stores.backed(Path("in.h5ad")) as adata:
        assert all(isinstance(x, ad.abc.CSRDataset) for x in (adata.X, adata.layers["counts"], adata.raw.X))


def dense(adata):
    """`to_df` takes seconds on a wide sparse matrix."""
    return pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)


def assert_same(adata, expected):
    np.testing.assert_array_equal(adata.X.toarray(), expected.to_numpy())
    assert (list(adata.obs_names), list(adata.var_names)) == (list(expected.index), list(expected.columns))


def write_10x(adata, folder, version, end):
    folder.mkdir(parents=True)
    opener = gzip.open if end else open
    kind = "\tGene Expression" * (version == 3)
    genes = "".join(f"id{at}\t{gene}{kind}\n" for at, gene in enumerate(adata.var_names))
    for name, text in (("features" if kind else "genes", genes), ("barcodes", "\n".join(adata.obs_names))):
        with opener(folder / f"{name}.tsv{end}", "wt") as file:
            file.write(text)
    with opener(folder / f"matrix.mtx{end}", "wb") as file:
        io.mmwrite(file, adata.X.T)


@pytest.mark.parametrize("end", ["", ".gz"])
@pytest.mark.parametrize(
    ("version", "inner"), [(2, "outs/filtered_gene_bc_matrices/hg19"), (3, "outs/filtered_feature_bc_matrix")]
)
def test_10x_folders(version, inner, end, tumour):
    write_10x(few := tumour[:5, :200], Path("run", inner), version, end)
    for path in (Path("run"), Path("run", inner), Path("run", inner, f"matrix.mtx{end}")):
        assert_same(_matrices.read_matrix(path, None, Path()), dense(few))


def test_raw_counts_are_read_as_asked_with_a_warning(tumour, caplog):
    write_10x(tumour[:2, :9], Path("filtered_gene_bc_matrices/hg19"), 2, "")
    write_10x(tumour[:5, :9], Path("raw_gene_bc_matrices/hg19"), 2, "")
    assert _matrices.read_matrix(Path("filtered_gene_bc_matrices"), None, Path()).n_obs == 2
    assert not caplog.text
    assert _matrices.read_matrix(Path("raw_gene_bc_matrices"), None, Path()).n_obs == 5
    assert "empty droplets" in caplog.text


def test_cells_with_copy_number(whole_tumour, run):
    whole_tumour.copy().write_h5ad("in.h5ad")
    run("cells in.h5ad -o out --copy-number --no-anndata")
    assert (
        table("copy_number_samples")["n_aneuploid"].sum()
        == table("cells")["cnv_call"].eq("aneuploid").sum()
        > 0
    )
    assert not Path("out/cells.h5ad").exists()


def test_cells_from_a_10x_file(shared, run):
    run(f"cells {shared}/spatial/spaceranger_tnbc_396A/filtered_feature_bc_matrix.h5 -o out --sample A1")
    assert table("calls")["sample"].tolist() == ["A1"]
    assert ad.read_h5ad("out/cells.h5ad").n_obs == len(table("cells")) == 554


@pytest.mark.parametrize("has_gene_rows", [True, False])
def test_text_is_the_same_in_pieces(has_gene_rows, tumour, monkeypatch):
    counts = dense(tumour[:, np.argsort(-np.ravel(tumour.X.sum(axis=0)))[:290]])
    counts.columns = [*counts.columns[:-1], counts.columns[0]] if has_gene_rows else counts.columns
    text = "My counts\n\n" + (counts.T if has_gene_rows else counts).astype(int).to_csv(sep=";")
    Path("in.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    sizes = []

    def read(path, **options):
        sizes.append((adata := survival.io.read_expression(path, **options)).X.size)
        return adata

    monkeypatch.setattr(_matrices, "CHUNK_BYTES", 1)
    monkeypatch.setattr(_matrices, "read_expression", read)
    adata = _matrices.read_matrix(Path("in.csv.gz"), None, Path())
    assert sparse.issparse(adata.X)
    assert max(sizes) < 0.6 * counts.size
    assert_same(adata, counts)


def test_spatial_drops_failed_spots_and_says_so(shared, run):
    folder = shared / "spatial/spaceranger_tnbc_396A"
    assert "fail QC" in run(f"spatial {folder} -o out").err
    slide = spatial.io.read_spaceranger(folder)
    spatial.pp.qc(slide)
    page = Path("out/spatial.html").read_text("utf-8")
    assert "472 (85.2%) of 554 spots pass quality control. Those that fail were dropped." in page
    assert "<li>Dropped 82 spots" in page
    assert "when it was analysed" not in page
    assert table("failed_spots")["spot"].tolist() == slide.obs_names[~slide.obs["qc_pass"]].tolist()
    slide = slide[slide.obs["qc_pass"]].copy()
    spatial.tl.malignant_regions(slide)
    np.testing.assert_array_equal(
        ad.read_h5ad("out/spots.h5ad").obs["region_score"], slide.obs["region_score"]
    )


def test_survival_fits_tests_predicts_and_serves(run, refusal, monkeypatch):
    cohorts = survival.datasets.simulated_cohorts((70, 60), n_genes=40, effect=2)
    for name, cohort in cohorts.items():
        cohort.write_h5ad(f"{name}.h5ad")
    cohorts["B"].to_df().T.to_csv("B.tsv", sep="\t")
    clinical = cohorts["B"].obs[["time", "event", "age"]].rename(columns={"time": "span"})
    clinical.rename_axis("sample").to_csv("clinical.csv")
    run(
        "survival fit A.h5ad --validate test=B.tsv,clinical.csv -o out --covariates age"
        " --time-key test=span --event-key event --time-unit days"
    )
    model = survival.tl.fit({"A": cohorts["A"]}, covariates="age")
    survival.tl.predict(cohorts["B"], model)
    expected = cohorts["B"].obs["risk_score"]
    np.testing.assert_allclose(table("risk")["risk_score"], expected, atol=1e-4)
    assert set(table("validation_concordance")["cohort"]) == {"test"}

    assert "Cohort test: 60 patients, read with" in Path("out/log.txt").read_text()
    clinical[["age"]].iloc[::-1].rename(index=str.lower).rename_axis("sample").to_csv("ages.csv")
    run("survival predict out/model.onco B.tsv,ages.csv -o scored")
    np.testing.assert_allclose(pd.read_csv("scored/risk.csv")["risk_score"], expected, atol=1e-4)

    clinical[["age"]].iloc[[0, 0, 1]].rename_axis("sample").to_csv("twice.csv")
    clinical[["age"]].iloc[2:].rename_axis("sample").to_csv("fewer.csv")
    run(f"survival predict out/model.onco B.tsv,{Path.cwd()}/fewer.csv -o fewer")
    assert "<li>fewer.csv lacks 2 of the samples." in Path("fewer/survival.html").read_text("utf-8")
    assert "several rows for 'B1'" in refusal("survival predict out/model.onco B.tsv,twice.csv -o new")
    assert "holds the input" in refusal("survival predict out/model.onco B.tsv -o out --overwrite")
    assert "nope" in refusal("survival fit A.h5ad -o new --time-key nope")
    assert "names no cohort" in refusal("survival fit A.h5ad -o new --time-key Z=time")
    assert "named 'B'" in refusal("survival fit B.h5ad --validate B.tsv -o new")
    assert "B.tsv" in refusal("survival predict B.tsv B.h5ad -o new")

    monkeypatch.setattr("oncoverse.survival._app._server.Server.wait", lambda server: servers.append(server))
    servers = []
    assert "http://127.0.0.1:" in run("serve out/model.onco").out
    monkeypatch.undo()
    servers[0].stop()


def test_serve_names_the_missing_extra(refusal, monkeypatch):
    Path("model.onco").write_text("unread")
    monkeypatch.setattr("oncoverse.survival._app.find_spec", lambda _: None)
    assert "pip install shiny" in refusal("serve model.onco")


def test_drivers(shared, run, refusal):
    genes = pd.read_table(shared / "bmr/elements/pcawg_cds.bed12.gz", header=None, dtype=str)
    genes[genes[0].isin(["chr13", "chr15"])].to_csv("cds.bed", sep="\t", header=False, index=False)
    line = f"drivers {shared}/bmr/exome/tcga_laml.maf.gz --elements cds.bed --n-jobs 1"
    run(f"{line} --genome hg19 --exome -o out")
    pd.testing.assert_series_equal(
        table("drivers")["qvalue"], bmr.get.results(mudata.read_h5mu("out/drivers.h5mu"))["qvalue"]
    )
    assert {"FLT3", "IDH2"} <= set(table("drivers")["gene"][:4])
    assert "hg99" in refusal(f"{line} --genome hg99 -o new")


def test_download_fills_the_cache_once(mirror, run, refusal):
    assert "CC BY-NC-ND" in run("download --list").out
    assert "hallmark" in refusal("download nothing")
    assert not mirror
    run("download tls50 --cache chosen")
    assert mirror == ["/tls50/tls.txt"]
    assert Path("chosen/tls50/tls.txt").is_file()
    run("download --cache chosen")
    assert sorted(mirror) == sorted(f"/{file.name}" for files in catalogue().values() for file in files)


def test_a_failed_download_says_what_to_fetch(mirror, refusal):
    Path("cache").write_text("in the way")
    assert "tls.txt" in refusal("download tls50")


def test_the_catalogue_has_every_pinned_file():
    sources = Path(__file__).parents[2].glob("*/src/**/*.py")
    pinned = {found for path in sources for found in re.findall(r'"([0-9a-f]{64})"', path.read_text("utf-8"))}
    assert len(pinned) > 20
    assert pinned <= {file.sha256 for files in catalogue().values() for file in files}


@pytest.fixture(scope="module")
def bad_files(whole_tumour, tmp_path_factory):
    whole_tumour[:20].copy().write_h5ad(path := tmp_path_factory.mktemp("files") / "in.h5ad")
    files = dict.fromkeys(["in.h5ad", "other.h5", "in.loom"], content := path.read_bytes())
    files |= {"empty.h5ad": b"", "cut.h5ad": content[:9000], "notes/a.txt": b"Hello\n"}
    return files | {"cut.csv.gz": gzip.compress(b"gene,a\nTP53,1\n" * 99)[:-12]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cells none.h5ad -o out", "There is no none.h5ad"),
        ("cells empty.h5ad -o out", "empty.h5ad is empty"),
        ("cells cut.h5ad -o out", "cut.h5ad cannot be read"),
        ("cells cut.csv.gz -o out", "cut.csv.gz"),
        ("cells other.h5 -o out", "Cell Ranger"),
        ("cells in.loom -o out", "Save its RNA as h5ad"),
        ("cells notes -o out", "neither Zarr nor a 10x folder"),
        ("cells notes/a.txt -o out", "holds no table"),
        ("cells in.h5ad -o out --sample-key donor", "--sample-key 'donor' is not a column"),
        ("cells in.h5ad -o out --cluster-key leiden", "--cluster-key 'leiden' is not a column"),
        ("cells in.h5ad -o out --use-raw", "Leave --use-raw out"),
        ("cells in.h5ad -o out --model nope", "nope"),
        ("cells in.h5ad", "--out"),
        ("cells in.h5ad -o out --nope", "--nope"),
        ("spatial in.h5ad -o out", "spatial"),
        ("spatial notes -o out", "Space Ranger"),
        ("survival fit cut.h5ad -o out", "cut.h5ad cannot be read"),
        ("survival fit in.h5ad -o out", "Cohort in:"),
        ("drivers in.h5ad --elements notes/a.txt --genome hg19 -o out", r"in\.h5ad|a\.txt"),
    ],
)
def test_bad_input_is_one_line(line, message, bad_files, refusal):
    Path("notes").mkdir()
    for name, content in bad_files.items():
        Path(name).write_bytes(content)
    assert re.search(message, refusal(line))


def test_arguments_become_flags_but_names_and_paths_do_not():
    flags = {"layer": "--layer", "sample_key": "--sample-key", "images": "--images"}
    text = "No layer in sample_key.csv or ['sample_key']. Pass layer='raw', `sample_key` or images=False."
    expected = (
        "No layer in sample_key.csv or ['sample_key']. Pass --layer 'raw', --sample-key or --no-images."
    )
    assert with_flags(text, flags) == expected
