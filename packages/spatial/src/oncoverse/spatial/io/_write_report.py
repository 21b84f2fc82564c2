import os
from typing import Any

import pandas as pd

from oncoverse.core.report import Report, add_analyses, check_subset, records, without_expression

from .._spatialdata import table_of


def write_report(
    adata: Any, path: str | os.PathLike[str], *, table_key: str | None = None, title: str = "Tumour slides"
) -> None:
    """Write what `spatial.pp` and `spatial.tl` found as one HTML file, which needs no network.

    It runs no tool and reads no expression. The maps show the tissue image. See :doc:`/reports`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData that at least one tool has run on, with any `key_added`.
    path
        The file, whose name ends in `.html`. It is written whole or not at all, in place of an earlier one.
    table_key
        The table of a SpatialData. See :doc:`/spatial_input`.
    title
        The heading of the page.
    """
    # Here, because the sections import the tools and plots, and some of those import the readers.
    from ._report_maps import Maps
    from ._report_sections import ANALYSES

    report, table = Report("spatial", path, title), table_of(adata, table_key)
    if not isinstance(table.obs, pd.DataFrame):  # Read lazily.
        table = without_expression(table, None, table.obsm)
        adata, table_key = table, None
    if "simulated" in table.uns.get("spatial", ()):
        report.simulated = "Real cells were mixed into invented tissue. Real slides are harder."
    for record in records(table).values():
        if record.get("tool") != "pp.qc":  # Its section allows for the spots that failed.
            check_subset(report, table.n_obs, record.get("n_spots", table.n_obs), "spot")
    add_analyses(report, table, ANALYSES, Maps(adata, table_key), "spatial.tl.malignant_regions")
    report.write()
