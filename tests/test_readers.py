"""Every reader against the ways that people save files, and against damaged files."""

import gzip
import io
import json
import os
import re
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pyBigWig
import pytest

from oncoverse import bmr, core, spatial, subtype, survival
from oncoverse.bmr._features import bigwig
from oncoverse.bmr._gene_lists import read_genes
from oncoverse.bmr._genome import as_genome
from oncoverse.bmr._regions.algebra import singles
from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.genes import GeneIndex, undated
from oncoverse.core.markers import S_GENES
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.reading import _files, _layout
from oncoverse.malignant._models import joblib_format, xgboost_format
from oncoverse.spatial._pairs import read_pairs
from oncoverse.spatial._reference import _from_table, _read_table
from oncoverse.spatial.io._spaceranger_tables import read_positions
from oncoverse.survival._immune.sets import read_sets

N_MUTANTS = int(os.environ.get("ONCOVERSE_MUTANTS", "10"))
GENOME = {"chr1": 100_000, "chr2": 60_000}
GENES = ["TP53", "SEPT2", "EGFR", "MYC", "ACTB", "KRAS"]
LINES = ad.AnnData(pd.DataFrame(np.ones((3, 6), np.float32), ["A549", "MCF7", "HELA"], GENES))
MATRIX = "".join(f"{gene}\t{at}.5\t1{at}.25\t2{at}.75\n" for at, gene in enumerate(GENES))
CELLS = "\t".join(GENES) + "\n" + "".join(f"{line}\t1.5\t2.25\t3\t4.5\t5\t6.5\n" for line in LINES.obs_names)


def tabs(*rows):
    return "".join("\t".join(row.split()) + "\n" for row in rows)


def mutations(path):
    return bmr.io.read_mutations(path, genome=GENOME, hypermutators=None).table


def elements(path):
    return bmr.io.read_elements(path, genome=GENOME)


def profiles(path):
    genes = GeneIndex(pd.DataFrame(index=[*GENES, *S_GENES]))
    return [np.asarray(part).tolist() for part in _from_table(_read_table(path), None, genes)]


@cache
def intervals():
    rows = pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [400], "type": ["cds"]})
    return bmr.pp.intervals(rows, genome=GENOME)


def track(path):
    mdata = intervals().copy()
    bmr.pp.add_features(mdata, {"track": path})
    return mdata["cds"].to_df()


def bins(path):
    mdata = bmr.io.read_bins(path, counts="n", genome=GENOME, n_donors=9)
    return pd.concat([adata.obs for adata in mdata.mod.values()])


def responses(path):
    return pd.concat(dict(survival.io.read_screen(path, LINES).obsm))


def perturbations(path):
    return survival.io.read_perturbations(path).to_df()


def expression(path):
    return survival.io.read_expression(path).to_df()


@dataclass(frozen=True)
class Reader:
    read: Callable
    text: str
    suffix: str = ".txt"
    has_header: bool = True
    is_table: bool = True  # Or else a format that no spreadsheet writes.


