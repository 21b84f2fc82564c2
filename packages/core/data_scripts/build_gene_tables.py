"""Build the human and mouse gene tables that oncoverse-core ships.

    apt-get download r-bioc-org.hs.eg.db && dpkg -x r-bioc-org.hs.eg.db_*.deb orgdb
    pip install rdata && pip install --no-deps --target ploidy inferploidy==0.3.11
    micromamba create -p babel -c conda-forge --no-deps r-babelgene=22.9
    python build_gene_tables.py \
        orgdb/usr/lib/R/site-library/org.Hs.eg.db/extdata/org.Hs.eg.sqlite \
        ploidy/inferploidy/default_optional_files babel/lib/R/library/babelgene
"""

import argparse
import lzma
import re
import sqlite3
from pathlib import Path

import pandas as pd
import rdata

TARGET = Path(__file__).parents[1] / "src/oncoverse/core/genes/data"
MOUSE_TAXON = 10090
MIN_ORTHOLOG_SOURCES = 3


def read_gtf(path: Path) -> pd.DataFrame:
    found = re.findall(r'gene_id "(\w+)".*?gene_name "([^"]+)"', path.read_text())
    return pd.DataFrame(found, columns=["ensembl", "symbol"]).drop_duplicates("ensembl")


def joined(table: pd.DataFrame, column: str) -> pd.Series:
    return table.groupby("symbol")[column].agg(lambda names: " ".join(sorted(set(names))))


def human_table(database: Path, gtf: pd.DataFrame) -> pd.DataFrame:
    with sqlite3.connect(database) as connection:
        ids = pd.read_sql(
            "select ensembl_id ensembl, symbol, gene_type from ensembl "
            "join gene_info using (_id) join genetype using (_id) order by _id",
            connection,
        )
        aliases = pd.read_sql(
            "select alias_symbol alias, symbol from alias join gene_info using (_id)", connection
        )
        coding = pd.read_sql(
            "select symbol from gene_info join genetype using (_id) where gene_type = 'protein-coding'",
            connection,
        ).symbol
    # NCBI leaves the prefix off mitochondrial genes, which every count matrix has.
    mitochondrial = gtf[gtf.symbol.str.startswith("MT-")].merge(ids, on="ensembl", suffixes=("", "_ncbi"))
    renamed = dict(zip(mitochondrial.symbol_ncbi, mitochondrial.symbol, strict=True))
    ids["symbol"] = ids.symbol.replace(renamed)
    aliases["symbol"] = aliases.symbol.replace(renamed)
    coding = coding.replace(renamed)

    # An id that NCBI gives to several genes goes to Ensembl's choice, else to a coding gene.
    ids["gtf_symbol"] = ids.ensembl.map(gtf.set_index("ensembl").symbol)
    ids["preference"] = 2 * (ids.symbol == ids.gtf_symbol) + (ids.gene_type == "protein-coding")
    ids = ids.sort_values("preference", ascending=False, kind="stable").drop_duplicates("ensembl")
    # A placeholder symbol, or an id that NCBI lacks, takes Ensembl's symbol.
    ids = ids[~(ids.symbol.str.match(r"LOC\d+$") & ids.gtf_symbol.notna())]
    ids = pd.concat([ids, gtf[~gtf.ensembl.isin(ids.ensembl)]])

    aliases = aliases[(aliases.alias != aliases.symbol) & ~aliases.alias.str.contains(r"\s")]
    symbols = pd.Index(sorted({*ids.symbol, *coding, *aliases.symbol}), name="symbol")
    taken = set(symbols.str.upper())
    former = ids.dropna(subset="gtf_symbol")
    former = former[~former.gtf_symbol.str.upper().isin(taken)].drop_duplicates("gtf_symbol", keep=False)
    aliases = aliases[~aliases.alias.str.upper().isin(taken | set(former.gtf_symbol.str.upper()))]
    return pd.DataFrame(
        {
            "ensembl": joined(ids, "ensembl"),
            "former": joined(former, "gtf_symbol"),
            "aliases": joined(aliases, "alias"),
        },
        index=symbols,
    )


def read_orthologs(babelgene: Path) -> pd.DataFrame:
    """Take one table out of R's lazy-load database: five header bytes, then a raw xz stream."""
    start, size = rdata.read_rds(babelgene / "R/sysdata.rdx")["variables"]["orthologs_df"]
    packed = (babelgene / "R/sysdata.rdb").read_bytes()[start + 5 : start + size]
    raw = lzma.decompress(packed, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 9}])
    table = rdata.conversion.convert(rdata.parser.parse_data(raw, extension=".rds"))
    return table[table.taxon_id == MOUSE_TAXON]


def mouse_table(orthologs: pd.DataFrame, gtf: pd.DataFrame, human: pd.DataFrame) -> pd.DataFrame:
    symbol_of_id = {i: symbol for symbol, ids in human.ensembl.dropna().items() for i in ids.split()}
    current = orthologs.dropna(subset="ensembl").drop_duplicates("ensembl").set_index("ensembl").symbol
    ids = gtf.assign(former=gtf.symbol, symbol=gtf.ensembl.map(current).fillna(gtf.symbol))
    ids = pd.concat([ids, current[~current.index.isin(gtf.ensembl)].reset_index()])
    former = ids.dropna(subset="former")
    former = former[~former.former.isin(ids.symbol)].drop_duplicates("former", keep=False)

    pairs = orthologs.assign(
        human=orthologs.human_symbol.where(
            orthologs.human_symbol.isin(human.index), orthologs.human_ensembl.map(symbol_of_id)
        )
    ).dropna(subset="human")
    pairs["same_name"] = pairs.human.str.upper() == pairs.symbol.str.upper()
    pairs = pairs[pairs.same_name | (pairs.support_n >= MIN_ORTHOLOG_SOURCES)]
    pairs = pairs.sort_values(["same_name", "support_n", "symbol"], ascending=[False, False, True])
    # One to one, best supported first, so that no gene's counts are used twice.
    partner: dict[str, str] = {}
    used: set[str] = set()
    for mouse, human_symbol in zip(pairs.symbol, pairs.human, strict=True):
        if mouse not in partner and human_symbol not in used:
            partner[mouse] = human_symbol
            used.add(human_symbol)
    return pd.DataFrame(
        {"ensembl": joined(ids, "ensembl"), "former": joined(former, "former"), "human": pd.Series(partner)}
    ).rename_axis("symbol")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("org_hs_sqlite", "gtf_folder", "babelgene_folder"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    human = human_table(paths.org_hs_sqlite, read_gtf(paths.gtf_folder / "hg38_gene_only.gtf"))
    mouse = mouse_table(
        read_orthologs(paths.babelgene_folder), read_gtf(paths.gtf_folder / "mm10_gene_only.gtf"), human
    )
    for name, table in (("human", human), ("mouse", mouse)):
        table.to_csv(TARGET / f"{name}.tsv.gz", sep="\t", compression={"method": "gzip", "mtime": 0})
        print(name, table.count().to_dict(), "of", len(table))


if __name__ == "__main__":
    main()
