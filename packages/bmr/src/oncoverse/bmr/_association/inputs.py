"""Line tables of samples by genes up with a cohort's donors."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import InputError, ScaleError

from .._blocks import Ints
from .._gene_lists import locate_genes

logger = logging.getLogger("oncoverse")

_TCGA = re.compile(r"(TCGA)[-._](\w{2})[-._]([A-Z\d]{4})(?:[-._](\d\d).*)?", re.IGNORECASE)
_LINEAR = ("linear", "counts", "cpm", "tpm", "fpkm")
_LOG_BASES = {"log1p": np.e, "log2": 2.0, "log10": 10.0}
MAX_LOGGED = 30  # No expression reaches 2**30, and some gene passes 30 on any linear scale.


def _donor_of(name: object) -> str | None:
    """A TCGA barcode gives its donor, unless the sample is a normal or a control (codes from 10)."""
    text = str(name).strip()
    if not (barcode := _TCGA.fullmatch(text)):
        return text
    return "-".join(barcode.groups()[:3]).upper() if int(barcode[4] or 0) < 10 else None


def match_donors(samples: Iterable[object], donors: pd.Index) -> Ints:
    """Give each sample's place among the donors, or -1."""
    places = {_donor_of(donor): place for place, donor in enumerate(donors)}
    places.pop(None, None)
    places |= {str(donor): place for place, donor in enumerate(donors)}
    return np.array([places.get(str(name), places.get(_donor_of(name), -1)) for name in samples], np.int64)


def _unmatched(what: str, names: pd.Index, donors: pd.Index) -> InputError:
    return InputError(
        f"{what} has no donor of this cohort: it has {names[:3].tolist()}, and the cohort has "
        f"{donors[:3].tolist()}. Name its samples after their donors, or give donor_key for an AnnData."
    )


@dataclass(frozen=True)
class Samples:
    """The rows of a table that belong to the cohort's donors."""

    values: Any
    donor: Ints
    obs: pd.DataFrame
    var: pd.DataFrame

    def of_genes(self, genes: list[str]) -> pd.DataFrame:
        """Give a row for each gene that is there, by sample. A gene's several columns are averaged."""
        own, wanted = locate_genes(self.var, genes)
        columns = np.flatnonzero(np.isin(own, wanted[wanted >= 0]))
        values = self.values[:, columns]
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
        values = np.where(np.isposinf(values), np.nan, values)
        means = pd.DataFrame(values.T).groupby(own[columns]).mean(skipna=False)
        return means.loc[wanted[wanted >= 0]].set_axis(pd.Index(genes, dtype="str")[wanted >= 0])

    def by_donor(self, table: pd.DataFrame, n_donors: int) -> pd.DataFrame:
        """Average each donor's samples. A donor with none is NaN."""
        return table.where(np.isfinite(table)).T.groupby(self.donor).mean().reindex(range(n_donors)).T


def _from_frame(table: pd.DataFrame, donors: pd.Index, what: str) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """Give the values, what is known of the samples, and what of the genes."""
    if isinstance(table.index, pd.RangeIndex) and len(
        labels := table.select_dtypes(exclude="number").columns
    ):
        table = table.set_index(labels[0])
    in_rows, in_columns = (match_donors(axis, donors).max(initial=-1) >= 0 for axis in table.axes)
    if in_rows and in_columns:
        raise InputError(f"{what} has donors in both its rows and its columns. One of them must be genes.")
    if not (in_rows or in_columns):
        raise _unmatched(what, table.index[:2].append(table.columns[-1:]), donors)
    numbers, words = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    if not numbers.shape[1] or (match_donors(words.columns, donors) >= 0).any():
        raise InputError(
            f"{what} has text in place of numbers, as in {words.columns[-1:].tolist()}. Check the decimal "
            "mark, the header rows and the sign for missing values when you read it."
        )
    values, across = numbers.to_numpy(np.float64, na_value=np.nan), pd.DataFrame(index=numbers.columns)
    return (values, words, across) if in_rows else (values.T, across, words)


