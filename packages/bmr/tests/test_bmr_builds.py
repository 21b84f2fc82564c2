"""Genome builds, mismatches between them, and telling exomes from whole genomes."""

import gzip

import numpy as np
import pandas as pd
import pytest

from oncoverse import bmr
from oncoverse.bmr._blocks import Blocks
from oncoverse.bmr._genome import as_genome
from oncoverse.bmr._mutations.checks import check_genes, is_exome
from oncoverse.core.errors import InputError

GENES = Blocks(np.arange(101), np.arange(100) * 50_000 + 10_000, np.arange(100) * 50_000 + 11_500)
NAMES = np.array([f"G{number}" for number in range(100)])


def read(mutations, genome="hg19", **options):
    return bmr.io.read_mutations(mutations, genome=genome, hypermutators=None, n_jobs=1, **options)


def in_genes(n_rows):
    rng = np.random.default_rng(0)
    gene = rng.integers(100, size=n_rows)
    position = GENES.start[gene] + rng.integers(1500, size=n_rows) + 1
    donor = rng.integers(10, size=n_rows)
    return pd.DataFrame(
        {"chrom": 1, "pos": position, "ref": "C", "alt": "T", "donor": donor, "gene": NAMES[gene]}
    )


def test_builds_are_known_by_name_and_by_size(tmp_path):
    assert [as_genome(name).name for name in ("GRCh37", "hs37d5", "HG38", "GRCh38.p14")] == ["hg19"] * 2 + [
        "hg38"
    ] * 2
    path = tmp_path / "genome.fa.fai"
    path.write_text("1\t248956422\t3\t60\t61\nX\t156040895\t9\t60\t61\nMT\t16569\t9\t60\t61\n")
    genome = as_genome(path)
    assert (genome.name, genome.chroms) == ("hg38", ("1", "X"))
    assert genome.codes(["chr1", "23", "chrx", "Y"]).tolist() == [0, 1, 1, -1]
    for sizes in ({"a": 5, "b": 7}, pd.DataFrame({"length": [5, 7], "chrom": ["a", "b"]})):
        assert as_genome(sizes).offsets.tolist() == [0, 5, 12]


@pytest.mark.parametrize(
    ("genome", "message"),
    [
        ("mm10", "genome must be"),
        ({}, "must list"),
        ({"1": 5, "chr1": 5}, "twice"),
        ({"1": 0}, "not the size"),
    ],
)
def test_a_bad_genome_is_explained(genome, message):
    with pytest.raises(InputError, match=message):
        as_genome(genome)


@pytest.mark.parametrize(
    ("name", "genome", "message"),
    [
        ("vcf/T001-BRCA.grch38.vcf.gz", "hg19", "is on hg38"),
        ("vcf/T001-BRCA.grch37.vcf.gz", "hg38", "is on hg19"),
        ("vcf/liver2-sample.vcf.gz", "hg38", "gives chr1 249,250,621 bases"),
        ("exome/tcga_laml.maf.gz", "hg38", "line 2: NCBI_Build is '37'"),
        ("exome/icgc_ssm_ESCA-CN_sample.tsv.gz", "hg38", "assembly_version is 'GRCh37'"),
        ("wgs/pcawg_Bone-Cart.maf.gz", "hg38", "past the end of the chromosome"),
    ],
)
def test_real_files_on_the_other_build_are_stopped(shared, name, genome, message):
    with pytest.raises(InputError, match=message):
        read(shared / "bmr" / name, genome)


def test_reference_alleles_are_checked_against_a_partial_fasta(shared):
    frame = pd.read_csv(shared / "bmr/wgs/pcawg_Bone-Epith.maf.gz", sep="\t")
    fasta = shared / "bmr/genome/chr20_first10Mb.fa.gz"
    assert len(read(frame, fasta=fasta)) == len(frame)
    with pytest.raises(InputError, match="reference allele differs"):
        read(frame.assign(Start_Position=frame["Start_Position"] - 1), fasta=fasta)


