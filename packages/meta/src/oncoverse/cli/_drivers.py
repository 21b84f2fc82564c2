from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from . import _options as o
from ._output import by_row, files_among, results, write_tables

Method = Literal[
    "emet", "intergenic", "element", "published", "forest", "poisson_network", "squared_network", "local"
]


def drivers(
    context: Context,
    mutations: Annotated[list[Path], Argument(help="MAF, VCF or ICGC files.")],
    elements: Annotated[
        list[Path], Option(help="A BED, GTF or genePred file, or an earlier drivers.h5mu. Repeatable.")
    ],
    genome: Annotated[str, Option(help="hg19, hg38 or a file of chromosome sizes.")],
    out: o.Out,
    tracks: Annotated[list[Path] | None, Option(help="A covariate's file, or a folder. Repeatable.")] = None,
    callable_regions: Annotated[Path | None, Option(help="A BED file; for exomes, the targets.")] = None,
    fasta: Annotated[Path | None, Option(help="The genome's sequence.")] = None,
    samples: Annotated[Path | None, Option(help="A sample sheet, with the unmutated donors.")] = None,
    known_drivers: Annotated[Path | None, Option(help="Genes to keep out of training.")] = None,
    variants: Annotated[Literal["all", "snv", "non-snv"], Option(help="Which to count.")] = "all",
    exome: Annotated[bool | None, Option("--exome/--no-exome", help="By default the mutations tell.")] = None,
    method: Annotated[Method, Option(help="The background model, as in bmr.tl.fit.")] = "emet",
    rng: o.Rng = 0,
    n_jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Call driver genes and non-coding elements."""
    tracks = tracks or []
    others = [callable_regions, fasta, samples, known_drivers, *files_among(genome)]
    with results(context, [*mutations, *elements, *tracks, *others], warnings_name_people=True) as folder:
        from oncoverse import bmr

        mdata = bmr.pp.build(
            mutations,
            elements if elements[1:] else elements[0],
            tracks=tracks,
            callable_regions=callable_regions,
            genome=genome,
            fasta=fasta,
            samples=samples,
            variants=variants,
            exome=exome,
            n_jobs=n_jobs,
        )
        bmr.tl.fit(mdata, method=method, known_drivers=known_drivers, rng=rng, n_jobs=n_jobs)
        bmr.tl.burden_test(mdata)

        bmr.io.write_report(mdata, folder / "drivers.html")
        tables = {
            "drivers": bmr.get.results(mdata),
            "calibration": bmr.get.calibration(mdata),
            "ledger": bmr.get.ledger(mdata),
            "donors": by_row(mdata.uns["donors"], "donor"),
        }
        write_tables(folder, tables)
        mdata.write_h5mu(folder / "drivers.h5mu")
