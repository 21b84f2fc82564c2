"""Predict drug response from a cell line screen."""

from typing import Any

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.slots import check_key, earlier_params, given, keep_previous, naming

from .._cohorts import for_cohort, handed_back, named, own_data, read_profiles
from .._drugs.screen import Screen


def drug_response(
    adata: Any,
    screen: Any,
    *,
    response: str,
    reference: str | None = None,
    layer: str | None = None,
    scale: str | None = None,
    key_added: str = "drug_response",
    rng: int = 0,
) -> pd.DataFrame | None:
    """Learn each drug's response from the expression of cell lines, and predict it for patients.

    The reliability is measured in cell lines. It does not show that a prediction holds in patients.

    Parameters
    ----------
    adata
        An AnnData or DataFrame of samples; or a MuData or dict of cohorts, each adjusted on its own. Pass
        every measured gene: the model is learnt on those that the screen has too.
    screen
        An AnnData of cell lines with their expression, as from :func:`oncoverse.survival.io.read_screen`.
    response
        The table in `screen.obsm`, of lines by drugs, such as `"ln_ic50"` or `"auc"`. It may have gaps.
    reference
        What a sample's genes are compared with. `"cohort"` standardises each gene over the given samples,
        which removes the platform, and also any true difference of the whole cohort from the lines. It needs
        8 samples; fewer must be z-scores already. `"screen"` is for samples of the screen's own platform, in
        any number. By default it is `"screen"` if the samples look like more lines of it.
    layer
        The layer of `adata` that holds the expression, if not `X`.
    scale
        `"levels"`, `"zscore"` or `"ratio"`, to overrule what the values of `adata` show.
    key_added
        The name of the results.
    rng
        The seed of the folds. Predictions do not depend on it.

    Returns
    -------
    For a DataFrame, a new one of samples by drugs, whose `attrs` has the `params`, the `input` and the
    columns of `reliability`; for a dict, those of its DataFrames under their cohorts' names, as is `attrs`.
    An AnnData gets:

    `obsm["drug_response"]`
        Samples by drugs, on the scale of `response`. A `/` in a drug's name becomes `_`. NaN for a drug with
        under 20 lines, and for a sample that lacks half of the genes.
    `uns["drug_response"]["reliability"]`
        For each `drug`: `n_lines`; Spearman's `rho` between measured and five-fold cross-validated response,
        with its 95% interval `rho_low` to `rho_high`; and `selective_rho`,
        what remains of it given a line's response to the other drugs.
    `uns["drug_response"]`
        Also `params`, and `input`: the scale, the reference, the kernel and the numbers of genes and lines.
    `obsm["drug_response_lines"]`, `uns["drug_response"]["lines"]`
        Each line's weight in each sample's predictions, and the lines' responses, for :func:`rank_drugs`.
    """
    check_key(key_added)
    if reference not in (None, "cohort", "screen"):
        raise InputError(f"reference={reference!r} is not known. Use 'cohort' or 'screen', or leave it out.")
    cohorts, lines, found = named(adata, layer, scale), Screen(screen, response, rng), {}
    for name, data in cohorts.items():
        with naming(name):
            if data is screen and key_added == response:
                raise InputError(f"key_added={key_added!r} would overwrite the responses. Choose another.")
            own = {"layer": for_cohort(layer, name), "scale": for_cohort(scale, name)}
            found[name] = lines.predict(
                name, read_profiles(data, **own, wanted=lines.profiles.genes), reference
            )

    tables = {}
    attrs: dict[Any, Any] = {}
    for name, data in own_data(adata).items():
        values, record = found[name].values, found[name].record
        params = given(response=response, reference=reference, rng=rng)
        if isinstance(data, pd.DataFrame):
            tables[name] = pd.DataFrame(values, index=data.index, columns=lines.drugs)
            # pandas compares attrs when it joins tables, which a DataFrame among them would break.
            table = record["reliability"].to_dict("list")
            attrs[name] = {"params": params, "input": record["input"], "reliability": table}
            continue
        if key_added in data.obsm and "response" not in earlier_params(data, key_added):
            keep_previous(data.obsm, key_added, "obsm")
        columns = pd.Index(lines.columns)
        data.obsm[key_added] = pd.DataFrame(values, index=data.obs_names, columns=columns)
        data.obsm[f"{key_added}_lines"] = found[name].line_weights
        data.uns[key_added] = {"params": params, **record}
    if (result := handed_back(adata, tables)) is not None:
        result.attrs = next(iter(attrs.values())) if isinstance(adata, pd.DataFrame) else attrs
    return result
