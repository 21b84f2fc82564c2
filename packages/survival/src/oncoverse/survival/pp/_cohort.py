"""Join expression and a clinical table into one cohort."""

import warnings
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from oncoverse.core.errors import InputError
from oncoverse.core.slots import given

from .._input.cells import distinct
from .._input.followup import FollowUp, logger, tally
from .._input.profiles import gather, sources_of, table_of
from .._input.samples import drop, drop_later, names_in
from .._input.scale import Verdict
from .._input.twins import drop_redundant
from ..io._read_clinical import with_gdc_follow_up
from ..io._read_expression import GenesIn
from ..io._storable import build, storable
from ._columns import find_follow_up
from ._inputs import read_inputs
from ._matching import default_ids, find_ids, match
from ._probes import with_genes


def _drop_conflicts(rows: FollowUp) -> None:
    """Rows of one id that disagree leave no way to tell which is right."""
    if len(set(rows.names)) == len(rows.names):
        return
    is_usable = rows.reasons == ""
    facts = pd.DataFrame({"id": rows.names, "time": rows.time, "status": rows.status})
    repeated = facts[is_usable & (facts.id != "")].drop_duplicates().id
    drop(rows.reasons, facts.id.isin(repeated[repeated.duplicated()]).to_numpy(), "conflicting follow-up")


def _joined(adata: AnnData, rows: FollowUp, at: np.ndarray) -> FollowUp:
    """Give each sample of the expression its clinical row, `at`, and the reasons to drop it."""
    table, names = rows.table, names_in(adata.obs_names)
    if table.index.name is not None and table.index.name not in table.columns and rows.names != names:
        table = pd.concat([table.index.to_frame(), table], axis=1)
    table = table.reset_index(drop=True).reindex(at).set_axis(adata.obs_names)
    if adata.obs.shape[1]:
        table = pd.concat([table, adata.obs.drop(columns=table.columns, errors="ignore")], axis=1)
    time, status = (np.append(values, np.nan)[at] for values in (rows.time, rows.status))
    samples = FollowUp.of(table, names, time, status, rows.unit)
    samples.reasons[(at < 0) & (samples.reasons != "normal sample")] = "not in the clinical table"
    drop(samples.reasons, rows.reasons[at] == "conflicting follow-up", "conflicting follow-up")
    _, source = next(sources_of(adata, None), (None, None))
    if source is None:
        raise InputError("The expression has no X. Put the values there.")
    drop_redundant(samples, gather(source, Verdict("levels"), adata.obs_names, None))
    drop_later(samples.reasons, (at + 1).tolist(), range(len(at)), "another sample of the same patient")
    return samples


def _account(rows: FollowUp, samples: FollowUp, at: np.ndarray) -> None:
    """Give a reason to each clinical row that no kept sample uses."""
    is_kept = samples.reasons == ""
    used = at[is_kept]
    is_unused = ~np.isin(np.arange(len(rows.names)), used)
    rows.reasons[used] = ""
    for row, reason in zip(at[~is_kept], samples.reasons[~is_kept], strict=True):
        if row >= 0 and is_unused[row] and not rows.reasons[row]:
            rows.reasons[row] = f"its expression was dropped: {reason}"
    is_repeat = is_unused.copy()
    is_repeat[is_unused] = (
        match(list(compress(rows.names, is_unused)), [rows.names[row] for row in used]) >= 0
    )
    drop(rows.reasons, is_repeat, "another row of the same patient")
    drop(rows.reasons, is_unused, "not in the expression")


def _dropped(tables: dict[str, FollowUp]) -> pd.DataFrame:
    rows = [
        (table, name, reason)
        for table, read in tables.items()
        for name, reason in zip(read.names, read.reasons, strict=True)
        if reason
    ]
    return pd.DataFrame(rows, columns=["table", "sample", "reason"], dtype=str)


