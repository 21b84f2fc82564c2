"""The expression and cohorts that methods work on, once read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._outcome import Outcome

# Only levels compare between the genes of one patient.
type Scale = Literal["levels", "zscore", "ratio"]


@dataclass(frozen=True)
class Profiles:
    """Patients by genes, on a log scale or as z-scores. NaN is a missing value.

    Each gene stands once, under its current human symbol or else its name in upper case.
    """

    values: NDArray[np.float32]
    genes: pd.Index
    samples: pd.Index
    scale: Scale

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray | slice) -> Profiles:
        return replace(self, values=self.values[rows], samples=self.samples[rows])

    def columns(self, genes: Sequence[str] | pd.Index) -> NDArray[np.float32]:
        """Give these genes in this order, with NaN for those that are not measured."""
        places = self.genes.get_indexer(pd.Index(genes))
        if self.genes.empty:
            return np.full((len(self), len(places)), np.nan, np.float32)
        values = self.values.take(places, axis=1)
        values[:, places < 0] = np.nan
        return values


@dataclass(frozen=True)
class Patients:
    """The usable rows of a table of patients, with their follow-up.

    `rows` are their positions in the input, `clinical` their rows of the table, and `dropped` has the
    name of every other row, and the reason. Times are days if `in_days`, and otherwise in a unit that is
    not known.
    """

    name: str
    rows: NDArray[np.intp]
    outcome: Outcome
    clinical: pd.DataFrame
    in_days: bool
    dropped: list[tuple[str, str]]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Cohort(Patients):
    profiles: Profiles

    def take(self, rows: NDArray) -> Cohort:
        return replace(
            self,
            rows=self.rows[rows],
            outcome=self.outcome.take(rows),
            clinical=self.clinical.iloc[rows],
            profiles=self.profiles.take(rows),
        )
