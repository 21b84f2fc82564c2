import numpy as np
import pytest

from oncoverse import subtype
from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.subtype._markers import resolve_markers

TWO_TYPES = {"T cells": ["CD3D", "CD3E"], "DC1 (CLEC9A+)": ["CLEC9A"]}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text):
        (tmp_path / "markers.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return subtype.io.read_markers(tmp_path / "markers.txt")

    return write_and_read


def test_every_published_file_is_read_whole(shared):
    paths = sorted((shared / "subtype/markers/sccancer2").glob("*.txt"))
    assert len(paths) == 23
    for path in paths:
        entries = [entry.strip().split("\nexpressed: ") for entry in path.read_text().split(">")[1:]]
        assert subtype.io.read_markers(path) == {name: genes.split(", ") for name, genes in entries}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff> T  cells\r\nExpressed : CD3D,CD3E\r\n\r\n>DC1 (CLEC9A+)\r\n\texpressed:\tCLEC9A",
        "# Blood\n>T cells # all\nexpressed: CD3D, # a\n# b\n CD3E\n>DC1 (CLEC9A+)\nexpressed: CLEC9A,\n",
        ">T cells\nexpressed: CD3D,\nexpressed: CD3E, CD3D,\n>DC1 (CLEC9A+),,\nexpressed: CLEC9A\n",
        ">T cells\nreferences: https://a.org/1,\nhttps://a.org/2,\ndoi:10.1/3\nexpressed: CD3D, CD3E\n"
        ">DC1 (CLEC9A+)\nexpressed: CLEC9A\n",
    ],
)
def test_spellings_comments_and_continued_lines_give_the_same_markers(read, text):
    assert read(text) == TWO_TYPES


@pytest.mark.parametrize(
    "rule", ["not expressed: CD14,\nCD19", "subtype of: T cells", "expressed above: CD4 2", "tissue: lung"]
)
def test_a_rule_that_is_not_used_is_named_and_adds_no_marker(read, rule):
    with pytest.warns(OncoverseWarning, match=f"'{rule.partition(':')[0]}:' on line 5"):
        assert (
            read(f">T cells\nexpressed: CD3D, CD3E\n>DC1 (CLEC9A+)\nexpressed: CLEC9A\n{rule}") == TWO_TYPES
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no cell type"),
        ("expressed: CD3D", "line 1: 'expressed:' comes before any cell type"),
        (">T\nexpressed: CD3D\nCD3E", "line 3: 'CD3E' is neither"),
        (">T\nexpressed: CD3D CD3E", "line 2: 'CD3D CD3E' is not one gene"),
        (">T\nexpressed: CD3D;CD3E", "line 2: 'CD3D;CD3E' is not one gene"),
        (">T\nexpressed: CD3D,\ntissue: lung", "line 3: 'tissue: lung' is not one gene"),
        (">T\nexpressed: CD3D\n\n>T\nexpressed: CD4", "line 4: 'T' is already defined on line 1"),
        (">B\nexpressed: CD19\n>T\nexpresed: CD3D", "line 3: 'T' has no markers"),
        (">\nexpressed: CD3D", "line 1: '>' must be followed by the name"),
        (">T expressed: CD3D", "line 1: '>' must be followed by the name"),
        (">T\nexpressed: CD3D".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_malformed_file_gets_its_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.fixture
def resolve(tumour):
    expression = Expression(tumour)
    genes = tumour.var_names[np.unique(expression.genes.gene_of_column, return_index=True)[1]].tolist()
    return lambda markers: resolve_markers(markers, expression, genes)


def test_markers_get_the_datas_names_and_missing_ones_are_counted(resolve, caplog):
    markers = {"T": ["cd3d", "ENSG00000198851", "CD3D", "NOT-A-GENE"], "B": "CD79A"}
    assert resolve(markers) == {"T": ["CD3D", "CD3E"], "B": ["CD79A"]}
    assert "1 of 5 markers are not in the data and were left out: NOT-A-GENE" in caplog.text


def test_a_set_that_matches_nothing_is_named(resolve):
    with pytest.raises(CoverageError, match=r"'B' \(NOPE1, NOPE2\) match no gene"):
        resolve({"T": ["CD3D"], "B": ["NOPE1", "NOPE2"]})


@pytest.mark.parametrize("markers", [{}, ["CD3D"], {"T": []}, {"T": None}, "no/such/file.txt"])
def test_what_is_no_set_of_markers_is_refused(resolve, markers):
    with pytest.raises(InputError, match=r"marker"):
        resolve(markers)
