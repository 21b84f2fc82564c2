"""The readers, and joining what they read."""

import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from oncoverse import survival
from oncoverse.core.errors import InputError
from oncoverse.core.reading import _files, _table
from oncoverse.survival._cohorts import read_cohorts, read_patients, read_profiles

GENES = ["TP53", "EGFR", "MARCH7", "SEPT9", "ACTB", "MYC"]
SAMPLES = [f"S-{number}" for number in range(1, 13)]
LEVELS = pd.DataFrame(np.random.default_rng(0).uniform(2, 12, (6, 12)).round(2), GENES, SAMPLES)
CLINICAL = pd.DataFrame(
    {
        "OS_MONTHS": np.arange(12) + 1.5,
        "OS_STATUS": ["1:DECEASED", "0:LIVING"] * 6,
        "AGE": np.arange(50.0, 62),
    },
    pd.Index(SAMPLES, name="PATIENT_ID"),
)


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.txt"):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write


def tsv(table, **options):
    return table.to_csv(sep="\t", **options)


SAVED_AS = {
    "csv": lambda table: table.to_csv(),
    "semicolons": lambda table: table.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": lambda table: tsv(table, decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "windows": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "title and empty rows": lambda table: (
        "Table 1, final\n\n" + tsv(table).replace("\n", "\n\t\t\n", 3) + "From a paper\n"
    ),
    "comments": lambda table: "#a\tb\tc\td\n#STRING\tNUMBER\tSTRING\tNUMBER\n" + tsv(table),
    "R": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "row numbers": lambda table: table.rename_axis("name").reset_index().to_csv(),
    "units and total": lambda table: (
        tsv(table).replace("\n", "\n" + "\tunit" * table.shape[1] + "\n", 1)
        + "Total"
        + "\t9" * table.shape[1]
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(file, form, monkeypatch):
    monkeypatch.setattr(_table, "CHUNK_CELLS", 30)
    levels = LEVELS.mask(LEVELS.eq(LEVELS.iloc[4, 2]))
    for table in (levels, levels.T):
        found = survival.io.read_expression(file(SAVED_AS[form](table))).to_df()
        pd.testing.assert_frame_equal(found, levels.T.astype("float32"))
    found = survival.io.read_clinical(file(SAVED_AS[form](CLINICAL), "clinical.txt.gz"))
    pd.testing.assert_frame_equal(found[CLINICAL.columns], CLINICAL, check_names=False)


@pytest.mark.parametrize(
    "text",
    [
        tsv(
            LEVELS.set_index([LEVELS.index, pd.RangeIndex(6)]), index_label=["Hugo_Symbol", "Entrez_Gene_Id"]
        ),
        tsv(LEVELS, index_label="sample"),
        "#1.2\n6\t12\n"
        + tsv(
            LEVELS.set_index([[f"{n}_at" for n in range(6)], LEVELS.index]),
            index_label=["Name", "Description"],
        ),
        "#1.3\n6\t12\t0\t1\n" + tsv(LEVELS, index_label="id").replace("\n", "\nage" + "\t50" * 12 + "\n", 1),
        "#1.3\n6\t12\t1\t0\n" + tsv(LEVELS.set_index([LEVELS.index, [1] * 6]), index_label=["id", "is_lm"]),
        tsv(LEVELS.rename({"MARCH7": "7-Mar", "SEPT9": "2021-09-09"})),
        tsv(LEVELS) + "__no_feature" + "\t9000" * 12 + "\n",
    ],
    ids=["cbioportal", "xena", "gct", "gct 1.3", "gct 1.3 with numbers", "dates", "htseq"],
)
def test_kinds_of_expression_file(file, text):
    pd.testing.assert_frame_equal(survival.io.read_expression(file(text)).to_df(), LEVELS.T.astype("float32"))


@pytest.mark.parametrize(
    "text", ['id,a\np,"1,234"\nq,987\n', "id;a\np;1.234\nq;987\n", "#id\ta\np\t1234\nq\t987\n"]
)
def test_thousands_and_a_commented_header(file, text):
    assert survival.io.read_clinical(file(text)).a.tolist() == [1234, 987]


@pytest.mark.parametrize(
    "rows",
    ['p\t"5 cm\t1\nq\tx\t2\nr\ty\t3\n', 'p\tx\t1\nq\t"\t2\nr\t"\t3\n', 'p\tx\t1\nq\t"y\t2\n'],
    ids=["open", "ditto", "last"],
)
def test_a_stray_quotation_mark_is_named(file, rows):
    with pytest.raises(InputError, match="quotation mark"):
        survival.io.read_clinical(file("id\ta\tb\n" + rows))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ('id,a,b\np,"x,\n""y""",1\nq,z,2\n', ['x, "y"', "z"]),
        ("id,a,b\np,1,1\nq,1_2,2\n", ["1", "1_2"]),
        ("id,a,b\nP1,pending,pending\nP2,1,2\nP3,1,2\n", ["pending", "1", "1"]),
        ("id\ta\tb\np\t12.345\t1,2\nq\t1.5\t2,3\n", [12.345, 1.5]),
        ("id,b,a\np,1,x\nq,word,y\n", ["x", "y"]),
    ],
    ids=["line break", "underscore", "no row of units", "lists", "no numbers"],
)
def test_odd_cells_lose_no_row_and_change_no_other(file, text, column, monkeypatch):
    monkeypatch.setattr(_table, "CHUNK_CELLS", 4)
    assert survival.io.read_clinical(file(text)).a.tolist() == column


