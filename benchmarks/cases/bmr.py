"""Cases of bmr: real elements and tracks for reading and counting, a simulated genome for the models."""

import subprocess
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from bmr_counting import DATA, blocks_of, simulate

from oncoverse import bmr

from . import SEED, Case, Data, Input, fresh, peers
from .survival import write_table

PEAKS = DATA / "tracks/peaks/DNase_neural.bed.gz"
CALLABLE = DATA / "genome/callable.bed.gz"
HG19 = {"genome": "hg19"}
BRIEFLY = {"n_splits": 2, "n_bootstraps": 2}
pp, tl, io = bmr.pp, bmr.tl, bmr.io


def genome_files(n: int, folder: Path) -> Data:
    """n / 100 real promoters, and n mutations placed at random on hg19."""
    sizes = pd.read_csv(DATA / "genome/hg19.chrom.sizes", sep="\t", header=None, index_col=0)[1]
    maf, bed = simulate(n, sizes[[f"chr{number}" for number in range(1, 23)]].sort_index(), folder)
    real = pd.read_csv(DATA / "elements/pcawg_promCore.bed12.gz", sep="\t", header=None)
    chosen = real.sample(n // 100, random_state=SEED).sort_index()
    chosen.to_csv(elements := folder / "promoters.bed", sep="\t", header=False, index=False)
    mdata = pp.intervals(elements, **HG19)
    blocks = blocks_of(mdata).astype({"chrom": str}).sort_values(["chrom", "start"])
    blocks.to_csv(folder / "blocks.bed", sep="\t", header=False, index=False)
    windows = blocks.assign(start=(blocks["start"] - 50_000).clip(0), end=blocks["end"] + 50_000)
    windows.to_csv(folder / "windows.bed", sep="\t", header=False, index=False)
    start = np.arange(n // 10) * 1000
    bins = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 1000})
    bins["count"] = np.random.default_rng(SEED).poisson(5, len(bins))
    files = {"maf": maf, "bed": bed, "elements": elements, "blocks": folder / "blocks.bed"}
    files["windows"] = folder / "windows.bed"
    return Data(mdata=mdata, bins=write_table(bins, folder / "bins.tsv"), **files)


def cohort(n: int, folder: Path) -> Data:
    """A simulated cohort of 100 donors: as `built`, `done` with its tests, and as files."""
    made, rng = bmr.datasets.simulated_cohort(n_genes=n, rng=SEED), np.random.default_rng(SEED)
    given = {
        "mutations": made.mutations,
        "elements": made.elements,
        "tracks": made.tracks,
        "genome": made.genome,
    }
    built, fixed = pp.build(**given), pp.build(**given, intergenic=10_000)
    tl.fit(done := fresh(built), n_bootstraps=2)
    tl.burden_test(done)
    bmr.get.model(done).save(model := folder / "model.onco")
    io.write_tables(built, folder / "tables", format="tsv")
    genes, donors = made.elements["gene"].unique(), made.mutations["Tumor_Sample_Barcode"].unique()
    expression = pd.DataFrame(rng.lognormal(4, 1, (len(donors), len(genes))), donors, genes)
    tissues = {name: f"tissue {i % 3}" for i, name in enumerate(built["cds"].var_names)}
    write_table(made.mutations, folder / "mutations.maf")
    pd.Series(made.genome).to_csv(folder / "genome.sizes", sep="\t", header=False)
    write_table(made.elements, folder / "elements.tsv")
    return Data(
        given=given,
        built=built,
        fixed=fixed,
        done=done,
        model=model,
        folder=folder,
        expression=expression,
        tissues=tissues,
        drivers=list(made.drivers.gene),
    )


def scores(n: int, folder: Path) -> Data:
    built = COHORT.load(COHORT.small, folder.parent).built
    real = tl.compare_methods(built, methods=["intergenic", "local"], **BRIEFLY)
    first, rng = real[real["split"] == real["split"].iloc[0]], np.random.default_rng(SEED)
    splits = (
        first.assign(split=i, deviance=first.deviance * rng.lognormal(0, 0.1, len(first))) for i in range(n)
    )
    return Data(table=pd.concat(splits, ignore_index=True))