def test_real_indels_read_alike_from_maf_and_vcf(shared, tmp_path):
    maf = pd.read_csv(shared / "bmr/wgs/pcawg_Head-SCC.maf.gz", sep="\t", dtype={"Chromosome": str})
    maf = maf.query("Chromosome == '20' and Start_Position < 9e6").assign(Donor_ID="a")
    with gzip.open(shared / "bmr/genome/chr20_first10Mb.fa.gz", "rt") as file:
        bases = "." + "".join(file.read().split("\n")[1:]).upper()
    lines = ["#CHROM POS ID REF ALT QUAL FILTER INFO"]
    for start, ref, alt in maf[["Start_Position", "Reference_Allele", "Tumor_Seq_Allele2"]].to_numpy():
        start -= alt == "-"
        anchor = bases[start] if "-" in (ref, alt) else ""
        lines.append(f"20 {start} . {anchor}{ref.strip('-')} {anchor}{alt.strip('-')} . . .")
    (tmp_path / "a.vcf").write_text("\n".join(lines).replace(" ", "\t"))
    expected, found = (read(source).table.iloc[:, :6] for source in (maf, tmp_path / "a.vcf"))
    assert (~expected["is_snv"]).sum() > 10
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("consequence", ["Missense_Mutation", "."])
def test_the_gene_column_gives_a_shift_away(consequence):
    frame = in_genes(400).assign(consequence=consequence)
    check_genes(read(frame), GENES, NAMES)
    with pytest.raises(InputError, match="different genome builds"):
        check_genes(read(frame.assign(pos=frame["pos"] + 100_300)), GENES, NAMES)
    with pytest.raises(InputError, match="in donor 3"):
        check_genes(read(frame.assign(pos=frame["pos"] + 100_300 * (frame["donor"] == 3))), GENES, NAMES)


def test_exomes_of_a_small_genome_are_recognised():
    genome, exome = {"1": 5_000_000}, in_genes(1000)
    whole = exome.assign(pos=np.random.default_rng(0).integers(1, 5_000_000, 1000))
    for coding, n_rows in ((GENES, 5), (GENES, 1000), (None, 1000)):
        assert is_exome(read(exome[:n_rows], genome), coding)
        assert not is_exome(read(whole[:n_rows], genome), coding)


@pytest.mark.parametrize("consequences", [("Silent", "IGR"), ("Silent", "."), (".", ".")])
def test_a_mix_of_exomes_and_whole_genomes_is_refused_or_counted_as_exomes(consequences):
    genome, exomes = {"1": 50_000_000}, in_genes(400).drop(columns="gene")
    whole = exomes[:200].assign(pos=np.random.default_rng(0).integers(1, 50_000_000, 200), donor=99)
    mixed = [exomes.assign(consequence=consequences[0]), whole.assign(consequence=consequences[1])]
    genes = {"cds": pd.DataFrame({"chrom": 1, "start": GENES.start, "end": GENES.end})}
    with pytest.raises(
        InputError, match=r"exomes \(10 donors, such as 0\) and whole genomes \(1, such as 99"
    ):
        bmr.pp.build(mixed, genes, genome=genome)
    mdata = bmr.pp.build(mixed, genes, genome=genome, exome=True)
    assert (list(mdata.mod), mdata.uns["cohort"]["n_donors"]) == (["cds"], 11)


@pytest.mark.parametrize(("n_genomes", "columns"), [(1, []), (1, ["consequence"]), (10, [])])
def test_a_donor_is_a_hypermutator_by_its_own_territory(shared, n_genomes, columns):
    exomes = read(shared / "bmr/exome/tcga_laml.maf.gz").to_frame().astype({"donor": str})
    exomes.loc[::4, "donor"] = "mutator"
    whole = read(shared / "bmr/wgs/pcawg_Bone-Cart.maf.gz").to_frame()
    whole = whole.sample(600 * n_genomes, random_state=0).assign(donor=np.arange(600 * n_genomes) % n_genomes)
    mixed = [part.drop(columns=columns) for part in (exomes, whole)]
    donors = bmr.io.read_mutations(mixed, genome="hg19", hypermutators=10).donors
    assert donors.query("status == 'hypermutator'").index.tolist() == ["mutator"]


@pytest.mark.parametrize(
    "name",
    [
        "exome/tcga_laml.maf.gz",
        "vcf/T001-BRCA.grch37.vcf.gz",
        "vcf/liver2-sample.vcf.gz",
        "wgs/pcawg_Myeloid-MDS.maf.gz",
    ],
)
def test_real_exomes_are_recognised_with_or_without_consequences(shared, name):
    mutations = read(shared / "bmr" / name)
    bare = read(mutations.to_frame().drop(columns="consequence"))
    assert is_exome(mutations, None) == is_exome(bare, None) == ("laml" in name or "T001" in name)


def test_whole_genomes_cut_down_to_coding_rows_are_exomes(shared):
    frame = read(shared / "bmr/wgs/pcawg_Bone-Cart.maf.gz").to_frame()
    assert is_exome(read(frame[frame["consequence"] != "noncoding"]), None)