READERS = {
    "expression": Reader(expression, "gene\tS1\tS2\tS3\n" + MATRIX),
    "expression, genes as columns": Reader(expression, "sample\t" + CELLS),
    "clinical": Reader(
        survival.io.read_clinical,
        tabs("id months status stage", "P1 1.5 1 II", "P2 20.25 0 I", "P3 3 1 NA", "P4 4.5 0 III"),
    ),
    "GCT": Reader(
        perturbations,
        "#1.2\n6\t3\nname\tdescription\tS1\tS2\tS3\n" + re.sub(r"(?m)^\w+", r"\g<0>\tx", MATRIX),
    ),
    "GCT as expression": Reader(
        expression, "#1.3\n6\t3\t0\t1\nid\tS1\tS2\tS3\nage\t50\t60\t70\n" + MATRIX, ".gct"
    ),
    "long perturbations": Reader(
        perturbations,
        tabs("drug gene value", *(f"{drug} {gene} {at}.5" for drug in "ab" for at, gene in enumerate(GENES))),
    ),
    "drug screen": Reader(
        responses, tabs("cell_line drug auc", "A549 a 0.5", "MCF7 a 0.25", "HELA a 0.75", "A549 b 0.1")
    ),
    "gene effects": Reader(responses, "line\t" + CELLS),
    "profiles": Reader(
        profiles, "gene\tT\tB\tNK\n" + MATRIX + tabs(*(f"{gene} 1 2 3" for gene in S_GENES[:16]))
    ),
    "GMT": Reader(
        core.io.read_gmt, tabs("a x TP53 SEPT2 MYC", "b y EGFR ACTB", "c z KRAS MYC"), ".gmt", False
    ),
    "table of sets": Reader(read_sets, tabs("source target", "a TP53", "a SEPT2", "b MYC", "b EGFR")),
    "pairs": Reader(read_pairs, tabs("ligand receptor", "EGF EGFR", "SEPT2 MYC", "CCL5 CCR5", "IL7 IL7R")),
    "gene list": Reader(read_genes, tabs("gene score", *(f"{gene} 0.5" for gene in GENES))),
    "positions": Reader(
        read_positions,
        tabs(
            "barcode in_tissue array_row array_col pxl_row_in_fullres pxl_col_in_fullres",
            *(f"AC{base}-1 1 {at} {at} 10{at}.5 20{at}.25" for at, base in enumerate("ACGT")),
        ),
    ),
    "MAF": Reader(
        mutations,
        tabs(
            "Hugo_Symbol Chromosome Start_Position Reference_Allele Tumor_Seq_Allele2 Tumor_Sample_Barcode",
            *(f"{gene} chr1 {at + 1}00 C T D{at % 2}" for at, gene in enumerate(GENES)),
        ),
        ".maf",
    ),
    "BED": Reader(
        elements, tabs(*(f"chr1 {at}000 {at}500 {gene}" for at, gene in enumerate(GENES, 1))), ".bed", False
    ),
    "BED12": Reader(
        elements,
        tabs("chr1 100 900 TP53 0 + 100 900 0 2 50,60, 0,740,", "chr2 0 90 MYC 0 - 0 90 0 2 5,6, 0,84,"),
        ".bed",
        False,
        False,
    ),
    "bedGraph": Reader(track, tabs("chr1 0 100 0.5", "chr1 100 200 2.25", "chr1 200 300 7"), ".bg", False),
    "bins": Reader(bins, tabs("chrom start end n", "chr1 0 100 3", "chr1 100 200 0", "chr2 0 100 7")),
    "VCF": Reader(
        mutations,
        "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=100000>\n##normal_sample=N\n##INFO=<ID=CSQ,Number=.,"
        'Type=String,Description="From VEP. Format: Allele|Consequence|SYMBOL|HGVSp">\n'
        + tabs(
            "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT T N",
            "chr1 100 . C T,G . PASS CSQ=T|missense_variant|TP53|p.Arg1His,G||| GT:DP 1/2:9 0/0:9",
            "chr2 200 . CA C . PASS . GT 0|1 0/0",
        ),
        ".vcf",
        is_table=False,
    ),
    "GTF": Reader(
        elements,
        "".join(
            f'chr1\tx\t{feature}\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "TP53";\n'
            for feature in ("exon\t1000\t1200", "CDS\t1100\t1200", "exon\t2000\t2400", "CDS\t2000\t2100")
        ),
        ".gtf",
        is_table=False,
    ),
    "genePred": Reader(
        elements, tabs("T1 chr1 + 1000 2400 1100 2100 2 1000,2000, 1200,2400,"), is_table=False
    ),
    "markers": Reader(
        subtype.io.read_markers,
        ">T cell\nexpressed: CD3D, SEPT2,\nCD2\n>B\nexpressed: CD19\n",
        is_table=False,
    ),
}


def commas(text):
    return re.sub(r"(?<=\d)(?<!#1)\.(?=\d)", ",", text)


def first_line(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


ANY_TEXT = {
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
}
TABLE_HABITS = {
    "commas": lambda text: text.replace("\t", ","),
    "bars": lambda text: text.replace("\t", "|"),
    "semicolons and decimal commas": lambda text: commas(text).replace("\t", ";"),
    "tabs and decimal commas": commas,
    "all quoted": lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', commas(text)).replace("\t", ","),
    "empty rows": lambda text: text.replace("\n", "\n\t\t\n"),
    "padded cells": lambda text: text.replace("\t", " \t "),
    "empty last column": lambda text: text.replace("\n", "\t\n"),
    "title": lambda text: "Table S1. Our results\t\t\n\n" + text,
}


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, packing=""):
        reader = READERS[name]
        content = (reader.text if text is None else text).encode()
        path = tmp_path / f"file{reader.suffix}{packing}"
        path.write_bytes(gzip.compress(content) if packing else content)
        found = reader.read(path)
        return found.to_csv() if isinstance(found, pd.DataFrame) else repr(found)

    return read


@pytest.mark.parametrize("name", READERS)
def test_a_file_reads_the_same_however_it_was_saved(name, read):
    reader, clean = READERS[name], read(name)
    assert read(name, packing=".gz") == clean
    for habit, save in (ANY_TEXT | (TABLE_HABITS if reader.is_table else {})).items():
        assert read(name, save(reader.text)) == clean, habit
    if reader.is_table and reader.has_header:
        assert read(name, first_line(str.upper)(reader.text)).lower() == clean.lower()


