"""Test a score against response to immunotherapy."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import naming

from .._cohorts import ByCohort, check_by_cohort, for_cohort
from .._immune.markers import SIGNATURES
from .._immune.outside import read_values
from .._immune.panel import OWN_SETS, Panel
from .._immune.patients import patient_table, score_panel
from .._immune.response import read_response
from .._immune.results import Immunotherapy
from .._immune.sets import read_sets
from .._immune.trial import SIGNS, Predictor, check_classes, judge_predictors, response_rates
from .._input.cells import column_of, shown
from .._model import Model
from .._reports.followed import role_of
from .._reports.tables import Row, Setbacks, explained
from .._scored import Scored, read_scored

type Direction = Literal["response", "non-response"]

MAX_PREDICTORS = 500
_READINGS = {1.0: "response", 0.0: "non-response"}


def immunotherapy(
    cohorts: Any,
    score: Model | str = "risk_score",
    *,
    response_key: ByCohort[str] = "response",
    responders: Any = None,
    predicts: Direction = "non-response",
    versus: Mapping[str, Direction] | None = None,
    gene_sets: GeneSets | None = None,
    min_coverage: float = 0.5,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
) -> Immunotherapy:
    """Measure how well a score tells responders from the others, beside published signatures.

    Every direction is fixed in advance, so an AUROC under 0.5 stays under 0.5. Cohorts that trained the model
    are marked. Normal tissue is left out, and of a patient's samples one from before treatment is kept.

    Parameters
    ----------
    cohorts
        A MuData, a dict or list of AnnData or DataFrames, or one of those, sampled before treatment.
    score
        A model or a column. The groups are the model's if each has five patients, or else the two halves.
    response_key
        The column of responses: R and NR, RECIST classes (CR and PR respond, SD and PD do not, NE is
        missing), DCB and NDB, yes and no, booleans, or 1 and 0.
    responders
        The values that mean response, for any other coding. The rest, unless missing, mean none. It may be a
        dict by cohort.
    predicts
        What a higher score predicts.
    versus
        Other columns to compare the score with, and what a higher value of each predicts, as in
        `{"mutation_load": "response", "TIDE": "non-response"}`.
    gene_sets
        More signatures, scored by their mean as in :func:`immune_scores`. Higher predicts response, and a
        gene with a trailing `-` counts against it.
    min_coverage
        The share of a signature's genes that must be measured.
    layer, scale
        How expression is read, as in :func:`predict`.

    Returns
    -------
    An `Immunotherapy` of long tables: `auroc`, `comparisons`, `rates`, `cohorts` and more.
    """
    versus = {} if versus is None else versus
    directions = [predicts, *versus.values()] if isinstance(versus, Mapping) else [None]
    if not all(isinstance(one, str) and one in SIGNS for one in directions):
        raise InputError(
            "Say whether a higher value predicts 'response' or 'non-response', as in predicts='non-response' "
            f"and versus={{'mutation_load': 'response'}}; got {predicts!r} and {versus!r:.200}."
        )
    families: dict[str, GeneSets] = {"signatures": SIGNATURES | {"PD-L1 (CD274)": ["CD274"]}}
    families |= {} if gene_sets is None else {OWN_SETS: read_sets(gene_sets)}
    panel, name = Panel(families, "mean", min_coverage), score if isinstance(score, str) else "risk score"
    read = read_scored(cohorts, score, layer=layer, scale=scale)
    check_by_cohort([cohort.name for cohort in read], response_key, responders)
    for rival in versus:
        if not any(rival in cohort.clinical for cohort in read):
            column_of(read[0].clinical, rival, "versus")

    tables: dict[str, list[Row]] = defaultdict(list)
    setbacks, samples = Setbacks(), []
    for cohort in read:
        with naming(cohort.name):
            column = _response_column(cohort, for_cohort(response_key, cohort.name, "response"))
            responded, texts = read_response(column, for_cohort(responders, cohort.name))
        is_used = ~np.isnan(responded) & ~np.isnan(cohort.score)
        key = {"cohort": cohort.name, **role_of(None if cohort.seen is None else cohort.seen[is_used])}
        readings = pd.Series(responded).map(_READINGS).fillna("missing")
        counts = sorted(Counter(zip(readings, texts, strict=True)).items())
        tables["responses"] += [key | {"read_as": how, "value": text, "n": n} for (how, text), n in counts]
        samples.append(patient_table(cohort).assign(response=readings)[is_used])
        described = key | {
            "n_patients": int(is_used.sum()),
            "n_responders": int(responded[is_used].sum()),
            "n_missing": int(np.isnan(responded).sum()),
            "n_unscored": int(np.sum(np.isnan(cohort.score) & ~np.isnan(responded))),
            "support": cohort.support,
            "split": cohort.split,
        }
        tables["cohorts"].append(described)
        predictors = [Predictor({"predictor": name, "predicts": predicts}, cohort.score)]
        predictors += _rivals(cohort, panel, versus, is_optional=gene_sets is None)
        _check_names([one.cells["predictor"] for one in predictors])
        with setbacks.of(described):
            responded = np.where(is_used, responded, np.nan)
            check_classes(responded)
            rates, test = response_rates(responded, cohort.is_high)
            described |= test
            for table, rows in (judge_predictors(predictors, responded) | {"rates": rates}).items():
                tables[table] += [key | row for row in rows]
    setbacks.settle(is_fatal=not tables["auroc"])
    return Immunotherapy.of(tables, pd.concat(samples, ignore_index=True), name)


def _response_column(cohort: Scored, key: str) -> pd.Series:
    table = cohort.clinical
    likely = [
        name for name in table.columns if any(part in str(name).lower() for part in ("respon", "recist"))
    ]
    return column_of(table, key, "response_key", likely)


def _rivals(cohort: Scored, panel: Panel, versus: Mapping[str, str], *, is_optional: bool) -> list[Predictor]:
    features = score_panel(panel, cohort, is_optional=is_optional)
    rows: list[Any] = features.table.to_dict("records")
    rivals = [
        Predictor(row | {"predictor": row["feature"], "predicts": "response"}, values)
        for row, values in zip(rows, features.values.T, strict=True)
    ]
    for name, predicts in versus.items():
        values = np.full(len(cohort.score), np.nan)
        with explained([], predictor=name, predicts=predicts) as cells:
            values = read_values(column_of(cohort.clinical, name, "versus"))
        rivals.append(Predictor(cells, values))
    return rivals


def _check_names(names: list[str]) -> None:
    if len(names) > MAX_PREDICTORS:
        raise InputError(
            f"There are {len(names):,} predictors and the limit is {MAX_PREDICTORS}. Give fewer."
        )
    if (index := pd.Index(names)).has_duplicates:
        raise InputError(f"Two predictors are named {shown(index[index.duplicated()])}. Rename one.")
