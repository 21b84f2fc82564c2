"""Reading elements, and deriving them from annotations."""

import gzip

import pandas as pd
import pyarrow as pa
import pytest

from oncoverse import bmr
from oncoverse.bmr._genome import as_genome
from oncoverse.bmr._regions.names import type_and_gene
from oncoverse.bmr._regions.sources import regions_in
from oncoverse.core.errors import InputError

GENOME = {"chr1": 9_000_000, "chr2": 5_000}


@pytest.fixture
def read(tmp_path):
    def read(text, name="regions.bed", **options):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return bmr.io.read_elements(tmp_path / name, genome=GENOME, **options)

    return read


def blocks(table, by="name"):
    return {key: list(zip(rows["start"], rows["end"], strict=True)) for key, rows in table.groupby(by)}


def tabs(*lines):
    return "".join("\t".join(line.split(" ", 8 if '"' in line else -1)) + "\n" for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        tabs("chr1 300 350 A 0 -", "chr1 100 180 A 0 -", "chr1 150 200 A 0 -"),
        "track name=x\n" + tabs("1 100 350 A 0 - 100 350 0 2 100,50, 0,200,"),
        tabs("chr1 100 200 A 0 - 1 2 3 4 5 6", "chr1 300 350 A 0 - 1 2 3 4 5 6"),
        "\ufeffMy genes\r\n\r\nStrand;Chromosome;Start;End;Gene\r\n-;chr1;100;200;A\r\n-;chr1;300;350;A\r\n",
        tabs("@HD VN:1.0", "@SQ SN:1 LN:9000000", "1 101 200 - A", "1 301 350 - A"),
        "seqnames,start,end,width,strand,name\nchr1,101,200,100,-,A\nchr1,301,350,50,-,A\n",
        tabs(
            "#chrom chromStart chromEnd name strand blockSizes chromStarts", "chr1 100 350 A - 100,50 0,200"
        ),
    ],
)
def test_every_way_of_writing_an_element_gives_the_same_blocks(read, text):
    found = read(text, "my_promoters.bed.gz").to_numpy().tolist()
    assert found == [["chr1", *block, "A", "promoter", "A", "-"] for block in [(100, 200), (300, 350)]]


def test_ids_tell_type_and_gene():
    prefixes = ["gc19_pc.cds", "gc19_pc.promCore", "gc19_pc.ss", "lncrna.promCore", "lncrna.ncrna"]
    ids = [f"{prefix}::gencode::G::ENSG1.2" for prefix in prefixes]
    types, genes = type_and_gene(pa.array([*ids, "enhancers::chr1:5-9::NA::NA", "TP53", "peak::chr1:5-9"]))
    assert types.to_pylist() == [
        "cds",
        "promoter",
        "splice_site",
        "lncrna_promoter",
        "lncrna",
        "enhancer",
        "",
        "",
    ]
    assert genes.to_pylist() == ["G"] * 5 + [""] * 3


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("hg19.CDS.bed", "cds"),
        ("non_coding.bed", "non_coding"),
        ("5'UTR.bed", "5utr"),
        ("T cell.bed", "T_cell"),
    ],
)
def test_a_file_is_typed_by_its_name(read, name, kind):
    assert read("chr1\t5\t9\n", name).iloc[0, 3:].tolist() == ["chr1:5-9", kind, "", "."]


def test_names_are_made_unique_and_the_result_reads_back(read, caplog):
    rows = [("chr1", 10, 20), ("chr1", 2_000_000, 2_000_010), ("chr1", 8_999_000, 9_000_000), ("chr2", 0, 9)]
    table = pd.DataFrame([*rows, ("chrUn", 0, 5)], columns=["chrom", "start", "end"]).assign(name="A")
    sources = {"CDS": table, "promoters": table[:1].assign(name="B"), "a/b": [table[:1].assign(name="B")]}
    found = bmr.io.read_elements(sources, genome=GENOME)
    assert blocks(found) == {
        "A@chr1:10-2000010": [(10, 20), (2_000_000, 2_000_010)],
        "A@chr1:8999000-9000000": [(8_999_000, 9_000_000)],
        "A@chr2:0-9": [(0, 9)],
        "promoter::B": [(10, 20)],
        "a_b::B": [(10, 20)],
    }
    assert set(found["gene"]) == {"A", "B"}
    assert "1 elements, such as 'A', lie on chromosomes" in caplog.text
    pd.testing.assert_frame_equal(bmr.io.read_elements(found, genome=GENOME), found)
    pd.testing.assert_frame_equal(read(found.to_csv(), "saved.csv"), found)