def test_a_column_that_groups_the_rows_does_not_name_them(file):
    rows = "".join(f"AAAC-{row},{'ab'[row % 2]},{row}\n" for row in range(8))
    table = survival.io.read_clinical(file(",sample,age\n" + rows))
    assert (table.index[1], table["sample"].iloc[1]) == ("AAAC-1", "b")


@pytest.mark.parametrize("has_row_names", [False, True])
def test_biotabs_further_header_rows_are_no_patients(file, has_row_names):
    rows = ["bcr_patient_barcode\tage_at_diagnosis", "CDE_ID:2673794\tCDE_ID:2006657", "TCGA-05-4244\t70"]
    rows = [f"{number}\t" * has_row_names + row for number, row in enumerate(rows, 1)]
    table = survival.io.read_clinical(file("\n".join(["bcr_patient_barcode\tage", *rows, ""])))
    assert table.age.to_dict() == {"TCGA-05-4244": 70}


def test_ids_keep_their_zeros_and_are_not_matched_by_a_guess(file):
    assert list(survival.io.read_clinical(file("age,mrn\n61,007\n"), id_key="mrn").index) == ["007"]
    adata = survival.pp.cohort(LEVELS, CLINICAL.rename({"S-1": "S_1", "S-2": "S.1", "S-3": "s.3"}))
    assert list(adata.obs_names) == SAMPLES[2:]


def test_a_short_table_without_ids_loses_nothing(file):
    assert survival.io.read_clinical(file("time;event\n5,125;1\n6,250;0\n")).time.tolist() == [5.125, 6.25]
    assert survival.io.read_clinical(file("stage,age\nII,61\n")).stage.tolist() == ["II"]
    assert len(survival.io.read_clinical(file("id,age,size\na,old,large\nb,61,2\n"))) == 2


def test_a_clinical_table_in_place_of_expression():
    assert survival.pp.cohort(CLINICAL).shape == (12, 0)
    with pytest.raises(InputError, match="This is a clinical table"):
        survival.pp.cohort(CLINICAL, LEVELS)


