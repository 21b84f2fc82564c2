"""A fitted nomogram: its points, its predictions and its file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.model_tables import read_tables, with_tables
from oncoverse.core.modelfile import ModelFile

from .._arrays import arrays_under, named_arrays
from .._cohorts import dropped_rows, table_of
from .._combination import Combination
from .._covariates import Covariate, encode
from .._cox import Baseline
from .._model import Model
from .._outcome import DAYS_IN, Floats
from ._axes import Layout, chances_within, choose_years, widened
from ._hazard import Uncertainty

KIND = "survival-nomogram"
SCORE_KEY = "risk_score"
SCORE_SPAN = 3  # Standard deviations on each side, where no patient's score is at hand.


def survival_key(year: float) -> str:
    return f"survival_{year:g}y"


def identify(model: Model) -> str:
    """A digest that saving and loading leave as it is."""
    weights = model.weights
    facts = [model.method, model.coefficients.tolist(), weights.gene.tolist(), weights.weight.tolist()]
    return blake2b(json.dumps(facts).encode(), digest_size=16).hexdigest()


def score_name(combination: Combination) -> str:
    return "expression_score" if combination.covariates else SCORE_KEY


def expression_part(risk_score: Floats, table: pd.DataFrame, combination: Combination) -> Floats:
    """Take the model's own covariates out of its scores, so that each counts once, on its own axis."""
    return risk_score - combination.terms(np.zeros(len(table)), table)[0].sum(axis=1)


def as_rows(patients: Any) -> Any:
    return pd.DataFrame([patients]).infer_objects() if isinstance(patients, dict | pd.Series) else patients


def centred(table: pd.DataFrame, variables: Sequence[Covariate]) -> list[Floats]:
    return [encode(table, [variable]) - variable.typical for variable in variables]