def test_names_may_be_the_index_but_not_classes():
    table = pd.DataFrame({"chrom": list("123"), "start": 5, "end": 9, "name": list("ABC")})
    assert list(bmr.io.read_elements(table.set_index("name"), genome="hg19")["gene"]) == list("ABC")
    with pytest.raises(InputError, match="'7_Enh' is on 3 chromosomes"):
        bmr.io.read_elements(table.assign(name="7_Enh"), genome="hg19")


def test_only_callable_rows_of_a_list_of_states_are_callable(tmp_path):
    (tmp_path / "gatk.bed").write_text(tabs("1 0 10 REF_N", "1 10 50 CALLABLE", "1 50 90 LOW_COVERAGE"))
    assert regions_in(tmp_path / "gatk.bed", as_genome(GENOME)).n_bases == 40


def test_mutations_that_do_not_suit_the_intervals_are_refused():
    exomes, genomes = (bmr.datasets.simulated_cohort(30, n_genes=60, exome=each) for each in (True, False))
    genes = exomes.elements.assign(end=lambda rows: rows["end"] + 26_000, type="genes")
    with pytest.raises(InputError, match="too long to be exons"):
        bmr.pp.build(
            exomes.mutations, genes[genes["end"] < min(exomes.genome.values())], genome=exomes.genome
        )
    earlier = bmr.pp.build(exomes.mutations, exomes.elements, genome=exomes.genome)
    with pytest.raises(InputError, match="built for exomes"):
        bmr.pp.build(genomes.mutations, earlier, genome=exomes.genome)


def gtf(biotype):
    def line(chrom, feature, start, end, strand, transcript, gene, kind="protein_coding"):
        source, kind = (kind, "protein_coding") if biotype == "gene_biotype" else ("havana", kind)
        names = f'gene_id "E{gene}"; transcript_id "{transcript}"; gene_name "{gene}"; {biotype} "{kind}";'
        return f"{chrom} {source} {feature} {start} {end} . {strand} . {names}"

    return "#!genome-build toy\n" + tabs(
        'chr1 source gene 1001 2500 . + . gene_id "EP"; gene_name "P";',
        *(line("chr1", "exon", *exon, "+", "p1", "P") for exon in [(1001, 1150), (2001, 2100), (2301, 2500)]),
        line("chr1", "CDS", 1101, 1150, "+", "p1", "P"),
        line("chr1", "CDS", 2001, 2098, "+", "p1", "P"),
        line("chr1", "stop_codon", 2099, 2100, "+", "p1", "P"),  # An intron splits it.
        line("chr1", "stop_codon", 2301, 2301, "+", "p1", "P"),
        line("chr1", "CDS", 3001, 3100, "+", "p2", "P", "nonsense_mediated_decay"),
        line("chr1", "exon", 4001, 4100, "+", "n1", "N", "lncRNA"),
        *(line("chr2", "exon", *exon, "-", "m1", "M") for exon in [(4801, 4900), (4001, 4200)]),
        line("chr2", "CDS", 4104, 4190, "-", "m1", "M"),
        line("chr2", "stop_codon", 4101, 4103, "-", "m1", "M"),
        line("chrUn", "CDS", 1, 30, "+", "u1", "U"),
    )


PREDICTIONS = [
    ("P", "p1 chr1 + 1000 2500 1100 2301 3 1000,2000,2300, 1150,2100,2500,"),
    ("N", "n1 chr1 + 4000 4100 4100 4100 1 4000, 4100,"),
    ("M", "m1 chr2 - 4000 4900 4100 4190 2 4000,4800, 4200,4900,"),
]