def bedtools(*arguments: object) -> None:
    subprocess.run(["bedtools", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def bedtools_table(*arguments: object) -> pd.DataFrame:
    return pd.read_table(BytesIO(subprocess.check_output(["bedtools", *map(str, arguments)])), header=None)


def bedtools_elements(d: Data) -> pd.DataFrame:
    """A table of blocks with their types and genes. `read_elements` also checks, sorts and joins them."""
    blocks = bedtools_table("bed12tobed6", "-i", d.elements)
    parts = blocks[3].str.split("::", expand=True)
    return blocks.assign(type=parts[0], gene=parts[2])


def bedtools_donors(d: Data) -> None:
    """Mutations, donors and the mutations within 50 kb. `pp.count` also counts in five more windows."""
    intersect = "intersect", "-sorted", "-b", d.bed
    bedtools_table(*intersect, "-a", d.blocks, "-wa", "-wb").groupby(3)[7].agg(["size", "nunique"])
    bedtools_table(*intersect, "-a", d.windows, "-c").groupby(3)[4].sum()


def bioframe_intervals(d: Data) -> None:
    bioframe = peers.bioframe
    elements, regions = (
        bioframe.read_table(str(path), schema="bed3", usecols=[0, 1, 2]) for path in (d.blocks, CALLABLE)
    )
    bioframe.overlap(elements, regions, how="inner", return_overlap=True)
    bioframe.subtract(regions, elements)


GENOME = Input(genome_files, 20_000, 200_000, "mutations, 100 an element")
COHORT = Input(cohort, 100, 200, "genes of 50 kb")
SORTED = "n log n"
CASES = [
    Case(
        "bmr.io.read_mutations",
        GENOME,
        lambda d: io.read_mutations(d.maf, **HG19),
        SORTED,
        ("pandas", lambda d: pd.read_csv(d.maf, sep="\t").drop_duplicates()),
    ),
    Case(
        "bmr.io.read_elements",
        GENOME,
        lambda d: io.read_elements(d.elements, **HG19),
        peer=("bedtools", lambda d: bedtools("bed12tobed6", "-i", d.elements)),
    ),
    Case(
        "bmr.io.read_elements, beside a table with genes",
        GENOME,
        lambda d: io.read_elements(d.elements, **HG19),
        peer=("bedtools and pandas", bedtools_elements),
    ),
    Case(
        "bmr.io.read_bins, 10 mutations a bin",
        GENOME,
        lambda d: io.read_bins(d.bins, counts="count", n_donors=100, **HG19),
    ),
    Case(
        "bmr.pp.intervals",
        GENOME,
        lambda d: pp.intervals(d.elements, callable_regions=CALLABLE, **HG19),
        SORTED,
        ("bioframe", bioframe_intervals),
    ),
    Case(
        "bmr.pp.count",
        GENOME,
        lambda d: pp.count(d.mdata, d.maf),
        SORTED,
        ("bedtools", lambda d: bedtools("intersect", "-sorted", "-c", "-a", d.blocks, "-b", d.bed)),
    ),
    Case(
        "bmr.pp.count, beside donors and local rates",
        GENOME,
        lambda d: pp.count(d.mdata, d.maf),
        SORTED,
        ("bedtools and pandas", bedtools_donors),
    ),
    Case(
        "bmr.pp.add_features, one track",
        GENOME,
        lambda d: pp.add_features(d.mdata, PEAKS),
        SORTED,
        ("bedtools", lambda d: bedtools("coverage", "-a", d.blocks, "-b", PEAKS)),
    ),
    Case("bmr.pp.build", COHORT, lambda d: pp.build(**d.given), SORTED),
    Case(
        "bmr.tl.fit, 2 bootstraps",
        COHORT,
        lambda d: tl.fit(d.built, n_bootstraps=2),
        see="eMET's recipe in `bmr_speed`",
    ),
    Case("bmr.tl.predict", COHORT, lambda d: tl.predict(d.built, d.model)),
    Case("bmr.tl.burden_test", COHORT, lambda d: tl.burden_test(d.done)),
    Case("bmr.tl.importance", COHORT, lambda d: tl.importance(d.done)),
    Case("bmr.tl.tissue_enrichment", COHORT, lambda d: tl.tissue_enrichment(d.done, d.tissues, n_top=3)),
    Case("bmr.tl.score_drivers", COHORT, lambda d: tl.score_drivers(d.done, d.drivers), SORTED),
    Case(
        "bmr.tl.expression_association, every gene",
        COHORT,
        lambda d: tl.expression_association(d.done, d.expression, elements=list(d.expression)),
    ),
    Case("bmr.tl.evaluate, 2 splits", COHORT, lambda d: tl.evaluate(d.built, **BRIEFLY)),
    Case("bmr.tl.compare_methods, 2 splits", COHORT, lambda d: tl.compare_methods(d.built, **BRIEFLY)),
    Case(
        "bmr.tl.compare_intervals, 2 splits",
        COHORT,
        lambda d: tl.compare_intervals({"variable": d.built, "10 kb": d.fixed}, **BRIEFLY),
    ),
    Case("bmr.tl.downsample, 2 splits", COHORT, lambda d: tl.downsample(d.built, **BRIEFLY)),
    Case(
        "bmr.tl.group_importance, one group, 2 splits",
        COHORT,
        lambda d: tl.group_importance(d.built, groups=["replication"], **BRIEFLY),
    ),
    Case("bmr.tl.pairwise_tests", Input(scores, 2, 5, "splits"), lambda d: tl.pairwise_tests(d.table)),
    Case("bmr.io.write_tables", COHORT, lambda d: io.write_tables(d.built, "tables")),
    Case("bmr.io.read_tables", COHORT, lambda d: io.read_tables(d.folder / "tables")),
    Case("bmr.io.write_report", COHORT, lambda d: io.write_report(d.done, "report.html")),
]
