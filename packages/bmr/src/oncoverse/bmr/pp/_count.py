"""Count a cohort's mutations in the intervals."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from oncoverse.core.compute import thread_count
from oncoverse.core.errors import InputError

from .._blocks import Blocks
from .._cohort import INTERGENIC, Floats
from .._counting.cohort import COLUMNS, MATRICES, count_cohort, of_kind
from .._counting.ledger import extended
from .._features.context import context_weights
from .._mutations import Mutations, checks
from .._regions.algebra import chromosomes, cut, singles
from .._regions.elements import spans
from .._regions.names import CODING, SPLICE_SITE
from .._regions.territory import Territory
from .._slots import blocks_of, forget_results, genome_of
from ..io._read_mutations import read_mutations

logger = logging.getLogger("oncoverse")
VARIANTS = ("all", "snv", "non-snv")
_CAPTURED = (CODING, SPLICE_SITE)
_LONGEST_EXON = 25_000
_MOST_CAPTURED = 0.1  # Callable regions that hold more of the genome are not capture targets.


def count(
    mdata: MuData,
    mutations: Any,
    *,
    variants: str = "all",
    exome: bool | None = None,
    samples: Any = None,
    fasta: Any = None,
    n_jobs: int | None = None,
) -> None:
    """Count a cohort's mutations in each interval and around it.

    This is the last step of :func:`build`. It replaces an earlier cohort, with its model and p-values.

    A mutation counts once in each interval in which it changes a base. An insertion counts at the bases
    on both sides of it.

    Parameters
    ----------
    mdata
        From :func:`intervals` or :func:`build`.
    mutations
        Anything that :func:`~oncoverse.bmr.io.read_mutations` takes or gives.
    variants
        `"all"`, `"snv"` or `"non-snv"`.
    exome
        Whether only the exome was sequenced. By default the mutations tell, and a mix of exomes and
        whole genomes is refused.
    samples
        A sample sheet, so that donors with no mutation are in the denominator.
    fasta
        The genome's sequence, to check reference bases and to weigh each interval's trinucleotides.
    n_jobs
        Threads. By default, the machine's.

    Returns
    -------
    Nothing. Each modality, except an exome's `intergenic`, gets:

    `obs["n_mutations"]`, `obs["n_snv"]`, `obs["n_donors"]`
        The mutations, those that are SNVs, and the donors that have any.
    `obs["n_events"]`
        The mutations, less those within 1 kb after another of the same donor. A donor's first always counts.
    `obs["length"]`
        Callable bases, less those in `unobserved`, and at least 1. An element loses all of them or none.
    `obs["local_rate"]`
        Mutations per callable base within 50 kb of the blocks, without the interval's own.
    `obs["context"]`
        The mutability of the sequence, if there are features from a FASTA.
    `obsm["flank_events"]`, `obsm["flank_bases"]`
        Events and callable bases within 1 kb, 10 kb, 50 kb, 500 kb and 5 Mb of the blocks, outside the
        interval and every element. Not for exomes.
    `uns["mutations"]`
        Each mutation in each element, with its 1-based `position`. Not for `intergenic`.

    The MuData gets:

    `uns["cohort"]`
        `n_donors`, `is_exome`, `params`, and `unobserved`: a table of the stretches that are too empty to
        have been sequenced. With callable regions, or for an exome, only whole chromosomes can be.
    `uns["donors"]`
        Each donor's mutations, samples and status.
    `uns["ledger"]`
        What became of every row of the input.
    """
    check_options(variants, exome)
    genome = genome_of(mdata)
    read = read_mutations(mutations, genome=genome, samples=samples, fasta=fasta, n_jobs=n_jobs)
    write_counts(mdata, read, variants, exome, fasta, n_jobs)


def check_options(variants: object, exome: object) -> None:
    if variants not in VARIANTS:
        raise InputError(f"variants must be one of {', '.join(map(repr, VARIANTS))}; got {variants!r}.")
    if not isinstance(exome, bool | np.bool_ | None):
        raise InputError(f"exome must be True, False or None; got {exome!r}.")


def write_counts(
    mdata: MuData, mutations: Mutations, variants: str, exome: bool | None, fasta: Any, n_jobs: int | None
) -> None:
    genome = genome_of(mdata)
    if mdata.is_view or any(adata.is_view for adata in mdata.mod.values()):
        raise InputError("This MuData is a view of another. Call .copy() on it first.")
    blocks = {kind: blocks_of(adata, genome) for kind, adata in mdata.mod.items()}
    _check_genes(mdata, mutations, blocks)
    is_exome = bool(checks.is_exome(mutations, blocks.get(CODING)) if exome is None else exome)
    record = mdata.uns.get("intervals")
    territory = Territory.from_record(record) if record else Territory.of_intervals(blocks)
    if is_exome:
        blocks.pop(INTERGENIC, None)
        if exome is None:
            _check_exons(blocks)
    elif INTERGENIC not in blocks and mdata.uns.get("cohort", {}).get("is_exome"):
        _check_background(territory)
    names = {kind: mdata.mod[kind].obs_names for kind in blocks}
    counts = count_cohort(
        mutations,
        blocks,
        names,
        territory,
        variants=variants,
        is_exome=is_exome,
        threads=thread_count(n_jobs),
    )
    context = context_weights(mdata, of_kind(mutations, variants), fasta, is_exome=is_exome)
    ledger = extended(mutations.ledger, counts.fates)
    stretches = cut(chromosomes(genome), counts.unobserved)
    unobserved = spans(singles(stretches.start, stretches.end), genome)

    forget_results(mdata)
    for kind, adata in mdata.mod.items():
        kept = {name: values.array for name, values in adata.obs.items() if name not in COLUMNS}
        adata.obs = pd.DataFrame(kept | counts.columns.get(kind, {}), adata.obs_names)
        for name in MATRICES:
            adata.obsm.pop(name, None)
        adata.obsm.update(counts.matrices.get(kind, {}))
        if kind in counts.listings:
            adata.uns["mutations"] = counts.listings[kind]
    mdata.uns["cohort"] = {
        "n_donors": len(mutations.table["donor"].cat.categories),
        "is_exome": is_exome,
        "params": {"variants": variants},
        "unobserved": unobserved,
    }
    mdata.uns["donors"], mdata.uns["ledger"] = mutations.donors.copy(), ledger
    write_context(mdata, context)
    if is_exome and territory.callable.n_bases > _MOST_CAPTURED * genome.offsets[-1]:
        _report_uncaptured(list(blocks))
    _report_unobserved(unobserved)


def write_context(mdata: MuData, context: dict[str, Floats] | None) -> None:
    for kind, weights in (context or {}).items():
        mdata.mod[kind].obs["context"] = weights


def _check_genes(mdata: MuData, mutations: Mutations, blocks: dict[str, Blocks]) -> None:
    """Coding elements tell a mismatch of builds best. Without them, any that name their genes will do."""
    for kind in [CODING] if CODING in blocks else blocks.keys() - {INTERGENIC}:
        genes = mdata.mod[kind].obs["gene"].to_numpy(object)
        checks.check_genes(mutations, blocks[kind], genes, is_coding=kind == CODING)


def _check_exons(blocks: dict[str, Blocks]) -> None:
    """With introns in their lengths, genes that have few would be hits."""
    for kind in [CODING] if CODING in blocks else blocks:
        size = blocks[kind].end - blocks[kind].start
        if 2 * size[size > _LONGEST_EXON].sum() > size.sum():
            raise InputError(
                f"The mutations are of exomes, but the elements of type {kind!r} are too long to be exons. "
                "Give coding exons or a GTF, or the capture targets as callable_regions. If all their bases "
                "were sequenced, pass exome=True."
            )


def _check_background(territory: Territory) -> None:
    if territory.callable.minus(territory.elements).n_bases:
        raise InputError(
            "The mutations are of whole genomes, but this MuData was built for exomes and has no intergenic "
            "intervals. Build it anew from the elements."
        )


def _report_uncaptured(kinds: list[str]) -> None:
    if uncaptured := [kind for kind in kinds if kind not in _CAPTURED]:
        logger.warning(
            "Exome capture covers little but coding exons, so hits in %s are doubtful. Give the capture "
            "targets as callable_regions; or, for coding exons, the type 'cds', as in {'cds': 'genes.bed'}.",
            ", ".join(uncaptured),
        )


def _report_unobserved(unobserved: pd.DataFrame) -> None:
    if len(unobserved):
        logger.info(
            "%.0f Mb have far too few mutations to have been sequenced, and are left out of the lengths. "
            "uns['cohort']['unobserved'] lists them.",
            (unobserved["end"] - unobserved["start"]).sum() / 1e6,
        )