@pytest.mark.parametrize("name", [name for name, reader in READERS.items() if "SEPT2" in reader.text])
def test_a_gene_that_became_a_date_is_restored_or_named(name, read, caplog):
    text, clean = READERS[name].text, read(name)
    for date in ("2-Sep", "2023-09-02 00:00:00"):
        assert read(name, text.replace("SEPT2", date)) == clean
    assert "past repair" not in caplog.text
    for date in ("1-Mar", "01/03/2024", "45171"):
        assert "MARC" not in read(name, text.replace("SEPT2", date))
        assert f"past repair: '{date}'" in caplog.text


@pytest.mark.parametrize(
    ("gene", "dates"),
    [
        ("SEPT2", ["2-Sep", "Sep-02", "02-SEP-23", "X2.Sep", "2. Sep", "2023/09/02", "9/2/2023", "02.09.23"]),
        ("MARCH7", ["7-Mar", "07. Mrz", "2024-03-07T00:00:00"]),
        ("SELENOF", ["15-Sep"]),
        ("OCT4", ["4-Oct"]),
        (None, ["1-Mar", "Mar-02", "2024-03-01", "01/03/2024", "03/09/2024", "2002-09-01", "25-Dec"]),
    ],
)
def test_which_dates_are_restored(gene, dates):
    assert list(map(undated, dates)) == [gene] * len(dates)


def test_dates_match_in_data_and_in_lists_and_real_symbols_stay():
    index = GeneIndex(pd.DataFrame(index=["TP53", "2-Sep", "1-Mar", "MARCHF7"]))
    assert index.locate(["SEPTIN2", "7-Mar", "MARCHF1", "MTARC1"]).tolist() == [1, 3, -1, -1]
    names = ["MARCH1", "MARC1", "DEC-205", "MT-CO1", "7SK", "45171"]
    assert list(map(undated, names)) == names


@pytest.mark.parametrize("name", ["expression", "GMT", "pairs", "markers", "MAF", "BED"])
def test_other_encodings_and_endless_lines_are_refused(name, read, tmp_path, monkeypatch):
    (tmp_path / "wide.txt").write_bytes(READERS[name].text.encode("utf-16"))
    with pytest.raises(InputError, match="not UTF-8"):
        READERS[name].read(tmp_path / "wide.txt")
    monkeypatch.setattr(_files, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(_files, "_BLOCK_BYTES", 64)
    with pytest.raises(InputError, match=r"has a line of over"):
        read(name, READERS[name].text + "x" * 1100)


@pytest.mark.parametrize("name", ["gene list", "pairs", "table of sets"])
def test_a_stray_quotation_mark_swallows_no_rows(name, read):
    with pytest.raises(InputError, match="quotation mark"):
        read(name, READERS[name].text.replace("SEPT2", '"SEPT2'))


def test_what_would_fill_memory_is_refused(read, monkeypatch):
    with pytest.raises(InputError, match="cells left out"):
        read("clinical", "id" + "".join(f",c{at}" for at in range(4000)) + "\na,1" * 4000 + "\n")
    with pytest.raises(InputError, match="524,288 lines"):
        read("markers", "\n" * 600_000)
    monkeypatch.setattr(_layout, "MAX_HEAD_LINES", 50)
    with pytest.raises(InputError, match="Remove its comments"):
        read("BED", "#\n" * 60)
    monkeypatch.setattr(_files, "_BLOCK_BYTES", 2**12)
    with pytest.raises(InputError, match="256 times its size"):
        read("BED", "chr1\t1\t2\n" * 200_000, ".gz")


ODD = [
    *(b"", b"\0", b"\xff", b"\n", b"\r", b"\t", b'"', b",", b";", b"#", b" ", b"-1", b"0", b"nan", b"1e999"),
    *(
        b"9" * 10,
        b"9" * 19,
        b"9" * 5000,
        b"[]",
        b"{}",
        b"null",
        b"\xff\xff\xff\x7f",
        "²".encode(),
        b"|",
        b":",
    ),
]


def mutants(content, seed):
    """Cut short, or with a few bytes, words or lines changed, dropped or repeated."""
    rng = Random(seed)
    for _ in range(N_MUTANTS):
        if rng.random() < 0.15:
            yield content[: rng.randrange(len(content))]
            continue
        pattern = rng.choice([rb"(?s).", rb"(?s)[\w.]+|.", rb"[^\n]*\n|[^\n]+"])
        parts = re.findall(pattern, content)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(len(parts))
            parts[at] = rng.choice([*rng.sample(ODD, 3), rng.randbytes(1), rng.choice(parts), parts[at] * 2])
        yield b"".join(parts)


def bigwig_bytes(folder):
    with pyBigWig.open(str(folder / "whole.bw"), "w") as file:
        file.addHeader(list(GENOME.items()), maxZooms=0)
        file.addEntries(["chr1"] * 2, [3, 50], ends=[40, 120], values=[1.5, 7.0])
        file.addEntries("chr2", 130, values=[1.0, 2.0, 3.0], span=2, step=3)
    return (folder / "whole.bw").read_bytes()


def geojson_bytes(_):
    ring = [[0, 0], [9, 0], [9, 9], [0, 9], [0, 0]]
    shapes = [{"type": "Polygon", "coordinates": [ring]}, {"type": "MultiPolygon", "coordinates": [[ring]]}]
    about = {"objectType": "annotation", "classification": {"name": "Tumor"}, "childObjects": []}
    return json.dumps({"features": [{"geometry": shape, "properties": about} for shape in shapes]}).encode()


def joblib_bytes(_):
    joblib.dump({"coef_": np.ones((1, 3)), "intercept_": np.zeros(1)}, file := io.BytesIO(), protocol=4)
    return file.getvalue()


def xgboost_bytes(_):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"binary:logistic", b"gbtree"))
    nodes = [(-1, 1, 2, 0, 0.5), (0, -1, -1, 0, 1.0), (0, -1, -1, 0, -1.0)]
    tree = struct.pack("<4xi140x", 3) + b"".join(struct.pack("<iiiIf", *node) for node in nodes) + bytes(48)
    return struct.pack("<f132x", 0.5) + names + struct.pack("<i156x", 1) + tree


