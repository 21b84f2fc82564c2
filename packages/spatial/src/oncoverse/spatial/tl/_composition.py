from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Block, Expression, Scale, targets
from oncoverse.core.slots import MISSING, check_new_key, given, obs_groups, storable_columns
from oncoverse.core.statistics import gene_names

from .._deconvolution import Mixture, adapt, blurred, find_markers
from .._gene_families import ANTIBODY_SEGMENTS, MITOCHONDRIAL, RIBOSOMAL, in_families
from .._molecules import restore_counts
from .._reference import Profiles, read_profiles
from .._results import write_result
from .._sampling import Seed, fresh_generators, of_rows, sample_of
from .._slides import Slides

if TYPE_CHECKING:
    from anndata import AnnData

MIN_MARKERS = 2
MAX_LEARNING_SPOTS = 2000
ALL_SPOTS = "all spots"


def composition(
    adata: Any,
    reference: AnnData | pd.DataFrame | str | os.PathLike[str],
    *,
    label_key: str | None = None,
    groupby: str | None = None,
    reference_scale: Scale | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "composition",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> None:
    """Estimate each cell type's share of the RNA in each spot, and in each structure or region.

    Shares are of RNA, not of cells: large cells count for more. The reference is adapted to each slide, for
    the platform and the patient, so give whole slides and use `groupby`. A type that the reference lacks is
    counted as the types most like it. See :doc:`/spatial_composition`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    reference, label_key
        Single cells and the column of their types; cells without one are left out. Or a table of 2 to 100
        types' mean expression, not logged, either way round: a DataFrame, or the path of a CSV or TSV file.
    groupby
        A column of `obs`, such as `"tls_id"`. Each group's counts are added up, slide by slide, and split as
        one. Spots without a value are in no group. By default each slide is one group.
    reference_scale
        The scale of the reference, if it is misjudged.
    layer, use_raw, scale
        The slide's matrix and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        Where to store the result, in place of `composition`.
    rng
        A seed or generator, for the 2,000 spots of a larger slide that the reference is adapted to.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obsm["composition"]`
        A DataFrame of spots by types, whose rows sum to 1. A spot without a count of any marker has NaN.
        A `/` in a type's name becomes `_`.
    `obs["composition_fit"]`
        From 0 to 1, how well the reference explains the way the spot departs from the slide's mean; NaN if
        it departs by no more than counting noise.
    `uns["composition"]`
        `params`; `input`; `groups`, with `slide`, `group`, `n_spots`, median `fit`, `cell_type` and `share`;
        `markers`, the genes used for each `cell_type`; `n_shared_genes`.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    groups = obs_groups(slides.adata, groupby, "groupby")
    if groupby is None:
        groups = groups.rename_categories(lambda _: ALL_SPOTS)
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    profiles = read_profiles(reference, label_key, reference_scale, expression.genes, n_jobs)
    columns = storable_columns(profiles.names, slides.adata.obs_names.name)
    markers, generator = _Markers(expression, profiles, n_jobs), fresh_generators(rng)

    shares, fit = np.full((slides.adata.n_obs, len(columns)), np.nan), np.full(slides.adata.n_obs, np.nan)
    tables = []
    for slide in slides.tissues():
        mixture = markers.learn(sample_of(slide.rows, MAX_LEARNING_SPOTS, generator()), slide.name)
        present, codes = np.unique(groups.codes[slide.rows], return_inverse=True)
        shares[slide.rows], fit[slide.rows], pooled = markers.split(mixture, slide.rows, codes)
        group_shares, group_fit = mixture.split(pooled), pd.Series(fit[slide.rows]).groupby(codes).median()
        table = pd.DataFrame(
            {"slide": slide.name, "group": groups.categories[present], "n_spots": np.bincount(codes)}
        )
        table = table.assign(fit=group_fit).merge(pd.DataFrame({"cell_type": profiles.names}), how="cross")
        tables.append(table.assign(share=group_shares.ravel())[table.group != MISSING])
    labels = dict.fromkeys(("slide", "group", "cell_type"), "category")
    write_result(
        slides,
        "tl.composition",
        key_added,
        given(label_key=label_key, groupby=groupby, reference_scale=reference_scale),
        {
            "input": expression.provenance(),
            "groups": pd.concat(tables, ignore_index=True).astype(labels),
            "markers": markers.table,
            "n_shared_genes": len(profiles.genes),
        },
        obs={f"{key_added}_fit": fit},
        obsm={key_added: pd.DataFrame(shares, slides.adata.obs_names, columns, copy=False)},
    )


class _Markers:
    """The genes that tell the types apart, and the passes over the spots that read them."""

    def __init__(self, expression: Expression, profiles: Profiles, n_jobs: int | None) -> None:
        self._expression, self._n_jobs = expression, n_jobs
        is_usable = ~in_families(expression, MITOCHONDRIAL, RIBOSOMAL, ANTIBODY_SEGMENTS)[profiles.genes]
        values = blurred(profiles.values)
        by_type = find_markers(values, is_usable)
        sizes, chosen = np.array(list(map(len, by_type))), np.concatenate(by_type)
        if (sizes < MIN_MARKERS).any():
            raise CoverageError(
                f"The types {np.array(profiles.names)[sizes < MIN_MARKERS].tolist()} have under "
                f"{MIN_MARKERS} markers among the {len(profiles.genes):,} shared genes, so they cannot be "
                "told from the others. Merge them with the types most like them, or drop them."
            )
        order = np.concatenate([chosen, np.setdiff1d(np.flatnonzero(is_usable), chosen)])
        self._reference, genes = values[:, order], profiles.genes[order]
        self._target = targets(genes, expression.genes.n_genes)
        self.table = pd.DataFrame(
            {
                "cell_type": np.repeat(profiles.names, sizes),
                "gene": gene_names(expression)[genes[: len(chosen)]].to_numpy(),
            }
        )

    def _read(self, block: Block) -> sparse.csr_array:
        restore_counts(block, self._expression)
        return block.keep_columns(self._target).to_csr(self._reference.shape[1])

    def learn(self, rows: NDArray[np.intp], slide_name: str) -> Mixture:
        blocks = of_rows(self._expression, rows).map_blocks(self._read, n_jobs=self._n_jobs)
        counts = sparse.vstack([part for _, part in blocks], format="csr")
        filled = np.flatnonzero(np.diff(counts[:, : len(self.table)].indptr))
        if not len(filled):
            raise CoverageError(f"Slide {slide_name!r} has no count of any marker of the reference. Drop it.")
        return adapt(counts[filled], self._reference, len(self.table))

    def split(
        self, mixture: Mixture, rows: NDArray[np.intp], codes: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], sparse.csr_array]:
        """Give each spot's shares and fit, and each group's counts."""
        shape = int(codes.max()) + 1, len(self.table)

        def split_block(block: Block) -> tuple[Any, ...]:
            counts = self._read(block)
            places = codes[block.rows], np.arange(block.n_rows)
            membership = sparse.csr_array((np.ones(block.n_rows), places), (shape[0], block.n_rows))
            found = mixture.split(counts)
            return found, mixture.fit(counts, found), membership @ counts[:, : shape[1]]

        shares, fit = np.empty((len(rows), len(self._reference))), np.empty(len(rows))
        pooled = sparse.csr_array(shape)
        for own, found in of_rows(self._expression, rows).map_blocks(split_block, n_jobs=self._n_jobs):
            shares[own], fit[own], pooled = found[0], found[1], pooled + found[2]
        return shares, fit, pooled
