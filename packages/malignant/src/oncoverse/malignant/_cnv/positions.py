"""Where genes lie: GRCh38 for human, mm10 for mouse."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from oncoverse.core.genes import GeneIndex


@cache
def _table(species: str) -> pd.DataFrame:
    with (files("oncoverse.malignant") / f"data/{species}_positions.tsv.gz").open("rb") as file:
        table = pd.read_csv(
            file, sep="\t", compression="gzip", dtype={"symbol": object, "arm": object}, na_filter=False
        )
    codes, arms = pd.factorize(table.arm)
    chromosome_of_arm, chromosomes = pd.factorize("chr" + arms.str.rstrip("pq"))
    table["arm"] = pd.Categorical.from_codes(codes, arms)
    table["chromosome"] = pd.Categorical.from_codes(chromosome_of_arm[codes], chromosomes)
    return table


def gene_positions(genes: GeneIndex) -> pd.DataFrame:
    """List the measured genes whose place is known, in the order of the genome.

    The columns are `gene` (the position in `genes`), `symbol` (upper case), `chromosome` (as `chr1`), `start`
    and `arm` (as `1p`; a mouse chromosome is one arm, as `1`). Mitochondrial genes are left out.
    """
    table = _table(genes.species)
    locate = genes.locate_symbols if genes.species == "human" else genes.locate
    found = locate(table.symbol.tolist())
    distinct, first = np.unique(found, return_index=True)
    rows = np.sort(first[distinct >= 0])
    return table.iloc[rows].assign(gene=found[rows]).reset_index(drop=True)
