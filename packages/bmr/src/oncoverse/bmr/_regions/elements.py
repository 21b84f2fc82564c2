"""Gather rows of blocks into elements with names of their own."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._blocks import Blocks
from .._cohort import Mask
from .._genome import Genome
from .algebra import merged
from .names import locus_names

logger = logging.getLogger("oncoverse")
FAR_APART = 3_000_000  # More than the longest human gene.
LABELS = ["name", "type", "gene", "strand"]


@dataclass(frozen=True)
class Elements:
    """`labels` has LABELS for each interval of `blocks`."""

    labels: pd.DataFrame
    blocks: Blocks

    def rows(self, genome: Genome) -> pd.DataFrame:
        chrom = genome.chrom_at(self.blocks.start)
        offset = genome.offsets[chrom]
        places = {"start": self.blocks.start - offset, "end": self.blocks.end - offset}
        labels = {name: self.labels[name].array.take(self.blocks.owner) for name in LABELS}
        return pd.DataFrame({"chrom": pd.array(genome.chroms, "str").take(chrom), **places, **labels})

    def where(self, is_kept: Mask) -> Elements:
        if is_kept.all():
            return self
        return Elements(self.labels[is_kept].reset_index(drop=True), self.blocks.where(is_kept))


def spans(blocks: Blocks, genome: Genome) -> pd.DataFrame:
    """The chromosome of each interval, and where on it the interval starts and ends."""
    start, end = blocks.start[blocks.indptr[:-1]], blocks.end[blocks.indptr[1:] - 1]
    chrom = genome.chrom_at(start)
    chroms = pd.Categorical.from_codes(chrom, pd.Index(genome.chroms))
    offset = genome.offsets[chrom]
    return pd.DataFrame({"chrom": chroms, "start": start - offset, "end": end - offset})


def gather(parts: list[Elements], genome: Genome) -> Elements:
    """Join the elements that share a type, a name and a locus. Blocks may come in any order, and overlap.

    Types keep the order in which they came, and elements are sorted by position within each.
    """
    rows = pd.concat([part.labels for part in parts], ignore_index=True)
    start = np.concatenate([part.blocks.start for part in parts])
    end = np.concatenate([part.blocks.end for part in parts])
    row = np.repeat(np.arange(len(rows)), np.concatenate([np.diff(part.blocks.indptr) for part in parts]))
    kind = rows["type"].array.factorize()[0]
    name, distinct = rows["name"].array.factorize()
    namesake = pd.factorize(name * (kind.max() + 1) + kind)[0][row]
    # With chromosomes set further apart than that, one rule parts distant loci and different chromosomes.
    shift = genome.chrom_at(start) * 2 * FAR_APART
    loci = merged(namesake, start + shift, end + shift + FAR_APART, int(namesake.max()) + 1)
    lane = int(loci.end.max())
    locus = np.searchsorted(loci.owner * lane + loci.start, namesake * lane + start + shift, side="right") - 1
    first_row = row[np.unique(locus, return_index=True)[1]]
    order = np.lexsort((loci.start, kind[first_row]))
    blocks = merged(np.argsort(order)[locus], start, end, len(order))
    labels = rows.take(first_row[order]).reset_index(drop=True)

    is_split = (np.diff(loci.indptr) > 1)[loci.owner[order]]
    if is_split.any():
        split = labels.loc[is_split, "name"]
        logger.warning(
            "%d names, such as %r, are used on several chromosomes or over %d Mb apart. Each locus is an "
            "element of its own.",
            *(split.nunique(), split.iloc[0], FAR_APART // 10**6),
        )
        place = spans(blocks, genome)[is_split]
        labels.loc[is_split, "name"] = split + "@" + locus_names(place).to_numpy()
    while len(distinct) < len(rows) and (is_shared := labels["name"].duplicated(keep=False)).any():
        labels.loc[is_shared, "name"] = labels["type"][is_shared] + "::" + labels["name"][is_shared]
    return Elements(labels, blocks)
