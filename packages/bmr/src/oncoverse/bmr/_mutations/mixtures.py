"""Find cohorts whose donors are not alike, or not independent."""

import warnings

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning

from .._blocks import Blocks, Ints
from .._cohort import Mask
from .._regions.algebra import Regions, ranges
from .consequences import NONCODING, UNKNOWN
from .slices import tally

_FEWEST_SHARED = 10


def warn_of_twins(table: pd.DataFrame) -> None:
    """Two samples of one tumour, taken for two donors, make each of their passengers look recurrent."""
    position, donor = table["position"].to_numpy(), table["donor"].array
    left = np.flatnonzero(position[1:] == position[:-1])
    for allele in ("ref", "alt"):
        codes = table[allele].array.codes
        left = left[codes[left] == codes[left + 1]]
    n_donors = len(donor.categories)
    keys = donor.codes[left].astype(np.int64) * n_donors + donor.codes[left + 1]
    keys, n_shared = np.unique_counts(keys)
    if not (n_shared >= _FEWEST_SHARED).any():
        return
    pairs = np.array(np.divmod(keys, n_donors))
    counts = tally(donor.codes, n_donors)[pairs]
    if (is_twin := n_shared >= np.maximum(_FEWEST_SHARED, 0.25 * counts.min(axis=0))).any():
        worst = (n_shared * is_twin).argmax()
        first, second = donor.categories[pairs[:, worst]]
        warnings.warn(
            f"{first} and {second} share {n_shared[worst]:,} mutations or more, as samples of one donor do "
            f"(pairs like this: {is_twin.sum():,}). Taken for two donors, they give false drivers. Name each "
            "sample's donor with samples or donor_key.",
            OncoverseWarning,
            stacklevel=4,
        )


def _coding_counts(table: pd.DataFrame, counts: Ints, coding: Blocks | None) -> tuple[Ints, Ints]:
    """Each donor's coding mutations, and those that could be judged: by consequence, or else by place."""
    donor, rank = table["donor"].array.codes, table["consequence"].array.codes
    n_coding, n_known = (tally(donor[rank < top], len(counts)) for top in (NONCODING, UNKNOWN))
    is_annotated = 2 * n_known > counts
    if coding is None or is_annotated.all():
        return n_coding * is_annotated, n_known * is_annotated
    stretches = Regions.covering(coding)
    rows = ranges(*np.searchsorted(table["position"].to_numpy(), [stretches.start, stretches.end]))[1]
    return np.where(is_annotated, n_coding, tally(donor[rows], len(counts))), np.where(
        is_annotated, n_known, counts
    )


def _kinds(n_coding: Ints, n_all: Ints) -> tuple[Mask, Mask]:
    return n_coding >= np.maximum(10, 0.3 * n_all), (n_all >= 100) & (n_coding < 0.05 * n_all)


def exomes_and_genomes(table: pd.DataFrame, counts: Ints) -> tuple[Mask, Mask]:
    """Mark the donors whose consequences show them to be either. `counts` has each donor's mutations."""
    return _kinds(*_coding_counts(table, counts, None))


def refuse_mix(table: pd.DataFrame, coding: Blocks | None) -> None:
    """With exomes among whole genomes, whatever lies near an exon would seem to have an excess."""
    donor = table["donor"].array
    n_coding, n_all = _coding_counts(table, tally(donor.codes, len(donor.categories)), coding)
    is_exome, is_genome = _kinds(n_coding, n_all)
    if is_genome.any() and n_coding[is_exome].sum() > 0.05 * n_coding.sum():
        exomes, genomes = donor.categories[is_exome], donor.categories[is_genome]
        raise InputError(
            f"The cohort mixes exomes ({len(exomes):,} donors, such as {exomes[0]}) and whole genomes "
            f"({len(genomes):,}, such as {genomes[0]}), which one background cannot fit. Pass exome=True to "
            "test the coding elements in all donors, or analyse each group apart by passing it as samples."
        )
