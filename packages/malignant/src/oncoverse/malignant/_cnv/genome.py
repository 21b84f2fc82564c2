"""Lay the measured genes along the autosomes, and cut them into windows and arms."""

import numpy as np
import pandas as pd

from oncoverse.core.errors import CoverageError
from oncoverse.core.genes import GeneIndex

from .kernels import BINS_A_WINDOW
from .positions import gene_positions

MIN_GENES = 3000
MIN_ARM_GENES = 20


class Genome:
    """Windows of `window_size` genes, a tenth of a window apart. The genes of one such step form a bin.

    Attributes
    ----------
    is_placed
        For each gene of the data, whether it is one of the `n_genes` on autosomes.
    places
        For each gene of the data its bin, its offset in the bin, and its arm. Those that are not placed
        share a bin and an arm, after the last.
    chromosomes
        For each its first bin, its first window and its number of genes, then a row of totals.
    arms
        The arms that have enough genes to be reported, indexed by their numbers in `places`.
    """

    def __init__(self, genes: GeneIndex, window_size: int) -> None:
        table = gene_positions(genes)
        table = table[~table.chromosome.isin(["chrX", "chrY"])]
        self.n_genes, self.step = len(table), window_size // BINS_A_WINDOW
        if self.n_genes < MIN_GENES:
            raise CoverageError(
                f"Only {self.n_genes:,} genes have a known place on an autosome, and copy number needs "
                f"{MIN_GENES:,}. A small panel cannot show it. Otherwise give the matrix before genes were "
                "filtered, with human or mouse symbols or Ensembl ids in var_names."
            )
        chromosome, names = pd.factorize(table.chromosome)
        arm, arm_names = pd.factorize(table.arm)
        self.arm_sizes = np.bincount(arm)
        arms = pd.DataFrame({"arm": np.array(arm_names, dtype=object), "n_genes": self.arm_sizes})
        self.arms = arms[arms.n_genes >= MIN_ARM_GENES]
        sizes = np.bincount(chromosome)
        n_windows = np.maximum(sizes - window_size, 0) // self.step + 1
        first_gene, first_bin, first_window = (
            np.concatenate([[0], np.cumsum(counts)]) for counts in (sizes, -(-sizes // self.step), n_windows)
        )
        bins, offsets = np.divmod(np.arange(self.n_genes) - first_gene[chromosome], self.step)
        self.places = np.full((genes.n_genes, 3), [first_bin[-1], 0, len(arms)], np.uint32)
        self.places[table.gene] = np.column_stack([first_bin[chromosome] + bins, offsets, arm])
        self.is_placed = self.places[:, 2] < len(arms)
        self.chromosomes = np.column_stack([first_bin, first_window, [*sizes, self.n_genes]])
        self.n_bins, self.n_windows = int(first_bin[-1]), int(first_window[-1])
        self.chr_pos = dict(zip(map(str, names), first_window.tolist(), strict=False))

        of = np.repeat(np.arange(len(sizes)), n_windows)
        first = first_gene[of] + (np.arange(self.n_windows) - first_window[of]) * self.step
        last = first + np.minimum(sizes[of], window_size) - 1
        starts = table.start.to_numpy()
        self.windows = pd.DataFrame(
            {
                "chromosome": np.array(names, dtype=object)[of],
                "arm": arms.arm.to_numpy()[arm[(first + last) // 2]],
                "start": starts[first],
                "end": starts[last],
            }
        )