def xgboost_json_bytes(_):
    tree = {"left_children": [1, -1, -1], "right_children": [2, -1, -1]}
    tree |= {key: [0, 1, 1] for key in ("split_indices", "default_left", "split_conditions", "sum_hessian")}
    learner = {"learner_model_param": {"base_score": "0.5"}, "gradient_booster": {"model": {"trees": [tree]}}}
    return json.dumps({"learner": learner}).encode()


def model_bytes(folder):
    ModelFile("test", {"weights": np.arange(6.0)}, {"name": "a"}).save(folder / "whole.zip")
    return (folder / "whole.zip").read_bytes()


def member_bytes(name):
    return lambda folder: zipfile.ZipFile(io.BytesIO(model_bytes(folder))).read(name)


def load_with_member(path, name):
    """A checksum would stop most damage before it reached the parsers of the members."""
    members = {one: member_bytes(one)(path.parent) for one in ("oncoverse.json", "weights.npy")}
    with zipfile.ZipFile(path.with_name("mixed.zip"), "w") as archive:
        for one, content in (members | {name: path.read_bytes()}).items():
            archive.writestr(one, content)
    return ModelFile.load(path.with_name("mixed.zip"), kind="test")


def parsing(parse):
    return lambda path: parse(Path(path).read_bytes())


FORMATS = {
    name: (reader.read, lambda _, text=reader.text: text.encode(), reader.suffix)
    for name, reader in READERS.items()
} | {
    "gzip": (expression, lambda _: gzip.compress(READERS["expression"].text.encode(), mtime=0), ".gz"),
    "gzipped MAF": (mutations, lambda _: gzip.compress(READERS["MAF"].text.encode(), mtime=0), ".gz"),
    "bigWig": (
        lambda path: bigwig.means(path, as_genome(GENOME), singles(np.array([0]), np.array([160_000]))),
        bigwig_bytes,
        ".bw",
    ),
    "GeoJSON": (spatial.io.read_outlines, geojson_bytes, ".geojson"),
    "joblib": (parsing(joblib_format.read_joblib), joblib_bytes, ""),
    "XGBoost": (parsing(xgboost_format.read_binary), xgboost_bytes, ""),
    "XGBoost JSON": (parsing(xgboost_format.read_json), xgboost_json_bytes, ""),
    "model file": (lambda path: ModelFile.load(path, kind="test"), model_bytes, ".zip"),
    **{
        name: (lambda path, name=name: load_with_member(path, name), member_bytes(name), "")
        for name in ("oncoverse.json", "weights.npy")
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_gives_a_result_or_our_error(name, tmp_path):
    parse, make, suffix = FORMATS[name]
    path = tmp_path / f"file{suffix}"
    path.write_bytes(whole := make(tmp_path))
    assert parse(path) is not None
    for content in mutants(whole, name):
        path.write_bytes(content)
        try:
            parse(path)
        except InputError, ModelFileError:
            continue
        except Exception as error:
            error.add_note(f"The file: {content[:2000]!r}")
            raise
