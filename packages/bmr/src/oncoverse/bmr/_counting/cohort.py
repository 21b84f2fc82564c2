"""All that is counted for one cohort, as arrays."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.compute import ordered_map
from oncoverse.core.errors import InputError

from .._blocks import Blocks, Ints
from .._cohort import INTERGENIC, Mask
from .._genome import Genome
from .._mutations import Mutations
from .._regions.algebra import Regions, singles
from .._regions.names import CODING
from .._regions.search import Positions
from .._regions.territory import Territory
from . import surroundings
from .overlaps import TALLIES, Sites
from .surroundings import Field
from .unobserved import empty_chromosomes, empty_stretches

COLUMNS = (*TALLIES, "local_rate", "context")
MATRICES = ("flank_events", "flank_bases")


@dataclass(frozen=True)
class Counts:
    columns: dict[str, dict[str, NDArray[Any]]]  # By type, and then by name, as in the next.
    matrices: dict[str, dict[str, NDArray[Any]]]
    listings: dict[str, pd.DataFrame]
    fates: dict[str, int]
    unobserved: Regions


def of_kind(mutations: Mutations, variants: str) -> Mutations:
    if variants == "all":
        return mutations
    return replace(mutations, table=mutations.table[mutations.table["is_snv"] == (variants == "snv")])


def count_cohort(
    mutations: Mutations,
    blocks: dict[str, Blocks],
    names: dict[str, pd.Index],
    territory: Territory,
    *,
    variants: str,
    is_exome: bool,
    threads: int,
) -> Counts:
    genome, table = mutations.genome, mutations.table
    sites = _sites_of(table, genome, threads)
    sequenced = territory.callable
    if is_exome:  # Capture covers coding bases evenly, and other elements only in part.
        sequenced = Regions.covering(blocks[CODING]) if CODING in blocks else territory.elements
    is_sequenced = _touching(sites, sequenced)
    if not is_sequenced.any():
        place = "elements" if is_exome else "callable regions"
        raise InputError(f"No mutation lies in the {place}. Check that both are of the build {genome.name}.")
    unobserved = _unobserved(sites, is_sequenced, sequenced, genome, not (is_exome or territory.has_mask))
    if variants != "all":
        table = of_kind(mutations, variants).table
        sites = _sites_of(table, genome, threads)
        if not (is_sequenced := _touching(sites, sequenced)).any():
            raise InputError(f"variants={variants!r} leaves no mutation to count. Use variants='all'.")

    in_element, is_callable = _touching(sites, territory.elements), is_sequenced
    if is_exome:
        is_callable = _touching(sites, territory.callable)
    between = "counted as intergenic" if INTERGENIC in blocks else "outside the elements"
    between += " of an exome" * is_exome
    fates = {
        f"not of the kind asked for ({variants})": len(mutations.table) - len(table),
        "outside callable regions": len(table) - int(np.count_nonzero(is_callable)),
        between: int(np.count_nonzero(is_callable & ~in_element)),
        "counted in an element": int(np.count_nonzero(in_element)),
    }

    observed = sequenced.minus(unobserved)
    is_background = is_sequenced & ~in_element & sites.is_event
    everything, background = ordered_map(
        lambda part: Field(Positions(sites.position.values[part[0]]), part[1]),
        [(is_sequenced, observed), (is_background, observed.minus(territory.elements))],
        threads,
    )
    counts = Counts({}, {}, {}, fates, unobserved)

    def count_around(kind: str) -> None:
        flanks = () if is_exome else surroundings.flanks(blocks[kind], background, genome)
        counts.matrices[kind] = dict(zip(MATRICES, flanks, strict=False))

    def count_inside(kind: str) -> None:
        own = blocks[kind]
        counts.columns[kind] = sites.tally(own, np.empty(len(table), dtype=bool)) | {
            "length": _observed_length(own, unobserved, is_element=kind != INTERGENIC),
            "local_rate": surroundings.local_rate(own, everything, genome),
        }
        if kind != INTERGENIC:
            interval, rows = sites.pairs(own)
            counts.listings[kind] = _listing(table.take(rows), names[kind], interval, genome)

    jobs = product(sorted(blocks, key=lambda kind: -len(blocks[kind].start)), (count_around, count_inside))
    list(ordered_map(lambda job: job[1](job[0]), jobs, threads))
    return counts


def _sites_of(table: pd.DataFrame, genome: Genome, threads: int) -> Sites:
    donors = table["donor"].cat
    # An insertion spans the bases on both sides of it, as in a MAF, so that neither strand is favoured.
    insertions = np.flatnonzero(table["ref"] == "-")
    end = table["end"].to_numpy(copy=True)
    end[insertions] += ~np.isin(end[insertions], genome.offsets)
    columns = table["position"], end, donors.codes, table["is_snv"]
    return Sites.of(*columns, len(donors.categories), genome.offsets, threads)


def _touching(sites: Sites, regions: Regions) -> Mask:
    is_touching = np.zeros(len(sites.position), dtype=bool)
    sites.tally(singles(regions.start, regions.end), is_touching)
    return is_touching


def _unobserved(
    sites: Sites, is_sequenced: Mask, sequenced: Regions, genome: Genome, in_full: bool
) -> Regions:
    n_events = int(np.count_nonzero(is_sequenced & sites.is_event))
    by_chrom = np.split(is_sequenced, sites.position.count_below(genome.offsets[1:-1]))
    chromosomes = empty_chromosomes(np.array([part.any() for part in by_chrom]), n_events, sequenced, genome)
    if not in_full:
        return chromosomes
    stretches = empty_stretches(sites.position.values, n_events, sequenced.minus(chromosomes))
    return Regions.covering(chromosomes, stretches)


def _observed_length(blocks: Blocks, unobserved: Regions, *, is_element: bool) -> NDArray[np.int64]:
    """Bases that could have shown a mutation. It is at least 1, so that every interval has a rate."""
    length = blocks.total(blocks.end - blocks.start)
    left = length - blocks.total(unobserved.bases_before(blocks.end) - unobserved.bases_before(blocks.start))
    if is_element:  # Shrinking an element around its own mutations would make it a hit.
        left = np.where(left > 0, length, 0)
    return np.maximum(left, 1).astype(np.int64)


def _listing(rows: pd.DataFrame, names: pd.Index, interval: Ints, genome: Genome) -> pd.DataFrame:
    position = rows["position"].to_numpy()
    chrom = genome.chrom_at(position)
    labels = {name: rows[name].array for name in ("ref", "alt", "is_snv", "consequence", "protein_change")}
    for name in ("ref", "alt", "protein_change"):  # Most categories are of mutations elsewhere.
        labels[name] = rows[name].cat.remove_unused_categories().array
    return pd.DataFrame(
        {
            "element": pd.Categorical.from_codes(interval, names).remove_unused_categories(),
            "donor": rows["donor"].array,
            "chrom": pd.Categorical.from_codes(chrom, pd.Index(genome.chroms)),
            "position": position - genome.offsets[chrom] + 1,
            **labels,
        }
    )
