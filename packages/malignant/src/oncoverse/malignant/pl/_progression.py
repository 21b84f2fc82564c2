from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import open_axes, stored

from .._calls import COLOURS, MALIGNANT

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_AXES = {"malignant_share": (100, "Malignant cells (%)"), "mean_score": (1, "Mean score")}


def progression(
    adata: AnnData,
    measure: Literal["malignant_share", "mean_score"] = "malignant_share",
    *,
    key: str = "progression",
    ax: Axes | None = None,
) -> Axes:
    """Draw each tested sample by stage, with each stage's median and the test for trend.

    Parameters
    ----------
    adata
        An object that `tl.progression` has run on.
    measure
        `"malignant_share"` or `"mean_score"`.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. Grey lines join the samples of one patient.
    """
    if measure not in _AXES:
        raise InputError(f"measure={measure!r} is not known. Use one of {list(_AXES)}.")
    record = stored(adata, key, "trend", "malignant.tl.progression")
    stages, trend = (table[table.measure == measure] for table in (record["stages"], record["trend"]))
    samples = record["samples"][record["samples"].tested]
    factor, name = _AXES[measure]
    by_stage = samples.groupby("stage", observed=True)["sample"]
    offsets = 0.5 * ((by_stage.cumcount() + 0.5) / by_stage.transform("size") - 0.5)
    points = samples.assign(x=samples.stage.cat.codes + offsets, y=factor * samples[measure])

    ax = open_axes(ax, 1.8 + 1.2 * len(stages), 3.6)
    for _, own in points[points.patient.duplicated(keep=False)].groupby("patient", observed=True):
        ax.plot(own.x, own.y, color="#BBBBBB", linewidth=0.8, zorder=1)
    ax.scatter(points.x, points.y, s=24, color=COLOURS[MALIGNANT], linewidths=0, alpha=0.8, zorder=3)
    places = np.arange(len(stages))
    ax.hlines(factor * stages["median"], places - 0.32, places + 0.32, color="black")
    unit = "patient" if "patient_key" in record["params"] else "sample"
    labels = [
        f"{row.stage}\n{row.n_patients} {unit}{'s' * (row.n_patients != 1)}" for row in stages.itertuples()
    ]
    ax.set_xticks(places, labels, parse_math=False)
    ax.set(xlim=(-0.6, len(stages) - 0.4), ylabel=name)
    if points.y.between(0, factor).all():
        ax.set_ylim(-0.04 * factor, 1.04 * factor)
    rho, pvalue = trend[["rho", "pvalue"]].iloc[0]
    verdict = "none to test" if np.isnan(rho) else f"rho = {rho:.2f}, p = {pvalue:.2g}"
    if n_left_out := trend.n_left_out.iloc[0]:
        verdict += f"\n{n_left_out} of the values could not be compared"
    ax.set_title(f"Trend by {unit}: {verdict}", fontsize="medium")
    return ax