def cohort(
    expression: Any = None,
    clinical: Any = None,
    *,
    time_key: str | None = None,
    event_key: str | None = None,
    endpoint: str = "OS",
    time_unit: str | None = None,
    event_value: Any = None,
    id_key: str | None = None,
    genes_in: GenesIn | None = None,
    probes: Any = None,
) -> AnnData:
    """Join expression and a clinical table, as downloaded, into a cohort of one sample a patient.

    Parameters
    ----------
    expression
        A path, a DataFrame in either orientation, or an AnnData. None gives a cohort without genes, for
        Kaplan-Meier curves and Cox regression.
    clinical
        A path, a DataFrame or an AnnData. Leave it out if `expression` holds the follow-up too.
    time_key, event_key
        The columns of time and status. By default they are found by name, with an error if several could be.
    endpoint
        Whose columns to find: "OS", "DSS", "PFS", "PFI", "DFS", "DFI", "RFS", "DMFS" or "EFS".
    time_unit
        "days", "weeks", "months" or "years". Needed only if neither the column's name nor its values show it.
    event_value
        The status, or list of them, that means the event. Needed only if the column could be read two ways.
    id_key
        The clinical column that names the samples. By default, the one that matches them.
    genes_in
        "rows" or "columns", if the names do not show which side of `expression` holds the genes.
    probes
        Each probe's gene: a dict, a Series, a DataFrame or the path of a platform's table. Probes of no
        gene or of several are left out.

    Returns
    -------
    A new AnnData with the values as given, `obs["time"]` in days, `obs["event"]` True for the event, and the
    other clinical columns. `uns["cohort"]["params"]` has the choices made, and `uns["cohort"]["dropped"]` the
    `table`, `sample` and `reason` of each row of either input that was not kept.
    """
    adata, clinical = read_inputs(expression, clinical, id_key, genes_in)
    n_unmapped = None
    if adata is not None and probes is not None:
        adata, n_unmapped = with_genes(adata, probes)
    is_matched = adata is not None and clinical is not None
    holder: Any = adata if clinical is None else clinical
    table = with_gdc_follow_up(table_of(holder))

    time_key, event_key, endpoint = find_follow_up(table, time_key, event_key, endpoint)
    record = None if isinstance(holder, pd.DataFrame) else holder.uns.get("cohort")
    rows = FollowUp.read(table, time_key, event_key, time_unit, event_value, record)
    rows.check_any_left()
    if rows.unit is None:
        raise InputError(
            f"{time_key!r} reaches {rows.time[rows.reasons == ''].max():g}, and does not show its unit. "
            "Pass time_unit='days', 'weeks', 'months' or 'years'."
        )
    names = [] if adata is None else names_in(adata.obs_names)
    id_key, ids = find_ids(table, names, id_key) if is_matched else default_ids(table, id_key)
    rows = FollowUp.of(table, ids, rows.time, rows.status, rows.unit)
    _drop_conflicts(rows)
    if adata is None:
        rows.keep_one_each()
        tables = {"clinical": rows}
    else:
        at = match(names, ids, rows.reasons == "") if is_matched else np.arange(len(ids))
        tables = {"expression": _joined(adata, rows, at)}
        if is_matched:
            _account(rows, tables["expression"], at)
            tables["clinical"] = rows

    samples = next(iter(tables.values()))
    samples.check_any_left()
    result = _kept(adata, samples, time_key, event_key, is_shared=isinstance(expression, AnnData))
    choices = {"endpoint": endpoint, "time_key": str(time_key), "event_key": str(event_key), "id_key": id_key}
    events = sorted(distinct(table[event_key][rows.status == 1])[1])
    result.uns["cohort"] = given(longest_time=float(result.obs.time.max()), n_probes_left_out=n_unmapped) | {
        "params": given(**choices, time_unit=rows.unit, event_value=events or None),
        "dropped": _dropped(tables),
    }
    if lines := [
        f"from the {name}, {lost}" for name, read in tables.items() if (lost := tally(read.reasons))
    ]:
        logger.warning(
            "Kept %d patients. Dropped %s. See uns['cohort']['dropped'].", len(result), "; ".join(lines)
        )
    return result


def _kept(
    adata: AnnData | None, samples: FollowUp, time_key: str, event_key: str, *, is_shared: bool
) -> AnnData:
    is_kept = samples.reasons == ""
    obs = samples.table.set_axis(pd.Index(samples.names, dtype=object))[is_kept]
    for key, own in ((time_key, "time"), (event_key, "event")):
        if own in obs.columns:
            obs = obs.drop(columns=own) if key == own else obs.rename(columns={own: f"{own}_original"})
    outcome = pd.DataFrame({"time": samples.time[is_kept], "event": samples.status[is_kept] == 1}, obs.index)
    obs = pd.concat([outcome, obs], axis=1)
    if adata is None:
        return build(np.empty((len(obs), 0), np.float32), obs)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        result = adata[is_kept].copy() if is_shared or not is_kept.all() else adata
        result.obs = storable(obs)
    return result