def test_repeated_genes_and_dates_past_repair(file, caplog):
    adata = survival.io.read_expression(file(tsv(LEVELS.rename({"EGFR": "TP53", "MARCH7": "1-Mar"}))))
    assert "past repair: '1-Mar'" in caplog.text
    found = read_profiles(adata)
    assert list(found.genes) == ["TP53", "SEPTIN9", "ACTB", "MYC"]
    np.testing.assert_allclose(found.values[:, 0], LEVELS[:2].max(), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        (tsv(LEVELS[:0]), "no rows"),
        (tsv(LEVELS)[:-20], "cut short"),
        (tsv(LEVELS, header=False), "Add a header"),
        (
            tsv(LEVELS).replace(f"\t{LEVELS.iloc[3, 1]}\t", "\toops\t"),
            "'S-2' should hold numbers, but holds 'oops'",
        ),
        ("gene\ta\tb\nTP53\t1,234\t5,678\nMYC\t2,345\t6,789\n", "decimals or thousands"),
        ("\tone\ttwo\nthis\t1\t2\nthat\t3\t4\n", "genes_in="),
    ],
    ids=range(7),
)
def test_files_that_cannot_be_read(file, text, message):
    with pytest.raises(InputError, match=message):
        survival.io.read_expression(file(text))


def test_other_encodings_and_sizes_are_refused(file, tmp_path, monkeypatch):
    (tmp_path / "wide.txt").write_bytes(tsv(CLINICAL).encode("utf-16"))
    with pytest.raises(InputError, match="UTF-8"):
        survival.io.read_clinical(tmp_path / "wide.txt")
    monkeypatch.setattr(_files, "MAX_TABLE_BYTES", 200)
    with pytest.raises(InputError, match="the limit"):
        survival.io.read_clinical(file("a,b\n" * 100, "small.gz"))


SERIES = """!Series_title\t"A study"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"\t"GSM4"
!Sample_characteristics_ch1\t"tissue: tumor"\t"tissue: tumor"\t"tissue: adjacent normal"\t"tissue: tumor"
!Sample_characteristics_ch1\t"age: 61"\t"os time (years): 2"\t"age: 61"\t"age: 70; os time (years): 3"
!Sample_characteristics_ch1\t"os time (years): 1"\t"status: alive"\t"os time (years): 1"\t"status: dead"
!Sample_characteristics_ch1\t"status: dead"\t""\t"status: dead"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\t"GSM4"
"1_at"\t5\t6\t7\t8
"2_at"\t9\t4\t3\tnull
"3_at"\t1\t2\t3\t4
"4_at"\t4\t3\t2\t1
!series_matrix_table_end
"""


def test_a_series_matrix_with_its_platform(file):
    platform = file(
        "#ID = probe\nID\tGB_ACC\tGene Symbol\n1_at\tU1\tTP53\n2_at\tU2\tTP53\n"
        "3_at\tU3\tMYC\n4_at\tU4\tA /// B\n",
        "gpl",
    )
    adata = survival.pp.cohort(file(SERIES), probes=platform)
    assert adata.to_df().to_dict("list") == {"TP53": [9, 6, 8], "MYC": [1, 2, 4]}
    assert (adata.obs.time / 365.25).tolist() == [1, 2, 3]
    assert adata.obs.event.tolist() == [True, False, True]
    np.testing.assert_array_equal(adata.obs.age, [61, np.nan, 70])
    assert adata.uns["cohort"]["n_probes_left_out"] == 1
    assert adata.uns["cohort"]["dropped"].to_numpy().tolist() == [["expression", "GSM3", "normal sample"]]
    assert list(survival.pp.cohort(file(SERIES), probes={"3_at": "SIM1"}).var_names) == ["SIM1"]
    with pytest.raises(InputError, match="Download it again"):
        survival.io.read_expression(file(SERIES[:-30]))


def test_a_gdc_table(file):
    rows = [
        "a\tDead\t100\t50",
        "a\tDead\t100\t50",
        "b\tAlive\t'--\t70",
        "c\tDead\t'--\t30",
        "d\tAlive\t'--\t5",
        "d\tDead\t9\t5",
    ]
    header = "cases.submitter_id\tdemographic.vital_status\t"
    header += "demographic.days_to_death\tdiagnoses.days_to_last_follow_up"
    adata = survival.pp.cohort(clinical=file("\n".join([header, *rows])))
    assert adata.obs[["time", "event"]].to_dict("index") == {
        "a": {"time": 100, "event": True},
        "b": {"time": 70, "event": False},
    }
    assert adata.uns["cohort"]["dropped"].reason.tolist() == [
        "repeated sample name",
        "missing time",
        *["conflicting follow-up"] * 2,
    ]
    assert read_patients("x", adata).in_days  # Short as the times are.
    adata.obs["time"] /= 30
    assert not read_patients("x", adata).in_days


