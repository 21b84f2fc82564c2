"""Checks of the mutations against the elements and the genome's sequence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

from .._blocks import Blocks
from .._regions.algebra import Regions
from .builds import REMEDY
from .cohort import Mutations
from .consequences import NONCODING
from .mixtures import refuse_mix
from .slices import thinned
from .territory import sees_only_genes

_GENE_MARGIN = 10_000  # Annotators give a gene's name to its UTRs and flanks too.
_EXON_MARGIN = 100
_MIN_TELLING = 20


def is_exome(mutations: Mutations, coding: Blocks | None) -> bool:
    """Whether little but genes was sequenced. `coding` may be only some of the genes."""
    refuse_mix(mutations.table, coding)
    return sees_only_genes(mutations.table, mutations.genome, coding)


def _worst_group(is_wrong: NDArray[np.bool_], donor: pd.Series, share: float, least: int) -> str | None:
    """Describe the cohort, or else a donor, in which over `share` is wrong. Files may mix builds."""
    if len(is_wrong) >= least and is_wrong.mean() > share:
        return f"{is_wrong.sum():,} of {len(is_wrong):,} mutations checked"
    codes = donor.cat.codes.to_numpy()
    n_rows, n_wrong = np.bincount(codes), np.bincount(codes, is_wrong).astype(int)
    if (is_off := (n_rows >= _MIN_TELLING) & (n_wrong > max(0.6, share) * n_rows)).any():
        first = int(is_off.argmax())
        name = donor.cat.categories[first]
        return f"{n_wrong[first]:,} of {n_rows[first]:,} mutations checked in donor {name}"
    return None


def check_genes(
    mutations: Mutations, blocks: Blocks, genes: Sequence[str] | NDArray[Any], *, is_coding: bool = True
) -> None:
    """Stop if the genes that the input names are not where the elements put them.

    A coding change must lie in its gene's coding blocks. Without such changes or blocks, ask the converse:
    a mutation in an element should bear the name of that element's gene.
    """
    table = mutations.table
    gene = table["gene"].cat
    if not any(gene.categories):
        return
    names = pd.Index(np.asarray(genes), dtype="str")
    known = gene.categories.intersection(names).drop("", errors="ignore")
    if not len(known):
        return
    label, owner = known.get_indexer(gene.categories), known.get_indexer(names)[blocks.owner]
    is_named = (label >= 0)[gene.codes]
    is_change = is_named & (table["consequence"].cat.codes.to_numpy() < NONCODING)
    has_changes = is_coding and is_change.sum() >= _MIN_TELLING
    rows = np.flatnonzero(is_change if has_changes else is_named)
    table = table.iloc[rows[thinned(len(rows))]]
    start, end, owner = blocks.start[owner >= 0], blocks.end[owner >= 0], owner[owner >= 0]
    if not has_changes:
        table = table[Regions.union(start, end).holds(table["position"].to_numpy())]

    stride = mutations.genome.offsets[-1] + 2 * _GENE_MARGIN  # Each gene gets an axis of its own.
    margin = _EXON_MARGIN if has_changes else _GENE_MARGIN
    position = table["position"].to_numpy() + stride * label[table["gene"].cat.codes]
    is_wrong = ~Regions.union(start + stride * owner - margin, end + stride * owner + margin).holds(position)
    if group := _worst_group(is_wrong, table["donor"], 0.5, _MIN_TELLING):
        raise InputError(
            f"The input's gene column disagrees with the elements for {group}. The mutations and the "
            f"elements are probably on different genome builds. {REMEDY}"
        )


def check_reference(mutations: Mutations, fasta: Any) -> None:
    """Stop if the reference alleles are not the FASTA's bases. The FASTA may lack part of the genome."""
    from .._sequence import bases_at

    table = mutations.table[thinned(len(mutations))]
    ref = table["ref"].cat
    expected = np.array([ord(allele[0]) for allele in ref.categories], np.uint8)[ref.codes]
    found = bases_at(fasta, mutations.genome, table["position"].to_numpy())[:, 0]
    is_known = np.isin(expected, list(b"ACGT")) & np.isin(found, list(b"ACGT"))
    is_wrong = (found != expected)[is_known]
    if is_wrong.sum() > 1 and (group := _worst_group(is_wrong, table["donor"][is_known], 0.2, 2)):
        raise InputError(
            f"The reference allele differs from {fasta} for {group}. They are on another genome build, or "
            f"their positions do not count from 1. {REMEDY}"
        )
