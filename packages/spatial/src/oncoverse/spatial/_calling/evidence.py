"""What one slide says of each spot: its share of cancer RNA, its depth and its chromosome arms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from oncoverse.core.expression import Expression
from oncoverse.core.slots import naming
from oncoverse.malignant.internals import MIN_REFERENCE_CELLS, Arms, default_network, rebased

from .mixture import Mixture
from .terms import agreement_with_slide, gene_totals, with_columns
from .units import Units

Floats = NDArray[np.floating]
HALF_WEIGHT = 1000  # The molecules at which a spot's own reading counts as half.
# All neighbours together count twice the spot, less those whose share differs by much more than EDGE.
NEIGHBOURS_WEIGHT, EDGE = 2.0, 0.25
# A spot with under half the molecules of the slide's tumour may hold little but RNA that spread from it.
THIN = np.log(2)
MIN_SPOTS_TO_LEARN, MOST_CORRECTION = 20, 0.2
MOST_CANCER_IN_BASELINE = 0.3


@dataclass
class Evidence:
    """`thinness` is the log of how far a spot falls short of half the tumour's depth; `arms` is log-odds."""

    share: Floats
    thinness: Floats
    arms: Floats
    copy_number: str
    n_genes: int


def _smoother(graph: sparse.csr_array, share: Floats, weights: Floats) -> sparse.csr_array:
    edges = graph.tocoo()
    likeness = np.exp(-0.5 * ((share[edges.row] - share[edges.col]) / EDGE) ** 2)
    # Two shallow spots can differ by chance alone.
    likeness **= np.sqrt(weights[edges.row] * weights[edges.col])
    each = NEIGHBOURS_WEIGHT / np.maximum(np.diff(graph.indptr), 4)[edges.row]
    matrix = sparse.csr_array((each * likeness * weights[edges.col], (edges.row, edges.col)), graph.shape)
    with_own = matrix + sparse.diags_array(weights, format="csr")
    return sparse.csr_array(sparse.diags_array(1 / with_own.sum(axis=1)) @ with_own)


def read_evidence(
    units: Units, expression: Expression, mixture: Mixture, is_known_normal: NDArray[np.bool_]
) -> Evidence:
    # A gene that a slide never shows counts as not measured, so filtering or joining slides changes nothing.
    expression = expression.with_only(gene_totals(units.counts) > 0)
    with naming(units.slide.name):
        positions = mixture.locate(expression)
    own, depth = mixture.cancer_share(units.counts, expression, positions)
    weights = (depth + 1) / (depth + HALF_WEIGHT)
    smoother = _smoother(units.graph, own, weights)
    share = smoother @ own
    density = _smoother(units.graph, own, np.ones(len(own))) @ np.log((depth + 1) / units.size)
    amount = np.log(share) + density
    thinness = np.maximum(density[amount >= np.quantile(amount, 0.7)].mean() - THIN - density, 0)
    if len(share) >= MIN_SPOTS_TO_LEARN:
        target = share * np.exp(-0.25 * thinness)
        share = _sharpened(share, smoother @ agreement_with_slide(units.counts, target, weights), weights)
    arms, verdict = _read_arms(units, expression, is_known_normal | (share < MOST_CANCER_IN_BASELINE))
    return Evidence(share, thinness, smoother @ arms, verdict, int(np.sum(positions >= 0)))


def _sharpened(share: Floats, agreement: Floats, weights: Floats) -> Floats:
    """Move the share towards what the slide's own markers predict, which count noise disturbs far less."""
    covariance = np.cov(agreement, share, aweights=weights)
    slope = max(covariance[0, 1], 0) / max(covariance[0, 0], 1e-30)
    fitted = np.average(share, weights=weights) + slope * (agreement - np.average(agreement, weights=weights))
    # A small tumour, or a second clone, need not lie along the slide's main direction.
    return (share + (fitted - share) * np.exp(-0.5 * ((fitted - share) / MOST_CORRECTION) ** 2)).clip(
        0.01, 0.99
    )


def _read_arms(units: Units, expression: Expression, is_baseline: NDArray[np.bool_]) -> tuple[Floats, str]:
    """Give the evidence of changed arms, if the slide has normal spots that then read as diploid.

    Normal cells dilute a change, so its absence says nothing and only evidence for a tumour is kept.
    """
    network, nothing = default_network(), np.zeros(len(is_baseline))
    if is_baseline.sum() < MIN_REFERENCE_CELLS:
        return nothing, f"not used: under {MIN_REFERENCE_CELLS} normal spots"
    reader, genes = network.arm_reader(expression, network.locate(expression))
    if reader is None or network.atlas is None:
        return nothing, "not used: too few human genes"
    arms = Arms(*map(np.concatenate, zip(*map(reader.read, with_columns(units.counts, genes)), strict=True)))
    evidence = np.nan_to_num(network.atlas.evidence(rebased(arms, is_baseline)))
    if np.mean(evidence[is_baseline] > special.logit(0.9)) > 0.1:
        return nothing, "not used: normal spots read as aneuploid"
    return np.maximum(evidence, 0), "used"
