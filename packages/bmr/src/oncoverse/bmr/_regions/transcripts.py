"""Derive the elements of coding genes from their transcripts, as PCAWG defines them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._blocks import Blocks, Ints
from .._genome import Genome
from .algebra import Regions, cut, merged
from .elements import LABELS, Elements
from .names import CODING, SPLICE_SITE


@dataclass(frozen=True)
class Definitions:
    promoter: tuple[int, int] = (200, 200)  # Bases upstream and downstream of a transcript's start.
    splice_site: tuple[int, int] = (6, 20)  # Bases of the intron at its donor and at its acceptor.


@dataclass(frozen=True)
class Transcripts:
    """Coding transcripts. `labels` has `id`, `gene` and `strand`; the coding span has the stop codon."""

    labels: pd.DataFrame
    exons: Blocks
    cds_start: Ints
    cds_end: Ints


def derive(transcripts: Transcripts, genome: Genome, definitions: Definitions) -> dict[str, Elements]:
    """Give each transcript's elements. Splice sites lose any gene's coding bases, and the rest lose both."""
    derived, taken = {}, Regions.covering()
    for kind, parts in _parts(transcripts, genome, definitions).items():
        owner, start, end = map(np.concatenate, zip(*parts, strict=True))
        blocks = cut(merged(owner, start, end, len(transcripts.labels)), taken.complement())
        if kind in (CODING, SPLICE_SITE):
            taken = Regions.covering(taken, blocks)
        labels = transcripts.labels.assign(name=f"{kind}::" + transcripts.labels["id"], type=kind)
        derived[kind] = Elements(labels[LABELS], blocks).where(np.diff(blocks.indptr) > 0)
    return derived


def _parts(
    transcripts: Transcripts, genome: Genome, definitions: Definitions
) -> dict[str, list[tuple[Ints, Ints, Ints]]]:
    """By type, the transcript, start and end of each piece. Pieces that end before they start are void."""
    exons, is_forward = transcripts.exons, (transcripts.labels["strand"] == "+").to_numpy()
    owner, start, end = exons.owner, exons.start, exons.end
    cds_start, cds_end = transcripts.cds_start[owner], transcripts.cds_end[owner]

    def untranslated(is_left: np.ndarray) -> tuple[Ints, Ints, Ints]:
        left = np.where(is_left, start, np.maximum(start, cds_end))
        return owner, left, np.where(is_left, np.minimum(end, cds_start), end)

    before = np.flatnonzero(np.diff(owner) == 0)
    spliced, opens, closes = owner[before], end[before], start[before + 1]
    at_left, at_right = _by_strand(definitions.splice_site, is_forward[spliced])

    origin = np.where(is_forward, start[exons.indptr[:-1]], end[exons.indptr[1:] - 1])
    to_left, to_right = _by_strand(definitions.promoter, is_forward)
    chrom = genome.chrom_at(start[exons.indptr[:-1]])
    low, high = genome.offsets[chrom], genome.offsets[chrom + 1]
    return {
        CODING: [(owner, np.maximum(start, cds_start), np.minimum(end, cds_end))],
        SPLICE_SITE: [
            (spliced, opens, np.minimum(opens + at_left, closes)),
            (spliced, np.maximum(closes - at_right, opens), closes),
        ],
        "5utr": [untranslated(is_forward[owner])],
        "3utr": [untranslated(~is_forward[owner])],
        "promoter": [
            (np.arange(len(exons)), np.maximum(origin - to_left, low), np.minimum(origin + to_right, high))
        ],
    }


def _by_strand(sizes: tuple[int, int], is_forward: np.ndarray) -> tuple[Ints, Ints]:
    """Turn sizes on the 5' and the 3' side into sizes at the left and the right."""
    return np.where(is_forward, *sizes), np.where(is_forward, *sizes[::-1])
