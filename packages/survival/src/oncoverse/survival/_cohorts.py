"""Read what users pass as cohorts. Every tool reads through here."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.slots import by_name, naming

from ._data import Cohort, Patients, Profiles
from ._input.cells import shown
from ._input.followup import FollowUp
from ._input.genes import gene_names as gene_names
from ._input.genes import gene_share
from ._input.leaks import without_outcomes
from ._input.profiles import check_orientation, choose_source, gather
from ._input.profiles import table_of as table_of
from ._input.replicates import follow_up_keys, namesakes, replicates
from ._input.samples import drop, public_id
from ._input.twins import drop_redundant, find_twins, is_flat

type ByCohort[T] = T | Mapping[str, T]


def _with_global_obs(mdata: Any, name: str) -> Any:
    """Give a modality with the columns that only its MuData holds. It shares the modality's matrices."""
    adata = mdata.mod[name]
    prefixes = tuple(f"{other}:" for other in mdata.mod)
    extra = [key for key in mdata.obs if key not in adata.obs and not str(key).startswith(prefixes)]
    if not extra:
        return adata
    if mdata.obs_names.is_unique:
        found = mdata.obs[extra].reindex(adata.obs_names)
    else:
        places = np.asarray(mdata.obsmap[name]).ravel()
        found = mdata.obs[extra].iloc[np.argsort(places)[np.count_nonzero(places == 0) :]]
    joined = copy.copy(adata)
    joined.obs = pd.concat([adata.obs, found.set_axis(adata.obs_names)], axis=1)
    return joined


def named(cohorts: Any, *options: Any) -> dict[str, Any]:
    """Read a MuData, a dict, a list or one AnnData or DataFrame as cohorts by name.

    A MuData's global columns join each modality's, in a stand-in: to write to a modality, use `own_data`.
    Those of `options` that are dicts by cohort are checked.
    """
    if is_mudata(cohorts):
        cohorts = {name: _with_global_obs(cohorts, name) for name in cohorts.mod}
    check_by_cohort(found := by_name(cohorts, "cohort"), *options)
    return found


def is_mudata(data: Any) -> bool:
    return isinstance(getattr(data, "mod", None), Mapping)


def own_data(cohorts: Any) -> Mapping[str, Any]:
    """The user's own objects by name, for a tool to write to."""
    return cohorts.mod if is_mudata(cohorts) else by_name(cohorts, "cohort")


def handed_back(cohorts: Any, tables: dict[str, pd.DataFrame]) -> pd.DataFrame | None:
    """What a tool returns for those of the `cohorts` that are DataFrames, and so cannot be written to."""
    if tables and isinstance(cohorts, Mapping | list | tuple):
        return pd.concat(tables, names=["cohort"])
    return next(iter(tables.values()), None)


def dropped_rows(cohorts: Sequence[Patients]) -> pd.DataFrame:
    rows = [(one.name, *row) for one in cohorts for row in one.dropped]
    columns = enumerate(("cohort", "sample", "reason"))
    return pd.DataFrame(
        {name: pd.array([row[at] for row in rows], "str") for at, name in columns}, copy=False
    )


def for_cohort(option: Any, name: str, default: Any = None) -> Any:
    """Read an option that may be a dict by cohort."""
    if isinstance(option, Mapping):
        return {str(key): value for key, value in option.items()}.get(name, default)
    return option


def check_by_cohort(names: Collection[str], *options: Any) -> None:
    """Refuse an option by cohort that has a mistyped name, which would leave that cohort its default."""
    for option in options:
        keys = listed(option) if isinstance(option, Mapping) else []
        if (strangers := [key for key in keys if key not in names]) and not set(names) <= set(keys):
            raise InputError(f"{option!r} names {shown(strangers)}, but the cohorts are {shown(names, 20)}.")


def asked_genes(genes: Any) -> pd.Index | None:
    """Read names, or the genes in a table of genes or of pairs."""
    if genes is None:
        return None
    if isinstance(genes, pd.DataFrame):
        genes = pd.unique(genes.filter(["gene", "gene_a", "gene_b"]).to_numpy().ravel())
    names = listed(genes)
    if not names:
        raise InputError(
            "The list of genes is empty. Give names, or a table with the column 'gene'. If it comes from a "
            "screen, relax the threshold."
        )
    return pd.Index(gene_names(names)).unique()


def _index(wanted: Sequence[str] | pd.Index | None) -> pd.Index | None:
    return None if wanted is None else pd.Index(wanted, dtype=str)