def test_every_sample_of_both_tables_is_accounted_for(tmp_path):
    codes = ["0001.01A", "0001.11A", "0002.06A", "0002.01A", "0003.01A", "0004.01A", "0005.01A", "0006.01A"]
    levels = LEVELS.iloc[:, :8].set_axis([f"TCGA.AA.{code}" for code in codes], axis=1)
    clinical = CLINICAL[:6].set_axis([f"TCGA-AA-000{number}" for number in (9, 6, 5, 3, 2, 1)])
    clinical = clinical.assign(**{"T/N": [1, "a", None, 2.5, "b", "c"], "time": 0, "empty": None})
    clinical.loc["TCGA-AA-0003", "OS_STATUS"] = "[Not Available]"
    levels["TCGA.AA.0005.01A"] = np.nan
    survival.pp.cohort(levels, clinical).write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    assert list(adata.obs_names) == ["TCGA.AA.0001.01A", "TCGA.AA.0002.01A", "TCGA.AA.0006.01A"]
    assert adata.obs.time.tolist() == [6.5 * 30.4375, 5.5 * 30.4375, 2.5 * 30.4375]
    assert (adata.obs.event.tolist(), adata.obs.AGE.tolist()) == ([False, True, False], [55, 54, 51])
    np.testing.assert_allclose(adata.X, levels[adata.obs_names].T, rtol=1e-6)
    assert adata.uns["cohort"]["params"]["time_unit"] == "months"
    assert adata.uns["cohort"]["dropped"].to_numpy().tolist() == [
        ["expression", "TCGA.AA.0001.11A", "normal sample"],
        ["expression", "TCGA.AA.0002.06A", "another sample of the same patient"],
        ["expression", "TCGA.AA.0003.01A", "missing status"],
        ["expression", "TCGA.AA.0004.01A", "not in the clinical table"],
        ["expression", "TCGA.AA.0005.01A", "almost no genes measured"],
        ["clinical", "TCGA-AA-0009", "not in the expression"],
        ["clinical", "TCGA-AA-0005", "its expression was dropped: almost no genes measured"],
        ["clinical", "TCGA-AA-0003", "missing status"],
    ]


@pytest.mark.parametrize("form", [lambda x: x, np.transpose, ad.AnnData, lambda x: ad.AnnData(x.T)])
def test_samples_are_matched_in_any_order_and_spelling(form, fingerprint):
    levels = LEVELS.set_axis([f"X{number}.a" for number in range(12)], axis=1)
    clinical = CLINICAL.assign(array=[f"{number}-A" for number in range(12)]).sample(frac=1, random_state=0)
    expression = form(levels)
    before = fingerprint(expression) if isinstance(expression, ad.AnnData) else None
    adata = survival.pp.cohort(expression, clinical)
    assert adata.obs.AGE.tolist() == CLINICAL.AGE.tolist()
    assert adata.uns["cohort"]["params"]["id_key"] == "array"
    np.testing.assert_allclose(read_cohorts(adata)[0].profiles.values, LEVELS.T, rtol=1e-6)
    assert before is None or fingerprint(expression) == before


def test_one_table_of_ids_follow_up_and_genes(file):
    merged = pd.concat(
        [pd.DataFrame({"OS.time": np.arange(1, 13) * 100, "OS": [1, 0] * 6}, SAMPLES), LEVELS.T], axis=1
    )
    adata = survival.pp.cohort(file(merged.to_csv(index_label="ID")))
    assert (list(adata.var_names), list(adata.obs_names)) == (GENES, SAMPLES)
    assert (adata.obs.time.sum(), adata.obs.event.sum()) == (7800, 6)


