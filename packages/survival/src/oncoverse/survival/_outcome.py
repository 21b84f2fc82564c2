"""Follow-up times and events, as every method reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}


@dataclass(frozen=True)
class Outcome:
    """Each patient's time, whether it ended in the event, and the stratum within which patients compare."""

    time: Floats
    event: NDArray[np.bool_]
    strata: NDArray[np.int64]

    @classmethod
    def of(cls, time: object, event: object, strata: object = None) -> Outcome:
        times = np.array(time, dtype=np.float64)
        codes = np.zeros(len(times), np.int64) if strata is None else np.array(strata, dtype=np.int64)
        return cls(times, np.array(event, dtype=np.bool_), codes)

    @classmethod
    def stacked(cls, parts: Sequence[Outcome]) -> Outcome:
        """Join cohorts, each as one stratum."""
        return cls(
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.event for part in parts]),
            np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def n_events(self) -> int:
        return int(self.event.sum())

    def take(self, rows: NDArray) -> Outcome:
        return Outcome(self.time[rows], self.event[rows], self.strata[rows])

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """The patients by stratum and then by time, with events before the censored of the same time."""
        return np.lexsort((~self.event, self.time, self.strata))

    def folds(self, n_folds: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Deal the patients into folds that share out each stratum's events evenly."""
        dealt = np.lexsort((rng.random(len(self)), self.event, self.strata))
        fold = np.empty(len(self), np.int64)
        fold[dealt] = np.arange(len(self)) % n_folds
        return fold
