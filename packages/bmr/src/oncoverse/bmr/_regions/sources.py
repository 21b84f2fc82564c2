"""Elements and regions, from whatever users give."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oncoverse.core.errors import InputError
from oncoverse.core.genes import restore_dates

from .._cohort import INTERGENIC
from .._coordinates import is_header
from .._genome import Genome
from .._inputs import each, table_with_index
from .._text import Layout, NoHeaderError, find_layout, read_rows
from .algebra import Regions
from .annotation import read_annotation
from .bed import Rows, read_blocks
from .elements import Elements, gather
from .names import (
    CODING,
    UNNAMED_TYPE,
    locus_names,
    or_else,
    renamed,
    type_and_gene,
    type_named,
    type_of_file,
)
from .transcripts import Definitions, derive

type Unplaced = list[tuple[str, str]]  # Names and types, on chromosomes that the genome lacks.

logger = logging.getLogger("oncoverse")
_PCAWG = Definitions()
_STRANDS = pa.array(["+", "-"])
_MAYBE_DATE = r"^[\w/. -]{5,10}([ T][0:]+)?$"  # Spares millions of loci and ids a look each.


def _layout(path: Any, what: str) -> Layout:
    try:
        return find_layout(path, lambda row: not any(map(str.isdecimal, row[1:5])) and is_header(row), what)
    except NoHeaderError:
        return find_layout(path, None, what)


def _labelled(rows: Rows, fallback: str) -> Elements:
    """A PCAWG id tells the type and the gene. Otherwise columns do, or else the fallback and the name."""
    text = rows.text
    name, own = text["name"], text.get("gene", text["name"])
    if pc.any(pc.match_substring_regex(own, _MAYBE_DATE)).as_py():
        restored = pa.array(restore_dates(own.to_pylist(), "the elements"), pa.string())
        name, own = pc.if_else(pc.equal(name, own), restored, name), restored
    told, gene = type_and_gene(name)
    kind = or_else(told, renamed(text["type"], type_named)) if "type" in text else told
    kind = or_else(kind, fallback or UNNAMED_TYPE)
    if "gene" not in text:
        own = pc.if_else(pc.equal(kind, "enhancer"), "", own)
    if pc.any(pc.equal(name, "")).as_py():
        name = or_else(name, pa.array(locus_names(rows.places), pa.string()))
    labels = {
        "name": name,
        "type": kind,
        "gene": pc.if_else(pc.equal(told, ""), own, gene),
        "strand": pc.if_else(pc.is_in(text["strand"], _STRANDS), text["strand"], "."),
    }
    return Elements(pd.DataFrame({role: pd.array(own, "str") for role, own in labels.items()}), rows.blocks)


def _check_names(elements: Elements, source: str, genome: Genome) -> None:
    """A class or a score in place of names would join unrelated rows. A gene is on X and Y at most."""
    blocks, (name, names) = elements.blocks, elements.labels["name"].array.factorize()
    places = np.unique_values(genome.chrom_at(blocks.start[blocks.indptr[:-1]]) * len(names) + name)
    n_chroms = np.bincount(places % len(names))
    if (n_chroms[name] > 2).mean() > 0.5:
        raise InputError(
            f"Rows that share a name make one element, but most names in {source} are no element's own: "
            f"{names[n_chroms.argmax()]!r} is on {n_chroms.max()} chromosomes. Name each "
            "element, or keep only the chromosome, start and end to make each row one."
        )


def _read(source: Any, key: str, genome: Genome, definitions: Definitions) -> tuple[list[Elements], Unplaced]:
    if isinstance(source, pd.DataFrame):
        table = table_with_index(source, "elements")
    else:
        layout = _layout(source, "a BED, GTF or genePred file")
        if found := read_annotation(layout, genome):
            derived = derive(found[0], genome, definitions)
            lost = [(name, key if key in derived else CODING) for name in found[1]]
            return [derived[key]] if key in derived else list(derived.values()), lost
        table, key = read_rows(layout), key or type_of_file(layout.path)
    rows = read_blocks(table, genome)
    elements = _labelled(rows, key)
    placed = elements.where(rows.is_placed)
    _check_names(placed, table.source, genome)
    names, types = (elements.labels[column].array[~rows.is_placed] for column in ("name", "type"))
    return [placed], list(zip(names, types, strict=True))


def elements_in(sources: Any, genome: Genome, definitions: Definitions = _PCAWG) -> tuple[Elements, Unplaced]:
    found = [_read(source, type_named(key), genome, definitions) for source, key in each(sources)]
    parts = [part for own, _ in found for part in own if len(part.blocks)]
    if not parts:
        raise InputError("No elements were given. Give BED, GTF or genePred files, or a DataFrame.")
    elements = gather(parts, genome)
    if any(kind.lower() == INTERGENIC for kind in elements.labels["type"].unique()):
        raise InputError(f"The type {INTERGENIC!r} is for what lies between elements. Rename or drop it.")
    unplaced = list(dict.fromkeys(pair for _, lost in found for pair in lost))
    if unplaced:
        logger.warning(
            "%d elements, such as %r, lie on chromosomes that %s lacks, and are left out there.",
            *(len(unplaced), unplaced[0][0], genome.name),
        )
    return elements, unplaced


def regions_in(sources: Any, genome: Genome) -> Regions:
    """The bases that any of the files or DataFrames cover."""
    what, parts = "callable regions", []
    for source, _ in each(sources):
        is_frame = isinstance(source, pd.DataFrame)
        table = table_with_index(source, what) if is_frame else read_rows(_layout(source, what))
        rows = read_blocks(table, genome)
        is_kept = rows.is_placed
        if (is_callable := np.asarray(pc.equal(pc.ascii_upper(rows.text["name"]), "CALLABLE"))).any():
            is_kept = is_kept & is_callable  # GATK and mosdepth also list the rest, as LOW_COVERAGE and such.
        parts.append(rows.blocks.where(is_kept))
    return Regions.covering(*parts)
