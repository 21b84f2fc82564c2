"""Tell exomes and panels, which see little but genes, from whole genomes."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from oncoverse.core.errors import OncoverseWarning

from .._blocks import Blocks
from .._genome import Genome, as_genome
from .._regions.algebra import Regions
from .builds import REMEDY
from .consequences import NONCODING, UNKNOWN
from .slices import thinned

EXOME_BASES = 38_000_000
CLEAR_EVIDENCE = 5  # In log odds.
_HUMAN_CODING_SHARE = 0.012
_MARGIN = 50  # Capture reaches this far past an exon.
_MIN_EXCESS = 0.3  # Whole genomes are near 0, and exomes from 0.5 to 1.
# Coding bases in a thousand, for chromosomes 1 to 22.
_CODING_DENSITY = np.array([14, 11, 10, 7, 9, 10, 10, 8, 10, 10, 15, 14, 5, 10, 12, 17, 25, 7, 40, 13, 7, 14])


def _is_enriched(is_coding: NDArray[np.bool_], by_chance: float) -> bool:
    n_coding, n_rows = int(is_coding.sum()), len(is_coding)
    is_large = n_coding > n_rows * (by_chance + _MIN_EXCESS * (1 - by_chance))
    return bool(is_large and bdtrc(n_coding - 1, n_rows, by_chance) < 1e-3)


def _by_chromosome(position: NDArray[np.int64], genome: Genome) -> NDArray[np.intp]:
    return np.diff(np.searchsorted(position, genome.offsets))


def _near(position: NDArray[np.int64], blocks: Blocks, genome: Genome) -> tuple[NDArray[np.bool_], float]:
    """Mark the positions in or next to blocks. Also give those blocks' share of the mutated chromosomes."""
    near = Regions.union(np.maximum(blocks.start - _MARGIN, 0), blocks.end + _MARGIN)
    is_mutated = _by_chromosome(position, genome) > 0
    bases = np.diff(near.bases_before(genome.offsets))
    return near.holds(position), min(bases[is_mutated].sum() / genome.sizes[is_mutated].sum(), 1)


def gene_rich_evidence(position: NDArray[np.int64], genome: Genome) -> float:
    """The log odds that mutations fall on human chromosomes by coding bases, and not by size."""
    if not genome.is_human:
        return 0
    code = genome.codes(as_genome(genome.name).chroms[:22])
    sites = position[np.diff(position, prepend=-1) > 0]
    counts = _by_chromosome(sites, genome)[code]
    is_seen = (code >= 0) & (counts > 0)
    if is_seen.sum() < 10:  # The input may be cut down to a few regions.
        return 0
    density = _CODING_DENSITY[is_seen]
    return counts[is_seen] @ np.log(density / np.average(density, weights=genome.sizes[code[is_seen]]))


def _is_bunched(table: pd.DataFrame, genome: Genome) -> bool:
    """Exons bunch different donors' mutations. Of random gaps, a tenth are under a tenth of the mean."""
    position, donor = table["position"].to_numpy(), table["donor"].cat.codes.to_numpy()
    bounds = np.searchsorted(position, genome.offsets)
    left = np.arange(0, len(position) - 1, thinned(len(position)).step)
    chrom, gap = genome.chrom_at(position[left]), position[left + 1] - position[left]
    first, last = bounds[chrom], bounds[chrom + 1] - 1
    is_telling = (left < last) & (gap > 0) & (donor[left] != donor[left + 1])
    is_short = 10 * gap * (last - first) < position[last] - position[first]
    return _is_enriched(is_short[is_telling], 0.1)


def sees_only_genes(table: pd.DataFrame, genome: Genome, coding: Blocks | None) -> bool:
    rows = thinned(len(table))
    position, rank = table["position"].to_numpy()[rows], table["consequence"].array.codes[rows]
    by_chance, has_all_genes = _HUMAN_CODING_SHARE, False
    if coding is not None and len(coding.start):
        is_near, share = _near(position, coding, genome)
        if _is_enriched(is_near, max(share, _HUMAN_CODING_SHARE)):
            return True
        by_chance = max(share, by_chance)
        has_all_genes = (coding.end - coding.start).sum() > EXOME_BASES / 2
    if np.mean(rank != UNKNOWN) > 0.5:
        return _is_enriched(rank < NONCODING, by_chance)
    if abs(evidence := gene_rich_evidence(position, genome)) < CLEAR_EVIDENCE:
        return not has_all_genes and _is_bunched(table, genome)
    if evidence > 0 and has_all_genes:
        warnings.warn(
            "The mutations favour gene-rich chromosomes, as an exome's do, yet few are in coding elements. "
            f"They may be on another build than {genome.name}. {REMEDY}",
            OncoverseWarning,
            stacklevel=4,
        )
    return bool(evidence > 0)
