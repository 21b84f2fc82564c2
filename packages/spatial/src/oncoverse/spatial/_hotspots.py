"""Where a signature is high on one slide: the published rules, and the safeguards around them."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.statistics import benjamini_hochberg

from ._autocorrelation import QUADRANTS, local_moran_table
from ._slides import pieces_of

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rule = Literal["fdr", "z"]

MIN_SIZE = 3
# Counts per 10,000 of the average lymphoid marker. The lymphoid tissue of a lymph node has about 5.
MIN_LYMPHOID = 0.3
# A panel of fewer genes than this sees fewer of a spot's molecules, so each marker's share is larger.
PANEL_GENES = 6000
REASONS = ("too small", "carried by one gene", "too few lymphocytes")


class Counts(NamedTuple):
    """Each spot's molecules: of the signature's genes, of the lymphoid markers, and of all `n_genes`."""

    signature: sparse.csr_array
    lymphoid: sparse.csr_array
    depth: Floats
    n_genes: int

    def pooled(self, rows: NDArray[np.intp], groups: NDArray[np.intp]) -> Counts:
        """Add up these rows by their groups, which are numbered from 0."""
        shape = groups.max(initial=-1) + 1, len(self.depth)
        adder = sparse.csr_array((np.ones(len(rows)), (groups, rows)), shape=shape)
        return Counts(adder @ self.signature, adder @ self.lymphoid, adder @ self.depth, self.n_genes)


def published_rule(scores: Floats, weights: sparse.csr_array, rule: Rule, fdr: float) -> Mask:
    local = local_moran_table(scores, weights)
    is_high = (scores > pd.Series(scores).median()) & (local["I"] > 0).to_numpy()
    pvalues = local["pvalue_normal"].to_numpy()
    if rule == "z":
        return _highest(scores, is_high & (pvalues < fdr), fdr)
    return is_high & (benjamini_hochberg(pvalues) < fdr)


def _highest(scores: Floats, is_candidate: Mask, level: float) -> Mask:
    """The published z rule: the candidates whose scores stand out among the candidates'."""
    from scipy.special import ndtri

    own = pd.Series(scores[is_candidate])
    return is_candidate & (scores > own.mean() - ndtri(level) * own.std())


def guarded_rule(
    counts: Counts,
    weights: sparse.csr_array,
    graph: sparse.csr_array,
    rule: Rule,
    fdr: float,
    min_fold: float,
) -> tuple[Mask, dict[str, int]]:
    """Find the spots of structures, and count the significant patches set aside for each of `REASONS`.

    The test says whether there is a structure. The fold change says how far it reaches, since a spot at its
    edge has half its neighbours outside and fails the test.
    """
    if not counts.signature.nnz:
        return np.zeros(len(counts.depth), dtype=bool), dict.fromkeys(REASONS, 0)
    levels = _log_folds(counts.signature @ _gene_votes(counts), counts.depth, weights)
    local = local_moran_table(np.where(counts.depth > 0, levels, np.nan), weights)
    is_high = (local["quadrant"] == QUADRANTS[0]).to_numpy() & (levels > 0)
    is_seed = is_high & (local["qvalue"] < fdr).to_numpy()
    # Inside a lattice a spot counts for a third, and its ring for the rest.
    share = 2 / max(np.median(np.diff(graph.indptr)), 2)
    capped = np.minimum(levels, 3 * np.log(min_fold))  # Or a bright patch would lift the ring round it.
    folds = np.exp((capped + share * (graph @ capped)) / (1 + share * np.diff(graph.indptr)))
    is_raised = folds > np.where(is_seed, np.sqrt(min_fold), min_fold)
    pieces = pieces_of(graph, is_raised)
    rows = np.flatnonzero(is_raised & np.isin(pieces, pieces[is_seed]))
    patches = np.unique(pieces[rows], return_inverse=True)[1]
    faults = _faults(counts, rows, patches, levels, min_fold)
    is_member = np.zeros(len(levels), dtype=bool)
    is_member[rows] = faults[patches] < 0
    if rule == "z":
        is_member &= _highest(levels, is_high & (local["pvalue"] < fdr).to_numpy(), fdr)
    return is_member, {reason: int(np.sum(faults == code)) for code, reason in enumerate(REASONS)}


def _gene_votes(counts: Counts) -> Floats:
    """Weigh each molecule as 1, or less in the most abundant quarter of genes, which would drown the rest."""
    totals = counts.signature.sum(axis=0)
    cap = np.quantile(totals[totals > 0], 0.75)
    return cap / np.maximum(totals, cap)


def _log_folds(molecules: Floats, depth: Floats, weights: sparse.csr_array) -> Floats:
    """Compare each spot's molecules with those that typical tissue would give at its depth.

    A mean of logs rises with depth, as genes come to be detected. This is near 0 in typical tissue at any.
    """
    near, near_depth = (values + 2 * (weights @ values) for values in (molecules, depth))
    typical = np.median(near[depth > 0] / near_depth[depth > 0])
    typical = max(typical, 0.1 * molecules.sum() / depth.sum())  # Most neighbourhoods may have none.
    return np.log((molecules + 1) / (typical * depth + 1))


def _faults(
    counts: Counts, rows: NDArray[np.intp], patches: NDArray[np.intp], levels: Floats, min_fold: float
) -> NDArray[np.intp]:
    """Give each patch's place in `REASONS`, or -1 for a structure.

    It must stay above the root of `min_fold` without its highest spot, and without its highest gene.
    """
    inside, votes = counts.pooled(rows, patches), _gene_votes(counts)
    own = pd.Series(levels[rows]).groupby(patches)
    is_small = (own.size() < MIN_SIZE) | (own.sum() - own.max() < (own.size() - 1) * np.log(min_fold) / 2)
    found = inside.signature.toarray() * votes
    elsewhere = counts.signature.sum(axis=0) * votes - found.sum(axis=0)
    expected = np.outer(inside.depth, elsewhere) / max(counts.depth.sum() - inside.depth.sum(), 1)
    is_used = np.ones(found.shape, dtype=bool)
    if np.count_nonzero(counts.signature.sum(axis=0)) >= 3:
        is_used[np.arange(len(found)), (found - expected).argmax(axis=1)] = False
    is_narrow = found.sum(axis=1, where=is_used) <= np.sqrt(min_fold) * expected.sum(axis=1, where=is_used)
    markers = np.sort(inside.lymphoid.toarray(), axis=1)[:, :-1]  # One gene may be the tumour's.
    floor = MIN_LYMPHOID * max(PANEL_GENES / counts.n_genes, 1)
    is_poor = 1e4 * markers.sum(axis=1) < floor * markers.shape[1] * inside.depth
    return np.select([is_small.to_numpy(), is_narrow, is_poor], range(len(REASONS)), -1)
