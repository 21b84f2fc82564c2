"""The tables of DriverPower and eMET, and binned counts. pandas with PyTables is the oracle for HDF5."""

import pickle

import h5py
import mudata
import numpy as np
import pandas as pd
import pytest

from oncoverse import bmr
from oncoverse.bmr._features import feature_tables, hdf5
from oncoverse.bmr._slots import cohort_of
from oncoverse.core.errors import InputError, OncoverseWarning

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")  # The oracle does.

TP53, TERT = "gc19_pc.cds::gencode::TP53::ENSG1", "gc19_pc.promCore::gencode::TERT::ENSG2"
IDS = pd.Index(["bin1", TP53, "007", TERT], name="binID")
RESPONSE = pd.DataFrame(
    {"length": [900, 1200, 50, 300], "nMut": [3, 9, 0, 4], "nSample": [2, 8, 0, 4], "N": 20}, IDS
)
FEATURES = pd.DataFrame(
    {"GERP": [0.1, np.nan, 3, -4], "peaks": [1, 2, 3, 4], "E1-H3K4me3": [5.5, 6, 7, 8]}, IDS
)


@pytest.fixture(autouse=True)
def _small_slabs(monkeypatch):
    monkeypatch.setattr(hdf5, "SLAB_VALUES", 7)
    monkeypatch.setattr(feature_tables, "FRAME_ROWS", 2)


def assert_holds(mdata, ids=IDS):
    features = pd.concat([adata.to_df() for adata in mdata.mod.values()])
    obs = pd.concat([adata.obs for adata in mdata.mod.values()])
    assert sorted(obs.index) == sorted(ids)
    assert list(features) == list(FEATURES)
    np.testing.assert_array_equal(features.loc[ids], FEATURES.loc[ids].astype(np.float32))
    np.testing.assert_array_equal(
        obs.loc[ids, ["length", "n_mutations", "n_donors"]], RESPONSE.loc[ids].iloc[:, :3]
    )
    assert cohort_of(mdata).n_donors == 20


def saved(frame, path, **options):
    frame.to_hdf(path, key="X", **options) if path.suffix == ".h5" else frame.to_csv(path, sep="\t")
    return path


@pytest.mark.parametrize("form", ["frame", "x.h5", "x.tsv", "streamed.tsv.gz"])
def test_every_form_gives_the_same(tmp_path, monkeypatch, form):
    monkeypatch.setattr(feature_tables, "STREAMED_BYTES", 0 if "streamed" in form else 2**20)
    parts = [FEATURES.iloc[:0:-1], FEATURES.iloc[:1, ::-1]]
    features = (
        parts if form == "frame" else [saved(part, tmp_path / f"{at}{form}") for at, part in enumerate(parts)]
    )
    mdata = bmr.io.read_tables(
        [saved(RESPONSE[:2], tmp_path / "y.tsv"), RESPONSE[2:].reset_index()], features
    )
    assert_holds(mdata)
    genes = {kind: list(adata.obs["gene"]) for kind, adata in mdata.mod.items()}
    assert genes == {"cds": ["TP53"], "promoter": ["TERT"], "intergenic": ["", ""]}
    assert list(mdata["cds"].var["group"]) == ["conservation", "other", "epigenetic marks"]


@pytest.mark.parametrize("form", ["hdf5", "tsv"])
def test_written_tables_come_back_and_open_in_pandas(tmp_path, form):
    response = {"my sites": RESPONSE[:2], "intergenic": RESPONSE[2:]}
    bmr.io.read_tables(response, FEATURES, groups={"peaks": "mine"}).write_h5mu(tmp_path / "m.h5mu")
    bmr.io.write_tables(mudata.read_h5mu(tmp_path / "m.h5mu"), tmp_path / "out", format=form)
    again = bmr.io.read_tables(tmp_path / "out")
    assert_holds(again)
    assert list(again["my_sites"].obs["gene"]) == ["", "TP53"]
    assert again["intergenic"].var.loc["peaks", "group"] == "mine"

    path = tmp_path / f"out/test_feature.{form}"
    theirs = pd.read_hdf(path, "X") if form == "hdf5" else pd.read_csv(path, sep="\t", index_col="binID")
    pd.testing.assert_frame_equal(theirs, FEATURES[:2], check_dtype=False)
    theirs = pd.read_csv(
        tmp_path / "out/test_y.tsv", sep="\t", index_col="binID", usecols=["binID", *RESPONSE]
    )
    pd.testing.assert_frame_equal(theirs, RESPONSE[:2])


def test_plain_ids_in_driverpowers_test_table_are_elements(tmp_path):
    saved(RESPONSE[2:], tmp_path / "train_y.tsv")
    saved(RESPONSE[:2], tmp_path / "test_y.tsv")
    found = {kind: list(adata.obs_names) for kind, adata in bmr.io.read_tables(tmp_path).mod.items()}
    assert found == {"element": ["bin1"], "cds": [TP53], "promoter": [TERT], "intergenic": ["007"]}


