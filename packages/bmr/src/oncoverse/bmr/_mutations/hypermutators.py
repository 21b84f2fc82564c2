"""Find the donors whose mutations would swamp the others'."""

import logging
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import OncoverseWarning

from .._cohort import Floats
from .._genome import Genome
from .mixtures import exomes_and_genomes
from .territory import CLEAR_EVIDENCE, EXOME_BASES, gene_rich_evidence, sees_only_genes

_FEWEST = 100  # In a small territory, a handful of mutations would be a high rate.
_WHOLE_GENOME = 10**9
_logger = logging.getLogger("oncoverse")


def _sequenced_mb(table: pd.DataFrame, counts: NDArray[np.int64], genome: Genome, per_mb: float) -> Floats:
    """Each donor's territory is the cohort's, unless its own mutations say otherwise."""
    whole = genome.sizes.sum() / 1e6
    exome = min(EXOME_BASES / 1e6, whole)
    is_exome, is_genome = exomes_and_genomes(table, counts)
    if sees_only_genes(table, genome, None):
        position, donor = table["position"].to_numpy(), table["donor"].array.codes
        for code in np.flatnonzero((counts > per_mb * exome) & ~is_exome & ~is_genome):
            is_genome[code] = gene_rich_evidence(position[donor == code], genome) < -CLEAR_EVIDENCE
        is_exome = ~is_genome
    return np.where(is_exome, exome, whole)


def find_hypermutators(
    table: pd.DataFrame, counts: NDArray[np.int64], genome: Genome, per_mb: float, sequenced_mb: float | None
) -> NDArray[np.bool_]:
    """`counts` has each donor's mutations."""
    least = 0
    if sequenced_mb is None:
        least, sizes = _FEWEST, _sequenced_mb(table, counts, genome, per_mb)
        if genome.sizes.sum() < _WHOLE_GENOME:  # A made-up genome packs its mutations densely.
            least = max(least, 10 * int(np.median(counts[counts > 0])))
    else:
        sizes = np.array([sequenced_mb])
    is_over = counts > np.maximum(per_mb * sizes, least)
    rate = f"{per_mb:g} mutations a Mb in {' or '.join(f'{size:,.4g}' for size in np.unique(sizes))} Mb"
    finding = f"{is_over.sum()} of {len(counts)} donors have over {rate}"
    if is_over.mean() > 0.5:
        message = (
            f"{finding}. They are most of the cohort, and so are kept. Pass hypermutators=None to say so."
        )
        warnings.warn(message, OncoverseWarning, stacklevel=4)
        return np.zeros(len(counts), bool)
    if is_over.any():
        _logger.warning("%s, and are set aside. Pass hypermutators=None to keep them.", finding)
    return is_over
