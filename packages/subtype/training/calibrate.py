"""Fit the network's temperatures to real cells of studies that it did not see."""

from dataclasses import dataclass, replace

import numpy as np
from harmonise import IS_DIVERSE, TREE, WITHIN, Floats
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from simulate import LINEAGE_MIX
from sources import OTHER_CELL_TYPE, Source

from oncoverse.core.expression import Expression
from oncoverse.subtype._references.network import NetworkReference

# The children of these are states on a continuum. Atlases cut it differently, so they have a temperature.
STATE_PARENTS = (
    *("conventional CD4 T cell", "CD8 T cell", "NK cell", "B cell", "monocyte", "macrophage"),
    *("blood endothelial cell", "fibroblast", "mural cell"),
)
# Training draws many cells of other types, and a tumour has few.
OTHER_TYPES_IN_A_TUMOUR = 0.02

PARENTS = np.append(TREE.parents, -1)
LINEAGES, TYPES, STATES = range(3)
LEVEL = np.select(
    [PARENTS < 0, np.isin(PARENTS, TREE.names.get_indexer(STATE_PARENTS))], [LINEAGES, STATES], TYPES
)
PRIOR_SHIFT = np.zeros(len(PARENTS), np.float32)
PRIOR_SHIFT[-1] = np.log(OTHER_TYPES_IN_A_TUMOUR * sum(LINEAGE_MIX[:-1]) / LINEAGE_MIX[-1])


@dataclass
class HeldOut:
    study: str
    logits: Floats
    nodes: NDArray[np.intp]


def score(reference: NetworkReference, source: Source) -> HeldOut:
    expression = Expression(source.adata, scale=source.scale)
    positions = expression.genes.locate_symbols(reference.genes)
    blocks = expression.map_blocks(reference.scorer(positions >= 0), genes=positions)
    logits = np.concatenate([logits for _, logits in blocks])
    # Only cells that get a label get a confidence.
    lead = logits[:, -1] - logits[:, TREE.roots].max(axis=1)
    known = lead <= reference.unknown_margin(np.sum(positions >= 0))
    known &= (source.nodes >= 0) & (source.nodes != OTHER_CELL_TYPE)
    return HeldOut(source.study, logits[known], source.nodes[known])


def _loss(temperature: float, level: int, sets: list[HeldOut]) -> float:
    """Brier's score at a level's branchings, which mislabelled cells sway less than log loss.

    A file counts by the root of its size, up to 1,000 cells.
    """
    total, siblings = 0.0, PARENTS[:, None] == PARENTS
    for held_out in sets:
        odds = np.exp(held_out.logits.astype(float) / temperature + PRIOR_SHIFT)
        shares = odds / (odds @ siblings)
        losses = shares**2 @ siblings - 2 * shares
        losses = losses[WITHIN[held_out.nodes] & (level == LEVEL) & ~(IS_DIVERSE & (PARENTS >= 0))]
        total += losses.mean() * np.sqrt(min(len(losses), 1000)) if len(losses) else 0
    return total


def calibrate(reference: NetworkReference, sets: list[HeldOut]) -> NetworkReference:
    """The cells that are `unknown` for being unlike the reference stay the same."""
    temperatures = [
        round(float(minimize_scalar(_loss, bounds=(0.5, 5), args=(level, sets)).x), 3)
        for level in (LINEAGES, TYPES, STATES)
    ]
    of_output = np.array(temperatures, np.float32)[LEVEL]
    return replace(
        reference,
        origin=reference.origin | {"temperatures": temperatures},
        output_weights=reference.output_weights / of_output,
        output_bias=reference.output_bias / of_output + PRIOR_SHIFT,
        unknown_margins=reference.unknown_margins / of_output[-1] + PRIOR_SHIFT[-1],
    )
