"""Read coding transcripts from GTF and genePred."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oncoverse.core.errors import InputError

from .._genome import Genome
from .._text import Kind, Layout, TextTable, read_rows
from .algebra import merged
from .names import or_else
from .places import number_lists, offsets
from .transcripts import Transcripts

type Annotation = tuple[Transcripts, list[str]]  # With the genes on chromosomes that the genome lacks.

_STRANDS = ("+", "-")
_CODING_FEATURES = ["cds", "stop_codon"]  # GTF leaves the stop codon out of the CDS.
_EXONIC_FEATURES = [*_CODING_FEATURES, "exon", "utr", "5utr", "3utr", "five_prime_utr", "three_prime_utr"]
_GTF_COLUMNS: dict[str, Kind] = {
    **dict.fromkeys("0126", "label"),
    **dict.fromkeys("34", "integer"),
    "8": None,
}


def read_annotation(layout: Layout, genome: Genome) -> Annotation | None:
    """Tell the format by where the first row has its strand. Give None if it is neither."""
    fields = [] if layout.has_header else next(layout.records(), (0, []))[1]
    if len(fields) >= 9 and fields[6] in (*_STRANDS, ".") and not fields[2][:1].isdecimal():
        return _read_gtf(layout, genome)
    for shift in (0, 1):  # A bin or a gene's name may come before genePred's own columns.
        if len(fields) >= 10 + shift and fields[2 + shift] in _STRANDS:
            return _read_gene_pred(layout, shift, genome)
    return None


def _attribute(attributes: pa.Array, key: str) -> pa.Array:
    found = pc.extract_regex(attributes, rf'(?:^"?|;)\s*(?:{key})\s+"*(?P<value>[^";]*)')
    return pc.struct_field(found, "value").fill_null("")


def _check_any(is_coding: np.ndarray, table: TextTable) -> None:
    if not is_coding.any():
        raise InputError(
            f"{table.source} has no coding transcript on this genome. Give other elements as BED."
        )


def _read_gtf(layout: Layout, genome: Genome) -> Annotation:
    """Keep the transcripts that have a CDS and, where biotypes are given, are `protein_coding`."""
    table = read_rows(layout, columns=_GTF_COLUMNS.__contains__, kinds=_GTF_COLUMNS.get)
    start, end = table.integers("3") - 1, table.integers("4")
    offset = offsets(table, "0", start, end, genome)
    feature, strand = table.text("2"), table.text("6")
    features = feature.categories.str.lower()
    rows = np.flatnonzero(features.isin(_EXONIC_FEATURES)[feature.codes])
    is_coding = features.isin(_CODING_FEATURES)[feature.codes[rows]]
    attributes = table.columns[-1].cast(pa.large_string()).take(rows)
    ids = _attribute(attributes, "transcript_id").to_pandas()
    for row in rows[is_coding & (ids == "")][:1]:
        table.fail(
            row, 'it has no transcript_id "...". If the file is GFF3, give the GTF of the same release'
        )
    for row in rows[is_coding & ~strand[rows].isin(_STRANDS)][:1]:
        table.fail(row, "a coding exon needs a strand, + or -")

    # An id can recur on another chromosome, as on X and Y.
    transcript = pd.factorize(pd.factorize(ids)[0] * len(table) + table.text("0").codes[rows])[0]
    coding = pd.DataFrame({"at": np.arange(len(rows)), "start": start[rows], "end": end[rows]})[is_coding]
    spans = coding.groupby(transcript[is_coding]).agg({"at": "first", "start": "min", "end": "max"})
    own, row = attributes.take(spans["at"].to_numpy()), rows[spans["at"]]
    named = or_else(_attribute(own, "gene_id"), _attribute(own, "transcript_id"))
    gene_id, gene = named.to_pandas(), or_else(_attribute(own, "gene_name|gene"), named).to_pandas()
    biotype = or_else(
        _attribute(own, "transcript_(?:bio)?type"), _attribute(own, "gene_(?:bio)?type")
    ).to_pandas()
    if "protein_coding" in (origin := table.text("1")).categories:  # Ensembl up to 75, its last of GRCh37.
        biotype = pd.Series(np.asarray(origin[row]), dtype="str")
    is_protein = biotype.isin(["", "protein_coding", "mRNA"]).to_numpy()
    is_kept = is_protein & (offset[row] >= 0)
    _check_any(is_kept, table)

    labels = pd.DataFrame(
        {"id": "gtf::" + gene + "::" + gene_id, "gene": gene, "strand": np.asarray(strand[row])}
    )
    owner = spans.index[is_kept].get_indexer(pd.Index(transcript))
    exon = rows[owner >= 0]
    exons = merged(owner[owner >= 0], (start + offset)[exon], (end + offset)[exon], int(is_kept.sum()))
    cds_start, cds_end = ((spans[edge].to_numpy() + offset[row])[is_kept] for edge in ("start", "end"))
    transcripts = Transcripts(labels[is_kept].reset_index(drop=True), exons, cds_start, cds_end)
    return transcripts, list(gene[is_protein & ~is_kept])


def _read_gene_pred(layout: Layout, shift: int, genome: Genome) -> Annotation:
    """Read genePred, refGene or refFlat. Their coding span has the stop codon."""
    table = read_rows(layout)
    name, chrom, strand, *numbers, starts, ends = table.names[shift : shift + 10]
    start, end, cds_start, cds_end, count = map(table.integers, numbers)
    offset = offsets(table, chrom, start, end, genome)
    table.refuse(~table.text(strand).isin(_STRANDS), strand, "where a strand is + or -")
    row = np.repeat(np.arange(len(table)), count.clip(0, 10**4))
    exon_start, exon_end = number_lists(table, starts, count), number_lists(table, ends, count)
    for bad in row[(exon_start < start[row]) | (exon_end > end[row]) | (exon_end <= exon_start)][:1]:
        table.fail(bad, "an exon is empty or lies outside its transcript. Mend or remove the row")

    symbols = "0" if shift and len(table.names) == 11 else str(shift + 11)
    if symbols not in table.names or (symbols == "0" and table.text("0").categories.str.isdecimal().all()):
        symbols = name
    gene = or_else(table.strings(symbols), table.strings(name)).to_pandas()
    is_coding = cds_end > cds_start
    is_kept = is_coding & (offset >= 0)
    _check_any(is_kept, table)
    labels = pd.DataFrame(
        {"id": "genePred::" + gene + "::NA", "gene": gene, "strand": np.asarray(table.text(strand))}
    )
    is_own = is_kept[row]
    edges = ((edge + offset[row])[is_own] for edge in (exon_start, exon_end))
    exons = merged((np.cumsum(is_kept) - 1)[row[is_own]], next(edges), next(edges), int(is_kept.sum()))
    spans = ((edge + offset)[is_kept] for edge in (cds_start, cds_end))
    return Transcripts(labels[is_kept].reset_index(drop=True), exons, *spans), list(
        gene[is_coding & ~is_kept]
    )
