"""The results of `tl.immune_context` and `tl.immunotherapy`."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from .._input.cells import shown
from .._reports.followed import SEEN_ROLES
from .._reports.tables import FDR, Row, closing, long_table, p_text, section, with_limits

N_STRONGEST = 10
_COLUMNS = {
    "auroc": "predictor predicts unit n n_responders auroc se ci_low ci_high median_responders median_others "
    "pvalue qvalue n_genes n_measured reason",
    "comparisons": "predictor versus unit n auroc auroc_versus difference se ci_low ci_high pvalue qvalue",
    "rates": "group n n_responders rate ci_low ci_high",
    "cohorts": "n_patients n_responders n_missing n_unscored n_in_training support split odds_ratio "
    "ci_low ci_high pvalue reason",
    "responses": "value read_as n",
    "roc": "predictor false_positive_rate true_positive_rate",
}


def genes_used(table: pd.DataFrame) -> list[str]:
    """Write "3 of 6" for each set that lacks some of its genes."""
    counts = table[["n_measured", "n_genes"]].to_numpy(float)
    return [f"{found:.0f} of {listed:.0f}" if found < listed else "" for found, listed in counts]


@dataclass(frozen=True, repr=False, eq=False)
class ImmuneContext:
    """A score against immune features, from :func:`oncoverse.survival.tl.immune_context`.

    Attributes
    ----------
    table
        A row for each `cohort`, `family` and `feature`. Spearman's `rho` has its 95% interval, `pvalue` and
        `qvalue`. High against low has the medians, `auc` (above 0.5 if the high group has more),
        `group_pvalue` and `group_qvalue`. FDR is held within each family of each cohort. `n_measured` of the
        `n_genes` are measured, and a feature without a result has a `reason`.
    cohorts
        The size of each group, whether the `split` is the model's or the median, and the `support`: the share
        of the model's weight that the data carry.
    samples
        Each patient's `score`, `group` and features, named as in `"cell types: B cells"`.
    score
        The score's name.
    """

    table: pd.DataFrame
    cohorts: pd.DataFrame
    samples: pd.DataFrame
    score: str

    def __repr__(self) -> str:
        table, is_found = self.table, self.table.qvalue < FDR
        flags = table.assign(
            features=1,
            tested=table.rho.notna(),
            rising=is_found & (table.rho > 0),
            falling=is_found & (table.rho < 0),
        )
        keys = ["features", "tested", "rising", "falling"]
        counts = flags.groupby(["cohort", "family"], sort=False, as_index=False)[keys].sum()
        best = table.dropna(subset="pvalue").nsmallest(N_STRONGEST, "pvalue")
        lines = [
            f"Immune context of {self.score!r}",
            *section("Patients", self.cohorts, self.cohorts.columns),
            *section(
                f"Features that rise or fall with the score, at an FDR of {FDR:.0%}", counts, counts.columns
            ),
            *section(
                "Strongest correlations",
                best,
                ["cohort", "family", "feature"],
                rho=with_limits(best, "rho", 2, "rho"),
                q=map(p_text, best.qvalue),
            ),
        ]
        return "\n".join(lines + closing(self))


@dataclass(frozen=True, repr=False, eq=False)
class Immunotherapy:
    """A score against response, from :func:`oncoverse.survival.tl.immunotherapy`.

    The tables are long. A row has its `cohort`, and that cohort's `role` as in an `Evaluation`. Intervals are
    95%, and FDR is held within each cohort of a table.

    Attributes
    ----------
    auroc
        Each predictor's `auroc` for what it `predicts`, its medians and the two-sided rank-sum test, or the
        `reason` that it has none.
    comparisons
        The score's AUROC less each other predictor's, on the `n` patients who have both.
    rates
        The share of responders in the low and the high group.
    cohorts
        Each cohort's counts, with `n_missing` patients without a response; the `support`, the share of the
        model's weight that the data carry; and the `odds_ratio` of response, high against low, with Fisher's
        exact test.
    responses
        How each value of the response column was read.
    roc
        The points of each ROC curve. Responders are the positives.
    samples
        The `score`, `group` and `response` of each patient who was used.
    score
        The score's name among the predictors.
    """

    auroc: pd.DataFrame
    comparisons: pd.DataFrame
    rates: pd.DataFrame
    cohorts: pd.DataFrame
    responses: pd.DataFrame
    roc: pd.DataFrame
    samples: pd.DataFrame
    score: str

    @classmethod
    def of(cls, rows: Mapping[str, list[Row]], samples: pd.DataFrame, score: str) -> Immunotherapy:
        tables = {name: long_table(rows[name], f"cohort role {own}") for name, own in _COLUMNS.items()}
        return cls(**tables, samples=samples, score=score)

    def __repr__(self) -> str:
        areas, pairs, rates, cohorts = self.auroc, self.comparisons, self.rates, self.cohorts
        read = self.responses.assign(
            values=[f"{text} ({n:,})" for text, n in self.responses[["value", "n"]].values]
        )
        read = read.groupby(["cohort", "read_as"], sort=False, as_index=False).agg(
            values=("values", ", ".join)
        )
        seen = cohorts.cohort[cohorts.role.isin(SEEN_ROLES)]
        caution = (
            f"The model was trained on patients of {shown(seen)}, where it looks better than it is. Use "
            "another cohort, or put model.held_out in a column and test that."
        )
        against = areas.cohort[(areas.predictor == self.score) & (areas.ci_high < 0.5)]
        reversal = f"In {shown(against)} the score goes against the direction that was fixed for it."
        lines = [
            f"Response to immunotherapy by {self.score!r}",
            *section("Responses", read, ["cohort", "read_as", "values"]),
            *section(
                "AUROC (95% interval), each in the direction fixed for it",
                areas,
                ["cohort", "role", "predictor", "predicts", "n"],
                genes=genes_used(areas),
                auroc=with_limits(areas, "auroc"),
                q=map(p_text, areas.qvalue),
            ),
            *section(
                "The score's AUROC less another's, on the same patients",
                pairs,
                ["cohort", "versus", "n"],
                difference=with_limits(pairs, "difference"),
                q=map(p_text, pairs.qvalue),
            ),
            *section(
                "Response by group",
                rates,
                ["cohort", "group", "n_responders", "n"],
                rate=with_limits(rates, "rate", 2),
            ),
            *section(
                "High against low",
                cohorts,
                ["cohort", "split", "support"],
                odds_ratio=with_limits(cohorts, "odds_ratio", 2),
                p=map(p_text, cohorts.pvalue),
            ),
        ]
        return "\n".join(
            lines + closing(self, caution if len(seen) else "", reversal if len(against) else "")
        )
