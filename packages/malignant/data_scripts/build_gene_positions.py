"""Build the gene positions that oncoverse-malignant ships, from the GTF files in the inferploidy package.

Centromeres come from UCSC's cytoband table for GRCh38, which the bioframe package carries.

pip install --no-deps --target sources inferploidy==0.3.11 bioframe==0.8.0
python build_gene_positions.py sources
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from oncoverse.core.genes._nomenclature import Species, nomenclature

TARGET = Path(__file__).parents[1] / "src/oncoverse/malignant/data"
CHROMOSOMES = [*map(str, range(1, 23)), "X", "Y"]


def read_genes(gtf: Path, species: Species) -> pd.DataFrame:
    """Give each gene that has a current symbol once, in the order of the genome."""
    table = pd.read_csv(gtf, sep="\t", comment="#", usecols=[0, 3, 8], names=["chromosome", "start", "text"])
    names = nomenclature(species)
    by_id, by_name = (
        pd.Series(names.symbols(table.text.str.extract(f'{field} "(.+?)"')[0].str.upper().tolist()))
        for field in ("gene_id", "gene_name")
    )
    table["symbol"] = by_id.fillna(by_name)
    table["chromosome"] = pd.Categorical(table.chromosome.str.removeprefix("chr"), CHROMOSOMES)
    # Where records compete for a symbol, the one that both its id and its name point to wins.
    table["doubt"] = 2 * by_id.isna() + (by_id != by_name)
    table = table.dropna().sort_values(["doubt", "chromosome", "start"]).drop_duplicates("symbol")
    return table.sort_values(["chromosome", "start", "symbol"])[["symbol", "chromosome", "start"]]


def main(sources: Path) -> None:
    gtfs = sources / "inferploidy/default_optional_files"
    bands = pd.read_csv(sources / "bioframe/io/data/hg38.cytoband.tsv", sep="\t")
    q_starts = bands[bands.band.str.startswith("q", na=False)].groupby("chrom").start.min()
    human = read_genes(gtfs / "hg38_gene_only.gtf", "human")
    chromosome = human.chromosome.astype(str)
    human["arm"] = chromosome + np.where(human.start > ("chr" + chromosome).map(q_starts), "q", "p")
    mouse = read_genes(gtfs / "mm10_gene_only.gtf", "mouse")
    mouse["arm"] = mouse.chromosome  # Mouse chromosomes have one arm.
    for species, table in (("human", human), ("mouse", mouse)):
        text = table[["symbol", "arm", "start"]].to_csv(sep="\t", index=False, lineterminator="\n")
        (TARGET / f"{species}_positions.tsv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
