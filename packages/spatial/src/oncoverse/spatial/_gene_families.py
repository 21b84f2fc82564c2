"""Families of genes that say more about a sample's handling, or its clones, than about cell types."""

import re

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.expression import Expression
from oncoverse.core.statistics import gene_names

MITOCHONDRIAL = r"MT-.+"
RIBOSOMAL = r"RP[LS]\d+[ALXY]{0,2}\d?|RPLP[012]|RPSA"
ANTIBODY_SEGMENTS = r"IG[HKL][VJ]\d.*"
ANTIBODIES = r"IG[HKL][VCJ](\d.*)?|IGH[AGMDE]\d?"


def in_families(expression: Expression, *families: str) -> NDArray[np.bool_]:
    """Mark each gene by its human symbol, or by its own name if it has none."""
    return each_family(expression, "|".join(families))[:, 0]


def each_family(expression: Expression, *families: str) -> NDArray[np.bool_]:
    """Give genes by families."""
    names = expression.genes.symbols()
    if unknown := [gene for gene, symbol in enumerate(names) if symbol is None]:
        for gene, name in zip(unknown, gene_names(expression)[unknown].tolist(), strict=True):
            names[gene] = str(name).upper().replace("\n", " ")
    # One search of all the names is ten times as fast as a search of each.
    text, marks = "\n" + "\n".join(names) + "\n", np.zeros((len(names), len(families)), dtype=bool)  # type: ignore[arg-type]
    for column, family in zip(marks.T, families, strict=True):
        gene = start = 0
        for found in re.finditer(f"\n(?:{family})(?=\n)", text):
            gene, start = gene + text.count("\n", start, found.start()), found.start()
            column[gene] = True
    return marks
