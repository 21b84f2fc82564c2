"""What elements and their types are called."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

CODING = "cds"
SPLICE_SITE = "splice_site"
UNNAMED_TYPE = "element"
_SPELLINGS = {
    CODING: ("cds", "coding"),
    SPLICE_SITE: ("splice_site", "splice_sites", "splicesite", "splicesites", "splice", "ss"),
    "5utr": ("5utr", "5utrs", "5_utr", "utr5", "utr_5", "five_prime_utr"),
    "3utr": ("3utr", "3utrs", "3_utr", "utr3", "utr_3", "three_prime_utr"),
    "promoter": ("promoter", "promoters", "promcore"),
    "enhancer": ("enhancer", "enhancers"),
}
_TYPES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_RNAS = ("lncrna", "mirna", "smallrna")  # PCAWG models their promoters apart from those of coding genes.


def type_named(label: object) -> str:
    """The usual name of a type, or else the label in a form that can name a modality in a file."""
    safe = re.sub(r"\W+", "_", str(label)).strip("_")
    return _TYPES.get(safe.lower(), safe)


def type_of_file(path: Path) -> str:
    """`pcawg_cds.bed.gz` holds `cds`, and `non_coding.bed` holds `non_coding`."""
    stem = type_named(Path(path.name.removesuffix(".gz")).stem)
    padded = f"_{stem.lower()}_"
    found = {name for spelling, name in _TYPES.items() if f"_{spelling}_" in padded} or {stem}
    is_qualified = any(f"_{word}_" in padded for word in ("non", "not", "no", "without", "minus", *_RNAS))
    return stem if is_qualified or len(found) > 1 else found.pop()


def _type_of_prefix(prefix: str) -> str:
    source, _, kind = prefix.rpartition(".")
    if source.lower() in _RNAS:
        return source.lower() if kind == "ncrna" else f"{source.lower()}_{type_named(kind)}"
    return type_named(kind)


def renamed(labels: pa.Array, rename: Callable[[str], str]) -> pa.Array:
    encoded = labels.dictionary_encode()
    return pa.array(map(rename, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def or_else(labels: pa.Array, otherwise: pa.Array | str) -> pa.Array:
    return pc.if_else(pc.equal(labels, ""), otherwise, labels)


def type_and_gene(ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Read ids such as `gc19_pc.cds::gencode::TP53::ENSG00000141510`. What an id does not tell is ""."""
    is_id = pc.greater(pc.count_substring(ids, "::"), 2)
    parts = pc.split_pattern(pc.if_else(is_id, ids, "::::"), "::")
    prefixes, genes = pc.list_element(parts, 0), pc.list_element(parts, 2)
    return renamed(prefixes, _type_of_prefix), pc.if_else(pc.equal(genes, "NA"), "", genes)


def locus_names(places: pd.DataFrame | dict[str, Any]) -> pd.Series:
    """`chr1:100-200`, with coordinates as in a BED file."""
    chroms, starts, ends = (pa.array(places[name]).cast(pa.string()) for name in ("chrom", "start", "end"))
    return pd.Series(pc.binary_join_element_wise(chroms, ":", starts, "-", ends, ""), dtype="str")
