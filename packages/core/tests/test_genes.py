import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncoverse import core
from oncoverse.core.expression import Expression
from oncoverse.core.genes import GeneIndex

SYMBOLS = ["TP53", "HLA-DRA", "SEPTIN2", "VSIR", "MT-CO1", "NKX2-1"]
IDS = [f"ENSG00000{n}" for n in (141510, 204287, 168385, 107738, 198804, 136352)]


def index(names, **columns):
    return GeneIndex(pd.DataFrame(columns, index=names))


SPELLINGS = {
    "current": SYMBOLS,
    "lower": [name.lower() for name in SYMBOLS],
    "capitalised": [name.capitalize() for name in SYMBOLS],
    "padded": [f" {name} " for name in SYMBOLS],
    "old": ["TP53", "HLA-DRA", "SEPT2", "C10orf54", "MT-CO1", "TITF1"],
    "R": ["TP53", "HLA.DRA", "SEPT2", "C10orf54", "MT.CO1", "NKX2.1"],
    "underscores": [name.replace("-", "_") for name in SYMBOLS],
    "ids": IDS,
    "versioned ids": [f"{name}.12" for name in IDS],
    "joined": [f"{symbol}_{name}" for symbol, name in zip(SYMBOLS, IDS, strict=True)],
    "TCGA": [f"{name}|123" for name in SYMBOLS],
    "genome prefix": [f"GRCh38_{name}" for name in SYMBOLS],
}


@pytest.mark.parametrize("in_data", SPELLINGS)
@pytest.mark.parametrize("asked", SPELLINGS)
def test_any_spelling_finds_any_other(in_data, asked):
    genes = index(SPELLINGS[in_data])
    assert genes.species == "human"
    assert genes.locate([*SPELLINGS[asked], "MYC"]).tolist() == [0, 1, 2, 3, 4, 5, -1]


@pytest.mark.parametrize("column", ["gene_symbols", "feature_name", "Gene Symbol", "SYMBOL", "anything"])
def test_symbols_in_a_column(column):
    genes = index(list("012345"), **{column: pd.Categorical([*SYMBOLS[:5], None])})
    assert genes.locate(SYMBOLS).tolist() == [0, 1, 2, 3, 4, -1]


def test_an_id_rescues_a_symbol_that_is_too_new():
    assert index(["NEWNAME", "MYC"], gene_ids=[IDS[0], "?"]).locate(["TP53", "NEWNAME"]).tolist() == [0, 0]


def test_a_symbol_is_never_taken_for_another_genes_alias():
    # NOS2 has the alias NOS, and HTT is both a symbol and an alias of SLC6A4.
    assert index(["HTT"]).locate(["SLC6A4", "HTT"]).tolist() == [-1, 0]
    assert index(["P53", "TP53"]).locate(["TP53", "P53"]).tolist() == [1, 0]


def test_an_alias_of_two_genes_is_settled_by_the_other_names_or_left_out():
    assert index(["COX1", "MYC"]).locate(["PTGS1", "MT-CO1"]).tolist() == [-1, -1]
    assert index(["COX1", "PTGS1"]).locate(["PTGS1", "MT-CO1"]).tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("copy", ["SEPTIN2", "SEPTIN2-1", "SEPTIN2.1", "septin2", "SEPT2"])
@pytest.mark.parametrize("logged", [False, True])
def test_repeated_genes_are_added_on_a_linear_scale(copy, logged):
    counts = np.array([[1.0, 2.0, 4.0]])
    adata = ad.AnnData(
        np.log1p(counts) if logged else counts, var=pd.DataFrame(index=["SEPTIN2", "MYC", copy])
    )
    expression = Expression(adata, scale="log1p" if logged else "counts")
    np.testing.assert_allclose(expression.to_csr().toarray(), [[5, 2]], rtol=1e-5)
    assert expression.provenance()["n_merged_columns"] == 1


def test_numbered_genes_are_not_copies():
    assert index(["NKX2-1", "NKX2-2", "H1-0", "H1-1", "AC004556.1", "AC004556.2", "x", "x-1"]).n_genes == 8


def test_antibodies_are_not_genes():
    genes = index(["CD4", "MYC", "CD4-1"], feature_types=["Gene Expression", None, "Antibody Capture"])
    assert genes.gene_of_column.tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    "names",
    [
        ["Trp53", "Cd3e", "Lyz2", "mt-Co1", "H2-K1", "Gm1992"],
        ["TRP53", "CD3E", "LYZ2", "MT-CO1", "H2-K1", "GM1992"],
        [f"ENSMUSG000000{n}.3" for n in (59552, 32093, 69516, 64351, 61232, 89699)],
    ],
)
def test_mouse_genes_answer_to_human_and_mouse_names(names):
    genes = index(names)
    assert genes.species == "mouse"
    assert genes.locate(["TP53", "CD3E", "LYZ", "MT-CO1", "MYC"]).tolist() == [0, 1, 2, 3, -1]
    assert genes.locate(["H2-K1", "Trp53"]).tolist() == [4, 0]


def test_mouse_gene_sets_work_on_human_data():
    assert index(["LYZ", "TP53"]).locate(["Trp53", "Lyz2"]).tolist() == [1, 0]


def test_a_xenograft_is_read_as_human():
    genes = index(["mm10___Trp53", "mm10___Actb", "GRCh38_TP53", "GRCh38_ACTB", "GRCh38_HLA-A"])
    assert (genes.species, genes.locate(["TP53", "ACTB"]).tolist()) == ("human", [2, 3])


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_real_mouse_slide(shared):
    import scanpy as sc

    var = sc.read_10x_h5(shared / "spatial/spaceranger_mouse/filtered_feature_bc_matrix.h5").var
    by_symbol, by_id = GeneIndex(var[[]]), index(var["gene_ids"].to_numpy())
    assert by_symbol.species == by_id.species == "mouse"
    found = set(by_symbol.symbols()) - {None}
    assert len(found) > 15_000
    assert len(found ^ (set(by_id.symbols()) - {None})) < 0.005 * len(found)


@given(st.permutations(["COX1", "PTGS1", "P53", "LFS1", "SEPT2", "SEPTIN2-1", "SEPTIN2", "C10orf54", "x"]))
def test_matching_does_not_depend_on_order(names):
    genes = index(names)
    meaning = {name: genes.symbols()[at] for name, at in zip(names, genes.gene_of_column, strict=True)}
    assert meaning == {
        **dict.fromkeys(["SEPT2", "SEPTIN2-1", "SEPTIN2"], "SEPTIN2"),
        **dict.fromkeys(["P53", "LFS1", "x"]),
        **{"COX1": "MT-CO1", "PTGS1": "PTGS1", "C10orf54": "VSIR"},
    }


def test_coverage_names_what_is_missing(tumour):
    table = core.get.gene_coverage(tumour, {"mixed": ["epcam", "ENSG00000141510", "NOPE", "NOPE2"]})
    assert table.iloc[0].tolist() == ["mixed", 4, 2, 0.5, ["NOPE", "NOPE2"]]


def test_each_set_has_a_species_of_its_own(tumour):
    mouse, human = ["Trp53", "Lyz2", "Cd3e"], ["HLA-DRA", "HLA-A", "GNLY", "KRT8"]
    assert core.get.gene_coverage(tumour, {"m": mouse, "h": human}).coverage.tolist() == [1, 1]