def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path):
    mdata = bmr.io.read_tables(RESPONSE, FEATURES)
    bmr.io.write_tables(mdata, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    mdata["intergenic"].obs["n_mutations"] += 1
    with pytest.raises(InputError, match=r"test_feature\.hdf5.*other tables"):
        bmr.io.write_tables(mdata, tmp_path, format="tsv")
    mdata["cds"].obs["gene"] = "two\tfields"
    with pytest.raises(InputError, match="has a tab"):
        bmr.io.write_tables(mdata, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_hdf5_is_read_without_unpickling(tmp_path, monkeypatch):
    path = saved(FEATURES, tmp_path / "x.h5", complevel=1)
    with h5py.File(path) as file:
        assert pickle.loads(file["X/axis0"].attrs["name"]) is None  # pandas does keep pickles here.
    monkeypatch.setattr(pickle, "loads", pytest.fail)
    assert_holds(bmr.io.read_tables(RESPONSE, path))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FEATURES, {"format": "table"}, "format 'table'"),
        (FEATURES.assign(note="x"), {}, "'note' does not hold"),
    ],
)
def test_hdf5_that_needs_pickle_is_refused(tmp_path, frame, options, message):
    with pytest.raises(InputError, match=message):
        bmr.io.read_tables(RESPONSE, saved(frame, tmp_path / "x.h5", **options))


def test_rows_that_do_not_match_are_counted():
    response = pd.concat([RESPONSE, RESPONSE[2:3].rename({"007": "empty"}).assign(length=0)])
    with pytest.warns(OncoverseWarning, match="1 cds.*1 other ids, such as 'p53'"):
        mdata = bmr.io.read_tables(response, FEATURES.rename({TP53: "p53"}))
    assert_holds(mdata, IDS.drop(TP53))
    assert dict(mdata.uns["ledger"].to_numpy()) == {"kept": 3, "no row of features": 1, "length is zero": 1}
    assert list(mdata.uns["tables"]["dropped"]["element"]) == [TP53, "empty"]


@pytest.mark.parametrize(
    ("response", "features", "message"),
    [
        (RESPONSE.drop(columns="N"), None, "n_donors="),
        (RESPONSE.assign(N=[20, 20, 21, 20]), None, "line 4.*one cohort"),
        (RESPONSE.assign(nMut=[3, 9.5, 0, 4]), None, "line 3.*not a whole number"),
        (RESPONSE.assign(nSample=5), None, "line 2.*more than nMut"),
        (RESPONSE.iloc[[0, 1, 0]], None, "line 4.*earlier row"),
        (RESPONSE, FEATURES.add_prefix("x", axis=0), "No row is left.*'xbin1'"),
        (RESPONSE, [FEATURES, FEATURES[:1]], "second row"),
        (RESPONSE, [FEATURES[:2], FEATURES[2:].drop(columns="GERP")], "differ in 1 features"),
    ],
)
def test_bad_tables_stop(tmp_path, response, features, message):
    with pytest.raises(InputError, match=message):
        bmr.io.read_tables(saved(response, tmp_path / "y.tsv"), features)


def test_a_streamed_table_names_its_bad_row(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_tables, "STREAMED_BYTES", 0)
    with pytest.raises(InputError, match=r"x\.tsv.*line 4.*'high'"):
        bmr.io.read_tables(RESPONSE, saved(FEATURES.assign(GERP=[1, 2, "high", 4]), tmp_path / "x.tsv"))


def test_bins_are_placed_added_up_and_accounted_for(tmp_path):
    table = pd.DataFrame(
        {"chr": ["2", "1", "Un"], "start": [0, 50, 0], "end": [100, 150, 9], "A": [1, 2, 3], "B": 10}
    )
    options = {"genome": {"chr1": 120, "chr2": 500}, "n_donors": 5}
    bmr.io.read_bins(table, counts=["a", "B"], **options).write_h5mu(tmp_path / "m.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "m.h5mu")
    assert mdata["bins"].obs["n_mutations"].to_dict() == {"chr2:0-100": 11, "chr1:50-120": 12}
    assert list(mdata["bins"].obs["length"]) == [100, 70]
    assert list(mdata.uns["ledger"]["n_rows"]) == [2, 1]
    assert cohort_of(mdata).types["bins"].n_donors is None
    with pytest.raises(InputError, match="A, B; got 'C'"):
        bmr.io.read_bins(table, counts="C", **options)
    with pytest.raises(InputError, match="earlier row"):
        bmr.io.read_bins(pd.concat([table, table]), counts="A", **options)


def test_the_real_tables_of_driverpower(shared):
    response, features = (
        shared / f"bmr/driverpower/{name}.tsv.gz" for name in ("CNS-Medullo_cds_result", "cds_features")
    )
    mdata = bmr.io.read_tables(response, features, n_donors=142)
    cds, theirs = mdata["cds"], pd.read_csv(features, sep="\t", index_col="binID")
    assert mdata.uns["ledger"]["n_rows"].sum() == 20_185
    assert cds.obs.set_index("gene").loc["PTCH1"].tolist() == [4544, 22, 19]
    np.testing.assert_array_equal(cds.X, theirs.loc[cds.obs_names].astype(np.float32))
