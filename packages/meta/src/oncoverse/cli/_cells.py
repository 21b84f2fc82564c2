from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from . import _options as o
from ._output import by_row, files_among, results, write_tables


def _in_memory(data: Path, genes_in: str | None, scratch: Path) -> nullcontext[Any]:
    from ._matrices import read_matrix  # It imports two more packages.

    return nullcontext(read_matrix(data, genes_in, scratch))


def cells(
    context: Context,
    data: Annotated[Path, Argument(help="An h5ad, Zarr, a 10x folder or .h5, or a text matrix.")],
    out: o.Out,
    sample_key: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of samples. Calls are better with it.")
    ] = None,
    sample: Annotated[
        str | None, Option(metavar="NAME", help="Or, if all cells are of one, its name.")
    ] = None,
    copy_number: Annotated[bool, Option("--copy-number", help="Also infer copy number.")] = False,
    reference_key: o.ReferenceKey = None,
    reference_cat: o.ReferenceCat = None,
    model: Annotated[str, Option(help="default, scmalignantfinder, sccancer2 or a file.")] = "default",
    references: Annotated[
        list[str] | None, Option(help="For subtypes: builtin, sccancer2 or a file. Repeatable.")
    ] = None,
    cluster_key: Annotated[
        str | None, Option(metavar="COLUMN", help="Clusters that vote on subtypes.")
    ] = None,
    layer: o.Layer = None,
    use_raw: o.UseRaw = None,
    scale: o.Scale = None,
    genes_in: o.GenesIn = None,
    anndata: Annotated[bool, Option(help="Whether to write the data, with the results in them.")] = True,
    n_jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Call malignant cells, and label lineages and subtypes."""
    if sample is not None and sample_key is not None:
        raise BadParameter("give --sample or --sample-key, not both")
    if (reference_key or reference_cat) and not copy_number:
        raise BadParameter("--reference-key and --reference-cat are for --copy-number")
    references = references or ["builtin"]
    with results(context, [data, *files_among(model, *references)]) as folder:
        import pandas as pd

        from oncoverse import malignant, subtype
        from oncoverse.core.slots import obs_groups

        from ._stores import backed, is_store, save, save_over_copy

        with backed(data) if is_store(data) else _in_memory(data, genes_in, folder) as adata:
            if sample is not None:
                sample_key = "oncoverse_sample" if "sample" in adata.obs else "sample"
                adata.obs[sample_key] = pd.Series(sample, adata.obs_names, dtype="category")
            for name, key in {"cluster_key": cluster_key, "reference_key": reference_key}.items():
                if key is not None and key not in adata.obs:  # Found out before the first pass.
                    obs_groups(adata, key, name)

            read: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "scale": scale, "n_jobs": n_jobs}
            malignant.tl.classify(adata, model=model, sample_key=sample_key, **read)
            subtype.tl.annotate(adata, references=references, cluster_key=cluster_key, **read)
            subtype.tl.composition(adata, sample_key=sample_key)
            subtype.tl.marker_expression(adata, **read)
            if copy_number:
                normal: dict[str, Any] = {"reference_key": reference_key, "reference_cat": reference_cat}
                malignant.tl.infer_cnv(adata, sample_key=sample_key, **normal, **read)

            malignant.io.write_report(adata, folder / "malignant.html")
            subtype.io.write_report(adata, folder / "subtype.html")
            tables = {
                "cells": by_row(adata.obs, "cell"),
                "calls": adata.uns["malignancy"]["calls"],
                "composition": adata.uns["composition"]["labels"],
                "copy_number_samples": adata.uns["cnv"]["samples"] if copy_number else None,
            }
            write_tables(folder, tables)
            if anndata and is_store(data):
                save_over_copy(adata, data, folder / "cells")
            elif anndata:
                save(adata, folder / "cells")
