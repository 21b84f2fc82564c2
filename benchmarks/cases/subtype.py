"""Cases of subtype."""

from pathlib import Path

import numpy as np
import pandas as pd

from oncoverse import subtype

from . import SEED, Case, Data, Input, peers
from .core import CELLS, real_cells


def marker_file(n: int, folder: Path) -> Data:
    genes, rng = real_cells().var_names.to_numpy(), np.random.default_rng(SEED)
    types = (f">Type {i}\nexpressed: {', '.join(rng.choice(genes, 20, replace=False))}\n" for i in range(n))
    (folder / "markers.txt").write_text("\n".join(types))
    return Data(path=folder / "markers.txt")


def cross_tables(d: Data) -> None:
    obs = d.done.obs
    counts = pd.crosstab([obs.tme_lineage, obs.tme_subtype], obs["sample"])
    lineages = counts.groupby(level=0)
    for table in (counts / counts.sum(), counts / lineages.transform("sum"), lineages.sum() / counts.sum()):
        table.stack().reset_index()


def chi_square(d: Data) -> None:
    from scipy.stats import chi2_contingency

    counts = pd.crosstab(d.done.obs.tme_subtype, d.done.obs.stage)
    (counts / chi2_contingency(counts).expected_freq).stack().reset_index()


def scanpy_dots(d: Data) -> None:
    """Making a DotPlot computes its tables and draws nothing."""
    peers.sc.pl.DotPlot(d.logged, d.genes, "cell_type", standard_scale="var")


def scanpy_dots_of_counts(d: Data) -> None:
    """The whole job: ours always scales each cell to 10,000, and leaves the counts as they are."""
    logged = d.counts.copy()
    peers.sc.pp.normalize_total(logged, target_sum=1e4)
    peers.sc.pp.log1p(logged)
    peers.sc.pl.DotPlot(logged, d.genes, "cell_type", standard_scale="var")


tl = subtype.tl
CASES = [
    Case("subtype.tl.annotate", CELLS, lambda d: tl.annotate(d.counts), see="CellTypist in `subtype_speed`"),
    Case(
        "subtype.tl.train",
        CELLS,
        lambda d: tl.train(d.counts, "cell_type"),
        see="CellTypist in `subtype_training`",
    ),
    Case("subtype.tl.similarity", CELLS, lambda d: tl.similarity(d.done), see="sets in `subtype_tools`"),
    Case(
        "subtype.tl.composition",
        CELLS,
        lambda d: tl.composition(d.done, sample_key="sample"),
        peer=("pandas", cross_tables),
    ),
    Case(
        "subtype.tl.tissue_preference",
        CELLS,
        lambda d: tl.tissue_preference(d.done, "stage"),
        peer=("pandas, SciPy", chi_square),
    ),
    Case(
        "subtype.tl.marker_expression, logged",
        CELLS,
        lambda d: tl.marker_expression(d.logged, "cell_type", markers=d.genes),
        peer=("scanpy", scanpy_dots),
    ),
    Case(
        "subtype.tl.marker_expression, counts",
        CELLS,
        lambda d: tl.marker_expression(d.counts, "cell_type", markers=d.genes),
        peer=("scanpy, normalising first", scanpy_dots_of_counts),
    ),
    Case(
        "subtype.io.read_markers",
        Input(marker_file, 10, 100, "cell types"),
        lambda d: subtype.io.read_markers(d.path),
    ),
    Case("subtype.io.write_report", CELLS, lambda d: subtype.io.write_report(d.done, "report.html")),
]
