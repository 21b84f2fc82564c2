import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Context, Option

from oncoverse.core.errors import InputError

from . import _options as o
from ._messages import reading
from ._output import by_row, results, write_tables

logger = logging.getLogger("oncoverse")


def spatial(
    context: Context,
    data: Annotated[list[Path], Argument(help="Space Ranger folders, or one h5ad or Zarr.")],
    out: o.Out,
    library_key: Annotated[str | None, Option(metavar="COLUMN", help="The column of slides.")] = None,
    bin_size: Annotated[int | None, Option(help="For Visium HD, in microns. By default 8.")] = None,
    images: Annotated[bool, Option(help="Whether to read Space Ranger's images.")] = True,
    keep_failed: Annotated[bool, Option("--keep-failed", help="Keep the spots that fail QC.")] = False,
    min_counts: Annotated[int | None, Option(help="For QC. By default, by platform.")] = None,
    min_genes: Annotated[int | None, Option(help="Likewise.")] = None,
    resolution: Annotated[
        Literal["spots", "bins", "cells"] | None, Option(help="By default it is worked out.")
    ] = None,
    reference_key: o.ReferenceKey = None,
    reference_cat: o.ReferenceCat = None,
    structures: Annotated[bool, Option(help="Whether to look for lymphoid structures.")] = True,
    clusters: Annotated[bool, Option("--clusters", help="Also cluster the spots.")] = False,
    interactions: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also test ligands and receptors between its groups, as of region."),
    ] = None,
    layer: o.Layer = None,
    use_raw: o.UseRaw = None,
    scale: o.Scale = None,
    rng: o.Rng = 0,
    n_jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Map the tumour, its margins and lymphoid structures on slides."""
    with results(context, data) as folder:
        from oncoverse.core.slots import obs_groups
        from oncoverse.spatial import io, pp, tl

        from ._stores import is_store, read_store, save

        if not any(map(is_store, data)):
            with reading(data[0].parent if data[1:] else data[0], "Space Ranger's output"):
                adata = io.read_spaceranger(data, bin_size=bin_size, images=images)
        elif data[1:] or bin_size:
            raise BadParameter("an h5ad or Zarr must be the only input, and has no --bin-size")
        else:
            adata = read_store(data[0])

        read: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "scale": scale, "n_jobs": n_jobs}
        read |= {"library_key": library_key}
        pp.qc(adata, min_counts=min_counts, min_genes=min_genes, **read)
        passes = adata.obs["qc_pass"].to_numpy()
        tables = {"qc": adata.uns["qc"]["slides"], "failed_spots": by_row(adata.obs[~passes], "spot")}
        if not keep_failed and not passes.all():
            if not passes.any():
                raise InputError("No spot passes QC. Lower --min-counts and --min-genes, or --keep-failed.")
            logger.warning("Dropped %d spots that fail QC, of %d.", (~passes).sum(), len(passes))
            adata = adata[passes].copy()
        normal: dict[str, Any] = {"reference_key": reference_key, "reference_cat": reference_cat}
        tl.malignant_regions(adata, resolution=resolution, **normal, **read)
        tl.margins(adata, library_key=library_key)
        tables["regions"] = adata.uns["region"]["slides"]
        if structures:
            try:
                tl.structures(adata, **read)
            except InputError as error:
                raise InputError(f"{error} --no-structures leaves that step out.") from error
            tables["structures"] = adata.uns["tls"]["structures"]
        if clusters:
            tl.clusters(adata, rng=rng, **read)
            tables["cluster_markers"] = adata.uns["cluster"]["markers"]
        if interactions is not None:
            obs_groups(adata, interactions, "interactions")  # So that an error names this flag.
            tl.boundary_interactions(adata, interactions, rng=rng, **read)
            tables["interactions"] = adata.uns["boundary_interactions"]

        io.write_report(adata, folder / "spatial.html")
        write_tables(folder, {"spots": by_row(adata.obs, "spot"), **tables})
        save(adata, folder / "spots")
