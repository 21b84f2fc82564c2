"""The result of `tl.reversal`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._connectivity import MIN_FOR_SPREAD, MIN_QUERY
from .tables import FDR, closing, number, p_text, section

MAX_SHOWN = 10
WIDE_SPREAD = 2


@dataclass(frozen=True, repr=False, eq=False)
class Reversal:
    """Perturbations scored against the genes of high risk, from :func:`oncoverse.survival.tl.reversal`.

    Attributes
    ----------
    perturbations
        A row each, the most opposed first, followed by the columns that came with them. `connectivity`, from
        -1 to 1, is half of `es_up` less `es_down`, or 0 if those enrichment scores have one sign. It rests on
        `n_up` and `n_down` genes. `normalised` divides it by the mean size of the scores of its sign.
        `pvalue` is the larger of two tests, which shuffle genes (`z_genes`, divided by `spread`) and patients
        (`z_patients`), and `qvalue` is its FDR.
    genes
        Each gene's rank-sum test of high against low risk: `auc`, `z`, `pvalue`, `qvalue`. `top` is 1 or -1
        for the top genes each way, and `query` for the top ones among those that the perturbations have.
    cohorts
        The sizes of the groups, and whether the `split` was the model's or the median.
    spread
        How many times wider `z_genes` spreads over the table than it would with independent genes. NaN for
        a table too small to tell.
    """

    perturbations: pd.DataFrame
    genes: pd.DataFrame
    cohorts: pd.DataFrame
    spread: float

    @property
    def up(self) -> list[str]:
        """The top genes that are higher at high risk, the strongest first, among all of the cohorts."""
        return self.genes.gene[self.genes.top > 0].tolist()

    @property
    def down(self) -> list[str]:
        """The top genes that are lower at high risk, the strongest first."""
        return self.genes.gene[self.genes.top < 0].tolist()[::-1]

    @property
    def reversing(self) -> pd.DataFrame:
        """The perturbations with a negative score and an FDR below 0.05."""
        table = self.perturbations
        return table if table.empty else table[(table.connectivity < 0) & (table.qvalue < FDR)]

    def __repr__(self) -> str:
        table, remarks = self.perturbations, []
        side = self.genes["top" if table.empty else "query"]
        lines = [
            f"Signature of high risk: {(side > 0).sum():,} genes up and {(side < 0).sum():,} down, of which "
            f"{(self.genes.qvalue[side != 0] < FDR).sum():,} have an FDR below {FDR}.",
            *section("Patients", self.cohorts, self.cohorts.columns),
        ]
        if not table.empty:
            top = table[table.connectivity < 0].head(MAX_SHOWN)
            lines.insert(
                1, f"Of {len(table):,} perturbations, {len(self.reversing):,} reverse it (FDR < {FDR})."
            )
            numbers = {name: map(number, top[name]) for name in ("connectivity", "normalised")}
            lines += section("Most opposed", top, ["perturbation"], **numbers, q=map(p_text, top.qvalue))
            n_unscored = int(table.connectivity.isna().sum())
            remarks = [
                "The genes were chosen among those that the perturbations have; up and down are among all."
                * bool((self.genes.top != side).any()),
                f"Not scored, for want of {MIN_QUERY} of the genes each way: {n_unscored:,}."
                * bool(n_unscored),
                f"With under {MIN_FOR_SPREAD} perturbations, the p-values cannot allow for genes that move "
                "together in them, and may be too small." * bool(np.isnan(self.spread)),
                f"The table's scores spread {self.spread:.1f} times as wide as with independent genes, so a "
                "true reverser may not be significant. Go by the order." * bool(self.spread > WIDE_SPREAD),
            ]
        return "\n".join([*lines, *closing(self, *remarks)])