def samples_of(data: object, donors: pd.Index, what: str, *, layer: str | None, key: str | None) -> Samples:
    if isinstance(data, pd.DataFrame):
        values, obs, var = _from_frame(data, donors, what)
    elif isinstance(data, AnnData):
        values, obs, var = data.X if layer is None else data.layers.get(layer), data.obs, data.var
        if values is None:
            raise InputError(f"{what} has nothing in layer={layer!r}. Its layers are {list(data.layers)}.")
    else:
        raise InputError(
            f"{what} must be an AnnData or a DataFrame, not a {type(data).__name__}. Read a file with "
            "anndata.read_h5ad, or pandas.read_csv with index_col=0."
        )
    names = pd.Index(obs[key]) if key is not None and key in obs else obs.index
    donor = match_donors(names, donors)
    if not len(rows := np.flatnonzero(donor >= 0)):
        raise _unmatched(what, names, donors)
    logger.info(
        f"{what} covers {len(set(donor[rows])):,} of {len(donors):,} donors. Left out: "
        f"{len(donor) - len(rows):,} samples of normal tissue, or of donors who are not in the cohort."
    )
    return Samples(values if len(rows) == len(donor) else values[rows], donor[rows], obs.iloc[rows], var)


def linear_levels(samples: Samples, genes: list[str], scale: str | None) -> pd.DataFrame:
    """Give the genes' expression on a linear scale. A log is never guessed at: its base cannot be seen."""
    if scale is not None and scale not in (*_LINEAR, *_LOG_BASES):
        raise InputError(f"scale must be one of {[*_LINEAR, *_LOG_BASES]}; got {scale!r}.")
    values = samples.values[:]
    stored = np.asarray(values.tocsr().data if sparse.issparse(values) else values)
    least, most = (extreme.reduce(stored, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    levels = samples.of_genes(genes)
    if scale in _LOG_BASES:
        if most > MAX_LOGGED:
            raise ScaleError(f"expression reaches {most:,.0f}, too much for {scale}. Use scale='linear'.")
        return _LOG_BASES[scale] ** levels - int(least >= 0)
    if least < 0 or (scale is None and most < MAX_LOGGED):
        raise ScaleError(
            f"expression runs from {least:.3g} to {most:.3g}, as logs or z-scores do. Say which log it is "
            "with scale='log2', 'log1p' or 'log10', or that it is none with scale='linear'. Z-scores give no "
            "fold change: use the values from which they were made."
        )
    return levels


def tissue_codes(tissue: object, samples: Samples, donors: pd.Index) -> NDArray[np.integer]:
    """Give each donor's tissue as a number, or -1 if it is not known."""
    if tissue is None:
        return np.zeros(len(donors), dtype=np.int64)
    if isinstance(tissue, str) and tissue in samples.obs:
        labels, donor = samples.obs[tissue], samples.donor
    elif isinstance(tissue, Mapping | pd.Series):
        labels = pd.Series(tissue)
        if (donor := match_donors(labels.index, donors)).max(initial=-1) < 0:
            raise _unmatched("tissue", labels.index, donors)
    else:
        raise InputError(
            f"tissue must be a Series or a dict by donor, or one of expression's columns about samples, "
            f"{list(samples.obs)[:10]}; got {tissue!r:.60}."
        )
    pairs = pd.DataFrame({"donor": donor, "code": pd.factorize(labels)[0]})
    pairs = pairs[(pairs >= 0).all(axis=1)].drop_duplicates()
    if len(torn := pairs["donor"][pairs["donor"].duplicated()]):
        raise InputError(f"tissue gives {donors[torn.iloc[0]]!r} two tissues. Give each donor one.")
    codes = np.full(len(donors), -1)
    codes[pairs["donor"]] = pairs["code"]
    return codes
