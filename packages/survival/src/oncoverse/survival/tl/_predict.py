"""Score patients, cells or spots with a model."""

import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import OncoverseWarning
from oncoverse.core.slots import check_key, earlier_params, given, naming, write_columns

from .._cohorts import for_cohort, handed_back, is_mudata, named, own_data
from .._model import Model, Prediction

logger = logging.getLogger("oncoverse")
AMPLE_SUPPORT = 0.5
NOTABLE_SHIFT = 0.1  # Other cohorts on the training platform stay under this.
MIN_RELIABILITY = 0.5


def predict(
    adata: Any,
    model: Model,
    *,
    reference: str | None = None,
    layer: str | None = None,
    scale: str | None = None,
    key_added: str = "risk",
    n_jobs: int | None = None,
) -> pd.DataFrame | None:
    """Give each patient a risk score and a risk group, or rank single cells and spots by a bulk model.

    Cells and spots are recognised by their dropout, and get a score whose expectation does not depend on
    their depth. See :doc:`/therapy_cells`.

    Parameters
    ----------
    adata
        An AnnData or DataFrame of one patient or many; or a MuData or dict of cohorts, each scored on its
        own. It needs no follow-up. Pass every measured gene, and the model's covariates if it has any.
        Cells to be compared must be in one object.
    model
        From :func:`fit` or :meth:`~oncoverse.survival.Model.load`.
    reference
        What a patient is compared with. By default the training patients, so that a score does not depend on
        the other rows, unless the scale of the data forbids it. `"cohort"` centres the genes on the given
        patients, which removes a platform's bias but also any true difference from the training patients.
        `"training"` refuses to do so. Both read the rows as bulk samples; `"cells"` reads them as cells or
        spots, which are compared with each other.
    layer
        The layer that holds the expression, if not `X`.
    scale
        `"levels"`, `"zscore"` or `"ratio"`, to overrule what the values show.
    key_added
        The start of the columns' names.
    n_jobs
        Threads, for cells and spots.

    Returns
    -------
    For a DataFrame, a new one of these columns, with the record in `attrs`; for a dict, those of its
    DataFrames under their cohorts' names. An AnnData gets:

    `obs["risk_score"]`
        The log hazard ratio against the median training patient. NaN where too few genes are measured.
    `obs["risk_group"]`
        `"high"` above 0, and otherwise `"low"`.
    `obs["risk_support"]`
        The share of the model's weight that the patient's data carry.
    `obs["risk_in_training"]`
        Whether the model was trained on this sample, which makes its score look better than it is.
    `uns["risk"]`
        `params`, and `input`: the scale, the reference, the genes found, the median support and, where it can
        be told, `shift_sd`, the size of what a change of platform may have added to every score.

    For cells and spots, `uns["risk"]["input"]["reference"]` is `"cells"`, clinical covariates are left out,
    and nothing is a prognosis:

    `obs["risk_score"]`
        How far a cell leans towards the expression of high-risk tumours, in standard deviations from
        the median of the cells given. NaN for a cell that detects under 10 genes.
    `obs["risk_group"]`
        `"high"` for the upper half of these cells, and `"low"` for the rest.
    `obs["risk_depth"]`
        The cell's molecules, or its genes detected where the values do not show molecules.
    `uns["risk"]["input"]`
        Also `depth_unit`, `depth_correlation` (Spearman's, with the score) and `reliability`: the split-half
        estimate of the share of the score's variance that is not noise. Under 0.5 draws a warning.
    """
    check_key(key_added)
    if not isinstance(model, Model):
        raise TypeError(f"model must come from tl.fit or Model.load; got {type(model).__name__}.")
    cohorts, found = named(adata, layer, scale), {}
    # Beside the RNA of cells, the other modalities are not cohorts.
    rna = [name for name in cohorts if is_mudata(adata) and name.lower() in ("rna", "gex")]
    for name in dict.fromkeys([*rna, *cohorts]):
        with naming(name):
            own = {"layer": for_cohort(layer, name), "scale": for_cohort(scale, name)}
            found[name] = model.assess(cohorts[name], reference=reference, n_jobs=n_jobs, **own)
        _report(name, found[name])
        if name in rna and found[name].depth is not None:
            break
    if sum(one.depth is not None for one in found.values()) > 1:
        logger.warning(
            "Each set of cells is centred on its own. To compare the sets, concatenate them first."
        )

    tables = {}
    for name, prediction in found.items():
        data = own_data(adata)[name]
        parts = ["score", "group", "support", "in_training", *["depth"] * (prediction.depth is not None)]
        columns = {f"{key_added}_{part}": getattr(prediction, part) for part in parts}
        params = given(method=model.method, c_index=model.c_index, reference=reference)
        record: dict[Any, Any] = {"params": params, "input": prediction.summary}
        if isinstance(data, pd.DataFrame):
            tables[name] = pd.DataFrame(columns, index=data.index)
            tables[name].attrs = record
        else:
            is_rerun = "c_index" in earlier_params(data, key_added)
            if is_rerun and data.uns[key_added].get("input", {}).get("reference") == "cells":
                # A depth marks the scores as those of cells, and must not outlive them.
                data.obs = data.obs.drop(columns=f"{key_added}_depth", errors="ignore")
            write_columns(data, key_added, columns, is_rerun=is_rerun)
            data.uns[key_added] = record
        _warn_of_noise(name, prediction)
    return handed_back(adata, tables)


def _warn_of_noise(name: str, found: Prediction) -> None:
    if (reliability := found.summary.get("reliability", 1)) < MIN_RELIABILITY:
        warnings.warn(
            f"In {name!r}, the scores of single cells are mostly noise (split-half reliability "
            f"{reliability:.2f}), and so are their risk groups. Compare the mean scores of clusters or "
            "samples, or use a model with more genes.",
            OncoverseWarning,
            stacklevel=3,
        )


def _report(name: str, found: Prediction) -> None:
    rows = "patients" if found.depth is None else "cells"
    if found.depth is not None:
        logger.info("%r is read as cells or spots: its scores are relative, and not a prognosis.", name)
    if left_out := found.summary.get("covariates_left_out"):
        logger.warning("In %r, cells are scored on expression alone, without %s.", name, left_out)
    if n := np.isnan(found.score).sum():
        logger.warning("In %r, %d %s have too few genes measured, and get no score.", name, n, rows)
    if n := np.count_nonzero(found.n_imputed):
        logger.warning("In %r, %d patients lack a covariate, and get its training mean.", name, n)
    if (support := found.summary["support"]) < AMPLE_SUPPORT:
        logger.warning("In %r, the data carry %.0f%% of the model's weight.", name, 100 * support)
    if (shift := found.summary.get("shift_sd", 0)) > NOTABLE_SHIFT:
        logger.warning(
            "In %r, the platform differs from training, which may shift all scores by %.2f or more. Their "
            "order holds. For the risk groups of a cohort like the training ones, use reference='cohort'.",
            name,
            shift,
        )
