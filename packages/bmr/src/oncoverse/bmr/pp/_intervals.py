"""Lay out the intervals: elements by type, and what lies between them."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from oncoverse.core.errors import InputError

from .._blocks import Blocks
from .._cohort import INTERGENIC
from .._genome import Genome, as_genome
from .._regions import intergenic as between
from .._regions.algebra import Regions, chromosomes, cut
from .._regions.elements import Elements, spans
from .._regions.names import locus_names
from .._regions.sources import elements_in, regions_in
from .._regions.territory import Territory
from .._slots import genome_record, new_mudata

logger = logging.getLogger("oncoverse")
MAX_TILES = 5_000_000


def intervals(
    elements: Any, *, genome: Any, callable_regions: Any = None, intergenic: str | int = "variable"
) -> MuData:
    """Cut elements to the callable regions, and make intervals of the rest of the genome.

    This is the first step of :func:`build`.

    Parameters
    ----------
    elements
        Anything that :func:`~oncoverse.bmr.io.read_elements` takes or gives.
    genome
        `"hg19"`, `"hg38"`, or chromosome sizes as a file, dict or DataFrame.
    callable_regions
        Where mutations could be called: a BED file, a DataFrame with `chrom`, `start` and `end`, or a list
        of them. By default the whole genome, and :func:`count` then finds the gaps from the mutations.
    intergenic
        `"variable"` makes an interval of each callable stretch between elements, and cuts those over 100 kb
        into equal parts. A number tiles the genome at that size, and takes from each tile the elements and
        what is not callable.

    Returns
    -------
    A MuData with a modality for each element type and one named `intergenic`, with no features yet.

    `obs`
        `gene`, `chrom`, `start`, `end` (0-based, half-open), `strand` and `length`, in callable bases.
    `obsm["blocks"]`
        A sparse matrix with each block's length at the column of its start.
    `mdata.uns["genome"]`
        `name`, `chroms` and `sizes`.
    `mdata.uns["intervals"]`
        `params`; `dropped`, a table of the elements that were left out, with the reason; and `callable` and
        `in_elements`, the bases that :func:`count` goes by.
    """
    genome = as_genome(genome)
    _check_intergenic(intergenic, genome)
    whole, unplaced = elements_in(elements, genome)
    has_mask = callable_regions is not None
    mask = regions_in(callable_regions, genome) if has_mask else Regions.covering(chromosomes(genome))
    masked = Elements(whole.labels, cut(whole.blocks, mask))
    is_left = np.diff(masked.blocks.indptr) > 0
    if not is_left.any():
        raise InputError(f"No element lies in the callable regions. Check that both are of {genome.name}.")
    lost = pd.DataFrame(unplaced, columns=["name", "type"], dtype="str").assign(
        reason="chromosome not in the genome"
    )
    dropped = pd.concat([lost, whole.labels[~is_left].assign(reason="no callable base")])
    dropped = dropped[["name", "type", "reason"]].rename(columns={"name": "element"}).reset_index(drop=True)
    if n := np.count_nonzero(~is_left):
        logger.info("%d elements have no callable base. uns['intervals']['dropped'] lists them.", n)

    kept = masked.where(is_left)
    modalities = {}
    for kind in kept.labels["type"].unique():
        own = kept.where((kept.labels["type"] == kind).to_numpy())
        modalities[kind] = _modality(own.blocks, genome, own.labels)
    territory = Territory(mask, Regions.covering(kept.blocks), has_mask)
    if (background := mask.minus(territory.elements)).n_bases:
        if isinstance(intergenic, str):
            modalities[INTERGENIC] = _modality(between.gaps(background, genome), genome)
        else:
            modalities[INTERGENIC] = _modality(between.tiles(background, genome, intergenic), genome)
    mdata = new_mudata(modalities)
    mdata.uns["genome"] = genome_record(genome)
    mdata.uns["intervals"] = {"params": {"intergenic": intergenic}, "dropped": dropped} | territory.record()
    return mdata


def _check_intergenic(intergenic: object, genome: Genome) -> None:
    least = int(genome.offsets[-1] // MAX_TILES) + 1
    is_size = isinstance(intergenic, int | np.integer) and not isinstance(intergenic, bool)
    if not (intergenic >= least if is_size else intergenic == "variable"):  # type: ignore[operator]
        raise InputError(
            f"intergenic must be 'variable' or a whole number of bases, {least} or more; got {intergenic!r}."
        )


def _modality(blocks: Blocks, genome: Genome, labels: pd.DataFrame | None = None) -> AnnData:
    obs = spans(blocks, genome)
    if labels is None:
        labels = pd.DataFrame({"name": f"{INTERGENIC}::" + locus_names(obs), "gene": "", "strand": "."})
    obs.insert(0, "gene", labels["gene"])
    obs["strand"] = labels["strand"].astype("category")
    obs["length"] = blocks.total(blocks.end - blocks.start).astype(np.int64)
    obs.index = pd.Index(labels["name"]).rename(None)
    var = pd.DataFrame({"group": pd.Categorical([], pd.Index([], dtype="str"))}, pd.Index([], dtype="str"))
    features = np.empty((len(obs), 0), dtype=np.float32)
    return AnnData(features, obs=obs, var=var, obsm={"blocks": blocks.to_sparse(genome)})
