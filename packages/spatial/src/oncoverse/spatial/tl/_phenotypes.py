from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oncoverse.core.expression import Scale
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import check_new_key

from .._comparison import Comparison, Test
from .._results import write_result
from .._set_scores import Reading, SetMethod, score_sets
from .._slides import Slides


def phenotypes(
    adata: Any,
    groupby: str = "region",
    *,
    gene_sets: GeneSets = "cancersea",
    method: SetMethod = "relative",
    test: Test = "spatial",
    groups: Sequence[str] | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "phenotypes",
    n_jobs: int | None = None,
) -> None:
    """Score gene sets in each spot, and compare them between each two regions.

    See :doc:`/spatial_phenotypes` for the score, the test and their measurements.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    groupby
        The column of `obs` that holds the regions.
    gene_sets
        A collection of :func:`oncoverse.core.datasets.gene_sets`, downloaded on first use, or a dict, GMT
        file or long table. A set needs 3 measured genes and a tenth of all; a warning names the others.
    method
        `"relative"` does not move with sequencing depth; the slide's average is near 1. `"mean"` and
        `"module"` are scCancer2's average expression and AddModuleScore, which do.
    test
        `"spatial"` allows for the likeness of neighbouring spots. `"wilcoxon"` is scCancer2's test, which
        takes spots for independent and so finds differences in smooth noise.
    groups
        The regions to compare, in order; 20 at most. By default all but `uncertain` and missing labels.
        Region calls without tumour, or without normal tissue, give scores and an untested table.
    sample_key
        A column of `obs` that names each slide's patient. Slides of one patient then count once in `pooled`.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        The name of the results.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obsm["phenotypes"]`
        A DataFrame of spots by sets. An empty spot has NaN. A `/` in a set's name becomes `_`.
    `uns["phenotypes"]`
        `params`, `input` and five tables. `comparisons` has a row for each `slide`, `key` (the set) and pair
        of regions, `group` and `other`, of `n` and `n_other` spots: the `difference` of their means, its 95%
        interval `ci_low` to `ci_high` (not for Wilcoxon), the `sd` within regions, `effect` (difference over
        sd), `pvalue`, `qvalue` (within the slide) and `status`. A region needs 10 spots. `pooled` tests the
        differences across slides, and is empty for one. `summary` has each region's mean and quantiles,
        `slides` counts the spots left out, and `coverage` lists every set, scored or not.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    compare = Comparison(slides, groupby, groups, test, sample_key)
    scores, record = score_sets(slides, gene_sets, method, Reading(layer, use_raw, scale, n_jobs))
    params = compare.params | {"method": method}
    write_result(
        slides, "tl.phenotypes", key_added, params, compare(scores) | record, obsm={key_added: scores}
    )