def test_the_status_follows_the_endpoint_of_the_time():
    clinical = CLINICAL.assign(
        PFS_MONTHS=1.0 + np.arange(12), PFS_STATUS=1, OS_DAYS=CLINICAL.OS_MONTHS * 30.4
    )
    for options, n_events in [({}, 6), ({"endpoint": "pfs"}, 12), ({"time_key": "PFS_MONTHS"}, 12)]:
        assert survival.pp.cohort(clinical=clinical, **options).obs.event.sum() == n_events


@pytest.mark.parametrize(
    ("clinical", "options", "message"),
    [
        (CLINICAL.assign(os_days=5), {}, "could each be the time"),
        (CLINICAL.assign(days_to_relapse=5), {"time_key": "days_to_relapse"}, "event_key="),
        (CLINICAL, {"endpoint": "DFS"}, "Likely ones are 'OS_MONTHS'"),
        (CLINICAL.rename(columns={"OS_MONTHS": "time"}), {}, "time_unit="),
        (CLINICAL.drop(columns="OS_STATUS").assign(censor=[0, 1] * 6), {}, "event_value="),
        (CLINICAL.rename(index="other {}".format), {}, "No sample is in both"),
        (CLINICAL.reset_index(drop=True), {}, "No sample is in both"),
        (CLINICAL.reset_index(drop=True).assign(a=SAMPLES, b=SAMPLES[::-1]), {}, "on different rows"),
    ],
)
def test_what_cannot_be_known_is_asked(clinical, options, message):
    with pytest.raises(InputError, match=message):
        survival.pp.cohort(LEVELS, clinical, **options)


@pytest.mark.parametrize(
    ("name", "n_rows", "n_kept", "n_events"),
    [
        ("cbioportal_prad_data_clinical_patient.txt", 494, 494, 10),
        ("cbioportal_metabric_data_clinical_patient.txt", 2509, 1980, 1144),
        ("cbioportal_luad_edited_clinical_patient.txt", 566, 501, 181),
    ],
)
def test_real_cbioportal_tables(shared, name, n_rows, n_kept, n_events):
    path = shared / "survival/clinical_raw" / name
    adata = survival.pp.cohort(path)
    plain = pd.read_csv(path, sep="\t", comment="#").query("OS_MONTHS > 0")
    np.testing.assert_allclose(adata.obs.time, plain.OS_MONTHS * 30.4375)
    assert (len(adata), adata.obs.event.sum(), len(adata.uns["cohort"]["dropped"])) == (
        n_kept,
        n_events,
        n_rows - n_kept,
    )


@pytest.mark.parametrize(("name", "n_rows"), [("TCGA-LUAD.survival", 738), ("LUAD_clinicalMatrix", 706)])
def test_real_xena_tables_agree_with_another_source(shared, name, n_rows):
    known = ad.read_h5ad(shared / "survival/luad_tcga.h5ad")
    adata = survival.pp.cohort(ad.AnnData(known.to_df()), shared / f"survival/clinical_raw/xena_{name}.tsv")
    assert adata.obs.event.tolist() == known.obs.event.tolist()
    # The two sources were frozen at different times, and differ on two patients.
    assert np.isclose(adata.obs.time, known.obs.time, rtol=0.002, atol=0.5).sum() == len(known) - 2
    assert len(adata) + len(adata.uns["cohort"]["dropped"]) == n_rows


def test_a_real_series_matrix(shared):
    path = shared / "survival/clinical_raw/geo_GSE14520-GPL571_series_matrix.txt"
    adata = survival.io.read_expression(path)
    np.testing.assert_allclose(adata.X.T, pd.read_csv(path, sep="\t", comment="!", index_col=0), rtol=1e-6)
    assert survival.io.read_clinical(path).Tissue["GSM362951"] == "Liver Non-Tumor Tissue"
    with pytest.raises(InputError, match="No column is plainly the time"):
        survival.pp.cohort(path)