@pytest.mark.parametrize(
    "text",
    [
        gtf("transcript_type"),
        gtf("transcript_biotype"),
        gtf("gene_biotype"),
        tabs(*(f"585 {row} 0 {gene} cmpl cmpl 0," for gene, row in PREDICTIONS)),
        tabs(*(f"{row} 0 {gene} cmpl cmpl 0," for gene, row in PREDICTIONS)),
        tabs(*(f"{gene} {row}" for gene, row in PREDICTIONS)),
    ],
    ids=["GENCODE", "Ensembl", "Ensembl 75", "refGene", "genePredExt", "refFlat"],
)
def test_annotations_give_elements_worked_out_by_hand(read, text):
    assert blocks(read(text, "genes.txt"), ["gene", "type"]) == {
        ("P", "cds"): [(1100, 1150), (2000, 2100), (2300, 2301)],
        ("P", "splice_site"): [(1150, 1156), (1980, 2000), (2100, 2106), (2280, 2300)],
        ("P", "5utr"): [(1000, 1100)],
        ("P", "3utr"): [(2301, 2500)],
        ("P", "promoter"): [(800, 1100), (1156, 1200)],
        ("M", "cds"): [(4100, 4190)],
        ("M", "splice_site"): [(4200, 4220), (4794, 4800)],
        ("M", "5utr"): [(4190, 4200), (4800, 4900)],
        ("M", "3utr"): [(4000, 4100)],
        ("M", "promoter"): [(4700, 4794), (4800, 5000)],
    }


def test_definitions_and_types_can_be_chosen(read, tmp_path):
    found = read(gtf("gene_type"), "genes.gtf", types="promoters", promoter=(50, 0))
    assert blocks(found, "gene") == {"P": [(950, 1000)], "M": [(4900, 4950)]}
    assert set(bmr.io.read_elements({"cds": tmp_path / "genes.gtf"}, genome=GENOME)["type"]) == {"cds"}
    with pytest.raises(InputError, match="no elements of type 'enhancer'"):
        read(gtf("gene_type"), types=["enhancer"])
    with pytest.raises(InputError, match="promoter must be"):
        read(gtf("gene_type"), promoter=200)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["chr1 1 5", "chr1 x 9"], "line 2: column 2 is 'x'"),
        (["chr1 1 5", "chr1 9 9"], "line 2: it ends at or before"),
        (["chr1 1 5", "chr2 4990 5001"], "line 2: .* another genome build"),
        (["scaffold 1 5"], "shares no chromosome"),
        (["chr1 10 50 A 0 + 10 50 0 3 5,5 0,35"], "line 1: column 11"),
        (["chr1 10 50 A 0 + 10 50 0 2 5,9 0,35"], "line 1: a block runs past"),
        (["chr1 10 50 A 0 + 10 50 0 2 5,5 10,45"], "line 1: a block runs past"),
        (["chr1 src CDS 1 30 . + 0 ID=a;Parent=b"], "line 1: .*GFF3"),
        (["n1 chr1 + 4000 4100 4100 4100 1 4000, 4100,"], "no coding transcript"),
        (["chrom start end type", "chr1 1 5 Intergenic"], "what lies between"),
        (["TP53", "KRAS"], "needs a chromosome"),
        ([], "no rows"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(tabs(*lines))


@pytest.fixture(scope="module")
def derived(shared):
    return bmr.io.read_elements(shared / "bmr/annotation/refGene_chr17_chr20.txt.gz", genome="hg19")


@pytest.mark.parametrize(
    ("kind", "file", "least_found", "least_confirmed"),
    [
        ("cds", "pcawg_cds", 0.95, 0.98),
        ("splice_site", "refseq_ss", 0.98, 0.98),
        ("5utr", "refseq_5utr", 0.98, 0.98),
        ("3utr", "refseq_3utr", 0.98, 0.98),
        ("promoter", "pcawg_promCore", 0.5, 0.9),  # GENCODE has many more starts than RefSeq.
    ],
)
def test_derived_elements_agree_with_published_sets(
    shared, derived, kind, file, least_found, least_confirmed
):
    ours = derived[derived["type"] == kind]
    rows = pd.read_csv(shared / f"bmr/elements/{file}.bed12.gz", sep="\t", header=None)
    theirs = bmr.io.read_elements(rows[rows[0].isin(["chr17", "chr20"])], genome="hg19")
    theirs = theirs[theirs["gene"].isin(ours["gene"].unique())]
    ours = ours[ours["gene"].isin(theirs["gene"].unique())]
    own, published = (regions_in(table, as_genome("hg19")) for table in (ours, theirs))
    n_shared = own.n_bases - own.minus(published).n_bases
    assert n_shared > least_found * published.n_bases
    assert n_shared > least_confirmed * own.n_bases
