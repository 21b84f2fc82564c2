"""From the user's input to Mutations."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning

from .calls import FATES, Calls, Fate, Options
from .cohort import INCLUDED, Mutations, distinct, ledger_of, merge, table_of
from .hypermutators import find_hypermutators
from .mixtures import warn_of_twins
from .samples import assign_donors
from .slices import tally
from .sources import read_calls

_SUSPECT_SHARE = 0.1


def _checked_ledger(calls: Calls, options: Options) -> pd.DataFrame:
    ledger = ledger_of(calls)
    n_rows = dict(zip(ledger["fate"], ledger["n_rows"], strict=True))
    if FATES[Fate.COUNTED] not in n_rows:
        account = "; ".join(f"{fate} ({n:,} rows)" for fate, n in n_rows.items()) or "the input has no rows"
        hints = {
            FATES[Fate.FILTERED]: " Pass the values to accept as filters, or None for all.",
            FATES[Fate.OFF_GENOME]: f" The genome's are named like {options.genome.chroms[0]!r}.",
        }
        raise InputError(f"No mutation is left: {account}.{''.join(hints.get(fate, '') for fate in n_rows)}")
    suspects = [Fate.NO_SEQUENCE, Fate.UNCHANGED]
    # A part of a genome is chosen on purpose.
    if options.genome.is_human and len(options.genome.chroms) >= 22:
        suspects.append(Fate.OFF_GENOME)
    for fate in map(FATES.__getitem__, suspects):
        if n_rows.get(fate, 0) > max(10, _SUSPECT_SHARE * sum(n_rows.values())):
            message = f"{n_rows[fate]:,} of {sum(n_rows.values()):,} rows are left out: the {fate}."
            warnings.warn(message, OncoverseWarning, stacklevel=4)
    return ledger


def read_cohort(
    mutations: Any,
    sheet: pd.DataFrame | None,
    options: Options,
    per_mb: float | None,
    sequenced_mb: float | None,
) -> Mutations:
    calls = merge(read_calls(mutations, options))
    samples = assign_donors(calls.samples, sheet, calls.cohort_columns)
    is_listed = samples["is_listed"].to_numpy()
    if not is_listed.all():
        calls.leave_out(~is_listed[calls.sample], Fate.NOT_IN_SHEET)
    code, names = pd.factorize(samples["donor"], sort=True)
    is_included = np.bincount(code, is_listed) > 0
    codes = np.where(is_listed, is_included.cumsum()[code] - 1, -1)
    donor = pd.Categorical.from_codes(codes, names[is_included], validate=False)
    table = table_of(calls, *distinct(calls, donor.codes, options.threads), donor, options.threads)
    counts = tally(table["donor"].array.codes, len(donor.categories))

    # A donor's samples that the sheet leaves out do not count as theirs.
    is_relevant = is_listed | ~is_included[code]
    pairs = np.unique_values((samples["sample"].array.factorize()[0] * len(names) + code)[is_relevant])
    n_mutations = np.zeros(len(names), np.int64)
    n_mutations[is_included] = counts
    columns = {
        "n_mutations": n_mutations,
        "n_samples": np.bincount(pairs % len(names)),
        "status": pd.array(["not in the sample sheet", INCLUDED], "str").take(is_included.astype(int)),
    }
    donors = pd.DataFrame(columns, names.rename("donor"))

    if per_mb is not None and len(table):
        is_over = find_hypermutators(table, counts, options.genome, per_mb, sequenced_mb)
        if is_over.any():
            donors.loc[donor.categories[is_over], "status"] = "hypermutator"
            calls.leave_out((is_over[donor.codes] & is_listed)[calls.sample], Fate.HYPERMUTATOR)
            table = table[~is_over[table["donor"].cat.codes]].reset_index(drop=True)
            table["donor"] = table["donor"].cat.remove_categories(donor.categories[is_over])
    warn_of_twins(table)
    return Mutations(options.genome, table, donors, _checked_ledger(calls, options))
