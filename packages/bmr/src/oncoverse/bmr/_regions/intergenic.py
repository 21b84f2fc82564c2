"""Cut what is callable and in no element into intervals."""

import numpy as np

from .._blocks import Blocks
from .._genome import Genome
from .algebra import Regions, chromosomes, cut, ranges, singles

LONGEST = 100_000  # The rate varies within anything much longer.


def gaps(background: Regions, genome: Genome) -> Blocks:
    """Each stretch is an interval. A long one is cut into equal parts."""
    stretches = cut(chromosomes(genome), background)
    length = stretches.end - stretches.start
    n_parts = -(-length // LONGEST)
    which, part = ranges(np.zeros_like(n_parts), n_parts)
    start, length, n_parts = stretches.start[which], length[which], n_parts[which]
    return singles(start + length * part // n_parts, start + length * (part + 1) // n_parts)


def tiles(background: Regions, genome: Genome, size: int) -> Blocks:
    """Tiles run from the start of each chromosome, and keep the blocks that lie in the background."""
    chrom, tile = ranges(np.zeros_like(genome.sizes), -(-genome.sizes // size))
    start = genome.offsets[chrom] + tile * size
    whole = singles(start, np.minimum(start + size, genome.offsets[chrom + 1]))
    parts = cut(whole, background)
    return parts.where(np.diff(parts.indptr) > 0)
