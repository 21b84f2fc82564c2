import gzip

import numpy as np
import pandas as pd
import pytest

from oncoverse.bmr._text import read_table, reading, scanning, stream, table_of
from oncoverse.core.errors import InputError

CLEAN = "chrom\tstart\tvalue\nchr1\t1234000\t0.5\nchr2\t100000\t1234.5\nchrX\t7\t\n"
KINDS = {"chrom": "label", "start": "integer", "value": "number"}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.txt", is_header=lambda names: "start" in names, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, is_header=is_header, what="a table", **options)

    return read


@pytest.mark.parametrize("kinds", [None, KINDS.get])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My table, start to end\n\n#version 2\n" + CLEAN.replace("\t", ","),
        "#" + CLEAN.replace("\nchr2", "\n\n\t\t\n# note\n#chr9\t1\t1\nchr2"),
        CLEAN.replace("chrX", "chrom\tstart\tvalue\nchrX"),
        "chrom;start;value\nchr1;1.234.000;0,5\nchr2;100.000;1.234,5\nchrX;7;NA\n;;\n",
        '"chrom","start","value"\n"chr1","1,234,000",0.5\n"chr2",1e+05,"1,234.5"\n"chrX",7.0,NA\n',
        "chrom  start value\nchr1 1234000   0.5\n chr2 100000 1234.5 \nchrX 7 .",
        'chrom\tstart\tvalue\n"1"\t"chr1"\t1234000\t0.5\n"2"\t"chr2"\t100000\t1234.5\n"3"\t"chrX"\t7\tNA\n',
    ],
)
def test_every_way_of_saving_reads_alike(read, text, kinds):
    table = read(text, kinds=kinds)
    assert list(table.text("chrom")) == ["chr1", "chr2", "chrX"]
    assert table.integers("start").tolist() == [1234000, 100000, 7]
    np.testing.assert_array_equal(table.numbers("value"), [0.5, 1234.5, np.nan])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("chr3\t12x\t1", "start is '12x', not a number"),
        ("chr3\t1.500\t1", "start is '1.500', not a whole number"),
        ("chr3\t\t1", "start is blank"),
        ("chr3\t1.23E+08\t1", "start is '1.23E.08', which a spreadsheet has rounded"),
        ("chr3\t12", "it has 2 fields"),
        ("chr\udce9\t12\t1", "it is not UTF-8"),
    ],
)
def test_a_malformed_row_is_named_by_its_line(read, row, message):
    text = f"Title\n{CLEAN}\n# note\n\t\t\n{row}\n"
    with pytest.raises(InputError, match=f"table.txt, line 9: {message}"):
        read(text.encode(errors="surrogateescape"), kinds=KINDS.get).integers("start")


def test_an_ambiguous_comma_is_refused(read):
    with pytest.raises(InputError, match=r"line 2: .* decimals or thousands"):
        read("start\tvalue\n1\t1,234\n").numbers("value")


def test_a_stray_quote_swallows_no_rows(read):
    assert len(read('start\tnote\n1\t"open\n2\tx\n3\tshut"\n')) == 3


def test_lines_above_a_table_without_header_are_skipped(read):
    table = read(
        "track name=a\nPeaks\nchrom\tstart\tend\nchr1\t0\t5\ntrack name=b\nchr2\t1\t6\n", is_header=None
    )
    assert table.integers("2").tolist() == [5, 6]
    assert table.place_of(1) == "line 6"


def test_a_malformed_first_row_is_not_taken_for_a_header(read):
    with pytest.raises(InputError, match="line 1: column 2 is 'n/a'"):
        read("chr1\tn/a\nchr2\t5\n", is_header=None).integers("1")


def test_gzip_may_have_several_members_but_not_be_cut_short(read):
    rows = "".join(f"chr1\t{start}\t1\n" for start in range(5000))
    content = gzip.compress(CLEAN.encode()) + gzip.compress(rows.encode()) + gzip.compress(b"")
    assert len(read(content, "table.bgz")) == 5003
    with pytest.raises(InputError, match="cut short"):
        read(content[:-100], "table.gz")


@pytest.mark.parametrize("delimiter", ["\t", " "])
def test_a_gzip_bomb_is_refused_wherever_it_lies(read, monkeypatch, delimiter):
    monkeypatch.setattr(stream, "_FREE_BYTES", 2**20)
    content = gzip.compress(f"start{delimiter}value\n1{delimiter}2\n".encode())
    bomb = gzip.compress(f"1{delimiter}{'0' * 1000}\n".encode() * 2000)
    with pytest.raises(InputError, match="256 times its size"):
        read(content + bomb, "table.gz")


def test_a_dataframe_reads_as_its_file_would():
    frame = pd.DataFrame(
        {"a": [1, "X", None], "b": [1.0, 23.0, None], "c": pd.Categorical([" u", None, "u"])}
    )
    table = table_of(frame, "a table")
    assert [list(table.text(name)) for name in "abc"] == [["1", "X", ""], ["1", "23", ""], ["u", "", "u"]]
    with pytest.raises(InputError, match="row 2: b is blank"):
        table.integers("b")
    with pytest.raises(InputError, match="float32 has rounded"):
        table_of(pd.DataFrame({"a": [178936091]}, dtype="float32"), "a table").integers("a")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_fast_path_agrees_with_pyarrow(read, monkeypatch, ending):
    rng = np.random.default_rng(0)
    # Labels end in and between words of eight bytes, and the last line has no ending.
    names = ["", "é", "chr1", "AAAAAAAACCCCCCCC", "CCCCCCCCAAAAAAAA", "AAAAAAAA", *map(str, range(300))]
    labels, starts = rng.choice(names, 4000).tolist(), rng.integers(2**32, size=4000).tolist()
    rows = [f"{start}\tskipped\t{label}" for start, label in zip(starts, labels, strict=True)]
    options = {"columns": KINDS.__contains__, "kinds": KINDS.get, "n_jobs": 2}
    monkeypatch.setattr(reading, "SCAN_FROM_BYTES", 0)
    monkeypatch.setattr(scanning, "_BLOCK_BYTES", 4096)
    table = read(ending.join(["start\tother\tchrom", *rows]), **options)
    assert table.columns[0].num_chunks > 20
    assert (table.integers("start").tolist(), list(table.text("chrom"))) == (starts, labels)

    irregular = read(ending.join(["start\tother\tchrom", *rows, "", "1e+05\tx\ty"]), **options)
    assert irregular.integers("start").tolist() == [*starts, 100000]
    assert read(f"start\tchrom\n{2**32}\tx\n", **options).integers("start").tolist() == [2**32]
    with pytest.raises(InputError, match="line 4002: it has 4 fields"):
        read(ending.join(["start\tother\tchrom", *rows, "1\tx\ty\tz"]), **options)