@dataclass(frozen=True, repr=False, eq=False)
class Nomogram:
    """A Cox model as points, from :func:`oncoverse.survival.tl.nomogram`, :meth:`of` or :meth:`load`.

    Attributes
    ----------
    coefficients
        Each term's log hazard ratio.
    years, left_out
        The years at which it gives survival, and the reason for each year at which it gives none.
    validation
        Held-out Harrell's C with its 95% interval: of the nomogram, and if it was fitted, of its parts.
    cohorts, dropped
        The patients and events behind it, and each dropped sample and why. A saved one names no sample.
    """

    model_id: str
    combination: Combination
    variables: list[Covariate]
    coefficients: pd.Series
    baseline: Baseline | None
    uncertainty: Uncertainty | None
    years: list[float]
    left_out: Mapping[float, str]
    validation: pd.DataFrame
    cohorts: pd.DataFrame
    dropped: pd.DataFrame

    @classmethod
    def of(cls, model: Model, *, years: float | Sequence[float] = (1, 3, 5)) -> Nomogram:
        """Lay out the model itself, with any covariates that it was fitted with. This gives no intervals."""
        combination, baseline = model.combination, model.baseline
        low, high = SCORE_SPAN * model.coefficients.iloc[0] * np.array([-1, 1]) - combination.centre
        score = Covariate(score_name(combination), [], [0.0], low, high)
        estimate = "nomogram", model.c_index, *model.c_index_interval
        return cls(
            identify(model),
            combination,
            [widened(variable) for variable in (score, *model.covariates)],
            pd.Series([1.0, *model.coefficients.iloc[1:]], [score.name, *model.coefficients.index[1:]]),
            baseline,
            None,
            *choose_years(years, baseline),
            pd.DataFrame([estimate], columns=["predictor", "c_index", "ci_low", "ci_high"]),
            model.cohorts[["cohort", "n_patients", "n_events", "n_dropped"]],
            model.dropped,
        )

    def __repr__(self) -> str:
        names = ", ".join(variable.name for variable in self.variables)
        low, high = self.c_index_interval
        return (
            f"Nomogram of {names}, from {self.cohorts.n_patients.sum():,} patients "
            f"({self.cohorts.n_dropped.sum():,} dropped). "
            + " ".join([f"Held-out C {self.c_index:.3f} ({low:.3f} to {high:.3f}).", *self.notes])
        )

    @property
    def c_index(self) -> float:
        return float(self.validation.c_index.iloc[0])

    @property
    def c_index_interval(self) -> tuple[float, float]:
        return float(self.validation.ci_low.iloc[0]), float(self.validation.ci_high.iloc[0])

    @property
    def covariates(self) -> list[Covariate]:
        return self.variables[1:]

    @property
    def notes(self) -> list[str]:
        """A sentence for each reason to leave years out."""
        years: dict[str, list[str]] = {}
        for year, reason in self.left_out.items():
            years.setdefault(reason, []).append(f"{year:g}")
        return [f"No {'-, '.join(found)}-year survival: {reason}." for reason, found in years.items()]

    def check(self, model: Model) -> None:
        """Refuse any model but the one whose scores it was made from."""
        if identify(model) != self.model_id:
            raise InputError(
                "This nomogram belongs to another model, whose scores mean something else. "
                "Use that model, or make a nomogram for this one with tl.nomogram."
            )

    def _slopes(self) -> list[Floats]:
        return np.split(self.coefficients.to_numpy(), np.cumsum([len(v.terms) for v in self.variables])[:-1])

    @property
    def points(self) -> pd.DataFrame:
        """The `points` at each tick `value` of each `variable`. The strongest variable spans 0 to 100."""
        layout = Layout.of(self.variables, self._slopes())
        rows = [
            pd.DataFrame({"variable": variable.name, "value": labels, "points": points})
            for variable, labels, points in zip(self.variables, layout.labels, layout.points, strict=True)
        ]
        return pd.concat(rows, ignore_index=True)

    @property
    def survival_points(self) -> pd.DataFrame:
        """The `total_points` at which each `year` has each round value of `survival`."""
        layout = Layout.of(self.variables, self._slopes())
        floor = layout.floors.sum()
        ends = self._survival(np.array([floor + layout.lengths.sum() / layout.rate, floor, 0]))
        rows = [
            (year, chance, (np.log(np.log(chance) / np.log(typical)) - floor) * layout.rate)
            for year, (worst, best, typical) in zip(self.years, ends.T, strict=True)
            for chance in chances_within(worst, best)
        ]
        return pd.DataFrame(rows, columns=["year", "survival", "total_points"])

    def _survival(self, log_hazard: Floats) -> Floats:
        if self.baseline is None:
            return np.empty((len(log_hazard), 0))
        return self.baseline.survival(log_hazard, np.multiply(self.years, DAYS_IN["years"]))

    def predict(self, table: Any, *, model: Model | None = None, **options: Any) -> pd.DataFrame:
        """Give each patient's points and survival.

        Parameters
        ----------
        table
            A DataFrame or AnnData with `risk_score` and the covariates, or one patient as a dict or Series.
        model, options
            Score the expression in `table` first, with these options of `tl.predict`.

        Returns
        -------
        A row a patient: `points_<variable>`, `total_points`, `log_hazard`, and for each year `survival_5y`,
        with the 95% interval `survival_5y_low` to `survival_5y_high`. `extrapolated` is past an axis.
        `n_imputed` counts missing covariates: each takes its mean, and the patient gets no interval.
        """
        data = as_rows(table)
        rows = table_of(data)
        if model is not None:
            self.check(model)
            rows = rows.assign(**{SCORE_KEY: model.assess(data, **options).of_patients().score})
        if lacking := [name for name in (SCORE_KEY, *(c.name for c in self.covariates)) if name not in rows]:
            raise InputError(
                f"The table has no column {', '.join(map(repr, lacking))}. The nomogram needs the covariates "
                f"and the {SCORE_KEY} from tl.predict, or model= to compute it."
            )
        risk_score = encode(rows, [Covariate(SCORE_KEY, [], [0.0])])[:, 0]
        score = expression_part(risk_score, rows, self.combination)
        blocks = [(score - self.variables[0].typical)[:, None], *centred(rows, self.covariates)]
        n_imputed = sum((np.isnan(block[:, 0]) for block in blocks[1:]), np.zeros(len(rows), np.int64))
        blocks[1:] = map(np.nan_to_num, blocks[1:])
        terms = np.column_stack([block @ slope for block, slope in zip(blocks, self._slopes(), strict=True)])
        layout = Layout.of(self.variables, self._slopes())
        points = (terms - layout.floors) * layout.rate
        found = pd.DataFrame(points, rows.index, [f"points_{variable.name}" for variable in self.variables])
        found["total_points"], found["log_hazard"] = points.sum(axis=1), terms.sum(axis=1)
        with np.errstate(over="ignore"):
            survival = self._survival(terms.sum(axis=1))
            bounds = np.full((2, *survival.shape), np.nan)
            if self.uncertainty is not None:
                hazard = -np.log(self._survival(np.zeros(1))[0])
                bounds[:] = self.uncertainty.bounds(np.hstack(blocks), hazard, survival)
        bounds[:, n_imputed > 0] = np.nan
        for key, chance, low, high in zip(map(survival_key, self.years), survival.T, *bounds.mT, strict=True):
            found[key], found[f"{key}_low"], found[f"{key}_high"] = chance, low, high
        is_outside = (points < -1e-6) | (points > layout.lengths + 1e-6)
        return found.assign(n_imputed=n_imputed, extrapolated=is_outside.any(axis=1))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the nomogram as arrays and JSON, whole or not at all."""
        parts = {"baseline": self.baseline, "uncertainty": self.uncertainty}
        arrays = named_arrays(**{name: asdict(part) for name, part in parts.items() if part})
        metadata = {
            "model_id": self.model_id,
            "combination": asdict(self.combination),
            "variables": list(map(asdict, self.variables)),
            "coefficients": list(self.coefficients.items()),
            "years": self.years,
            "left_out": list(self.left_out.items()),
        }
        tables = {"validation": self.validation, "cohorts": self.cohorts}
        with_tables(ModelFile(KIND, arrays, metadata), tables).save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Nomogram:
        """Open a saved nomogram. This runs no code from the file."""
        file = ModelFile.load(path, kind=KIND)

        def part[Part](name: str, kind: type[Part]) -> Part | None:
            return kind(**found) if (found := arrays_under(file.arrays, name)) else None

        try:
            tables, saved = read_tables(file), file.metadata
            return cls(
                saved["model_id"],
                Combination.restore(saved["combination"]),
                [Covariate(**variable) for variable in saved["variables"]],
                pd.Series(dict(saved["coefficients"])),
                part("baseline", Baseline),
                part("uncertainty", Uncertainty),
                saved["years"],
                dict(saved["left_out"]),
                tables["validation"],
                tables["cohorts"],
                dropped_rows([]),
            )
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelFileError(f"{path} is not a whole nomogram ({error!r}). Save it again.") from error