def read_profiles(
    data: Any,
    *,
    layer: str | None = None,
    scale: str | None = None,
    not_genes: Sequence[Any] = (),
    wanted: Sequence[str] | pd.Index | None = None,
) -> Profiles:
    """Read every row of one AnnData or DataFrame. With `wanted`, keep only those of its genes."""
    source, verdict = choose_source(data, layer, scale, not_genes, _index(wanted))
    profiles = gather(source, verdict, table_of(data).index, _index(wanted))
    profiles.values[is_flat(profiles.values)] = np.nan  # A failed sample must get no prognosis.
    return profiles


def _follow_up(name: str, data: Any, time_key: Any, event_key: Any, unit: Any, value: Any) -> FollowUp:
    table = table_of(data)
    keys = for_cohort(time_key, name, "time"), for_cohort(event_key, name, "event")
    if not table.columns.isin(keys).any():
        check_orientation(data)
    record = None if table is data else data.uns.get("cohort")
    return FollowUp.read(table, *keys, for_cohort(unit, name), for_cohort(value, name), record)


def read_patients(
    name: str,
    data: Any,
    *,
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    needed: Sequence[str] = (),
) -> Patients:
    """Read the follow-up of one AnnData or DataFrame. Rows that lack a `needed` column are dropped too."""
    follow_up = _follow_up(name, data, time_key, event_key, time_unit, event_value)
    follow_up.require(needed)
    follow_up.keep_one_each()
    return follow_up.patients(name)


def _drop_seen(
    follow_up: FollowUp, profiles: Profiles, earlier: list[tuple[Cohort, set[str | None]]]
) -> None:
    """A patient who stands twice would be trained on while held out."""
    reasons, ids = follow_up.reasons, list(map(public_id, follow_up.names))
    keys = follow_up_keys(follow_up.time, follow_up.status)
    for cohort, its_ids in earlier:
        drop(reasons, [bool(one) and one in its_ids for one in ids], f"also in {cohort.name!r}")
        twins = find_twins(profiles, np.flatnonzero(reasons == ""), cohort.profiles, np.arange(len(cohort)))
        reasons[twins] = f"same expression as a sample of {cohort.name!r}"
        its_keys = follow_up_keys(cohort.outcome.time, cohort.outcome.event)
        is_seen = namesakes(profiles.samples, keys, cohort.profiles.samples, its_keys)
        is_seen |= replicates(profiles, keys, cohort.profiles, its_keys)
        drop(reasons, is_seen, f"same follow-up as a like sample of {cohort.name!r}")
    keys[reasons != ""] = np.nan
    drop(reasons, replicates(profiles, keys, profiles, keys), "same follow-up as a like, earlier sample")


def _columns_note(clinical: pd.DataFrame, asked: list[str], genes: pd.Index) -> str:
    notes = []
    if left_out := [key for key in clinical.select_dtypes("number") if key not in asked]:
        notes.append(f"numeric columns not read as genes ({len(left_out):,}): {shown(left_out)}")
    if len(genes) and not gene_share(genes):
        notes.append(f"no column is a known gene, so check that these are expression: {shown(genes)}")
    return "; ".join(notes)


def read_cohorts(
    cohorts: Any,
    *,
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
    not_genes: Sequence[str] = (),
    named_genes: pd.Index | None = None,
) -> list[Cohort]:
    """Read the follow-up and the expression of each cohort. A table's genes are not in its `clinical`.

    A column of `named_genes` is a gene even if its name does not look like one.
    """
    cohorts = named(cohorts, time_key, event_key, time_unit, event_value, layer, scale)
    read: list[tuple[Cohort, set[str | None]]] = []
    for name, data in cohorts.items():
        with naming(name):
            follow_up = _follow_up(name, data, time_key, event_key, time_unit, event_value)
            asked = [for_cohort(time_key, name, "time"), for_cohort(event_key, name, "event"), *not_genes]
            options = for_cohort(layer, name), for_cohort(scale, name)
            source, verdict = choose_source(data, *options, asked, named_genes)
            source, outcomes = without_outcomes(source, verdict, follow_up.time)
            profiles = gather(source, verdict, follow_up.table.index, None)
            note = f"like outcomes, so not read as genes: {shown(outcomes)}" if len(outcomes) else ""
            if isinstance(data, pd.DataFrame):
                follow_up = replace(follow_up, table=data.iloc[:, source.genes.of_column < 0])
                note = _columns_note(follow_up.table, asked, profiles.genes)
            drop_redundant(follow_up, profiles)
            _drop_seen(follow_up, profiles, read)
            patients = follow_up.patients(name, note)
            kept = profiles if len(patients) == len(profiles) else profiles.take(patients.rows)
            ids = {public_id(follow_up.names[row]) for row in patients.rows}
            read.append((Cohort(**vars(patients), profiles=kept), ids))
    return [cohort for cohort, _ in read]
