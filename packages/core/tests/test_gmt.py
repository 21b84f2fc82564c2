import pytest

from oncoverse import core
from oncoverse.core.errors import InputError
from oncoverse.core.io import _gmt

CLEAN = "T cells\tna\tCD3D\tCD3E\tCD2\nEpithelium\tkeratins and more\tKRT8\tEPCAM\n"
EXPECTED = {"T cells": ["CD3D", "CD3E", "CD2"], "Epithelium": ["KRT8", "EPCAM"]}


def read(tmp_path, content):
    (tmp_path / "a.gmt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return core.io.read_gmt(tmp_path / "a.gmt")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("\n", "\t\t\n\t\t\t\n\n"),
        "My gene sets\n# a note\twith\ttabs\n" + CLEAN,
        "Name\tDescription\tGenes\n" + CLEAN,
        CLEAN.replace("\tna\t", "\t\t").replace("CD2", "CD2\tCD3D"),
        CLEAN + CLEAN,
        CLEAN.replace("keratins and more", '"keratins\nand more"'),
        '"T cells","a, b","CD3D","CD3E","CD2"\n"Epithelium","","KRT8","EPCAM"',
        "T cells\tCD3D\tCD3E\tCD2\nEpithelium\tKRT8\tEPCAM\n",
        "T cells\tCD3D, CD3E, CD2\nEpithelium\tKRT8, EPCAM\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_a_description_that_repeats_the_name_is_not_a_gene(tmp_path):
    assert read(tmp_path, "MYC\tMYC\tODC1\tNPM1\n") == {"MYC": ["ODC1", "NPM1"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no gene set"),
        ('"' + CLEAN, "quotation marks"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "T cells\tna\tCD8A\n", "line 3, repeats the name"),
        (CLEAN + "\tna\tCD8A\n", "line 3, has genes but no name"),
        ("source,target,weight\na,CD3D,1\n", "pass the DataFrame"),
    ],
)
def test_unclear_files_are_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_gmt, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit"):
        read(tmp_path, CLEAN)


def test_real_files_lose_no_gene(shared):
    for name in ("hallmark", "cancersea", "gavish2023_metaprograms"):
        path = shared / f"malignant/reference/{name}.gmt"
        rows = [line.rstrip("\n").split("\t") for line in path.read_text().splitlines()]
        pairs = {(source, gene) for source, genes in core.io.read_gmt(path).items() for gene in genes}
        assert pairs == {(row[0], gene) for row in rows for gene in row[2:]}
