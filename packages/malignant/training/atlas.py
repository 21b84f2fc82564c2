"""Learn the atlas: how diploid cells' expression varies, and which arms tumours gain and lose."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from studies import ATLAS_STUDY, DATA, LabelledSet

from oncoverse.core.expression import Expression
from oncoverse.core.genes import GeneIndex
from oncoverse.malignant._cnv.positions import gene_positions

N_FACTORS = 28  # With four covariates, a gene's row is 32 bytes.
MIN_CPM, MIN_ARM_GENES, MIN_MOLECULES = 5, 15, 60_000
BEND = 0.35
CELL_VARIANCE = 0.3  # Between single cells of one type, beyond counting noise.
CHANGED = 0.1
# Clusters of related genes that rise and fall together, as a gained arm does.
_CLUSTERED = r"HLA-|HIST|H[1234][ABC-]|IG[HKL][VC]"


@dataclass
class Profiles:
    """Pooled expression, a row a cell type or tumour, NaN where a gene is not measured."""

    genes: pd.DataFrame
    rows: pd.DataFrame
    values: NDArray[np.float64]


def _atlas_genes(labelled: LabelledSet) -> pd.DataFrame:
    """The autosomal genes that most normal cell types express."""
    expression = Expression(labelled.adata, scale=labelled.scale)
    values = expression.to_csr().toarray()
    genes = gene_positions(expression.genes)
    genes["cpm"] = np.median(values / values.sum(axis=1, keepdims=True), axis=0)[genes.gene] * 1e6
    spans = pd.read_csv(DATA / "malignant/reference/gene_positions_grch38.tsv.gz", sep="\t", index_col=1)
    length = (spans.end - spans.start).groupby(GeneIndex(spans[[]]).gene_of_column).max()
    genes["length"] = length.reindex(GeneIndex(spans[[]]).locate_symbols(genes.symbol.tolist())).to_numpy()
    usable = (genes.cpm > MIN_CPM) & ~genes.chromosome.isin(["chrX", "chrY"]) & genes.length.notna()
    genes = genes[usable & ~genes.symbol.str.match(_CLUSTERED)]
    return genes[genes.groupby("arm", observed=True).gene.transform("size") >= MIN_ARM_GENES]


def pool(sets: list[LabelledSet]) -> Profiles:
    genes = _atlas_genes(next(file for file in sets if file.study == ATLAS_STUDY))
    rows, values = [], []
    for file in sets:
        expression = Expression(file.adata, scale=file.scale)
        positions = expression.genes.locate_symbols(genes.symbol.tolist())
        if np.mean(positions >= 0) < 0.75:
            continue
        matrix, obs = expression.to_csr(positions), file.adata.obs
        groups = pd.Series(np.arange(len(obs)))
        if file.kind == "cells":
            groups = obs.cell_type.astype(str) + np.where(obs.malignant, obs["sample"].astype(str), "")
            if file.scale != "counts" or np.median(matrix.sum(axis=1)) > 1e5:
                # Read as molecules, about 2.5 for each detected gene.
                detected = np.diff(matrix.indptr)
                matrix.data *= np.repeat(2.5 * detected / np.maximum(matrix.sum(axis=1), 1e-9), detected)
        for name, cells in groups.groupby(groups).indices.items():
            summed = matrix[cells].sum(axis=0)
            # MCF12A is no tumour, but it is aneuploid.
            if file.kind != "cells" or (summed.sum() > MIN_MOLECULES and name != "MCF12A"):
                rows.append((file.study, file.kind, bool(obs.malignant.iloc[cells[0]])))
                values.append(np.where(positions >= 0, summed, np.nan))
    return Profiles(
        genes, pd.DataFrame(rows, columns=["study", "kind", "malignant"]), np.array(values, float)
    )


def _leading(matrix: NDArray, n: int) -> NDArray:
    """The first right singular vectors, each times its singular value."""
    return np.linalg.eigh(matrix @ matrix.T)[1][:, : -n - 1 : -1].T @ matrix


def _explained(matrix: NDArray, directions: NDArray) -> NDArray:
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return matrix @ units.T @ units


def _fold_changes(values: NDArray, typical: NDArray, is_cell: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """Give each gene's level in the average cell type, and each profile over it."""
    expected = ~np.isnan(values) @ typical
    size = np.nansum(values, axis=1) / expected
    for _ in range(3):  # A few abundant genes must not set the size.
        size = np.nansum(np.minimum(values, 3 * size[:, None] * typical), axis=1) / expected / 0.85
    scaled = values / size[:, None]
    level = np.exp(np.nanmean(np.log(scaled[is_cell] + 0.25 * typical), axis=0)) - 0.2 * typical
    level = np.fmax(level, 0.1 * typical)
    return level, scaled / level


def _frequency(is_changed: NDArray[np.bool_]) -> NDArray:
    """Shrunk towards the mean of the arms, since the tumours are few and of few kinds."""
    return (is_changed.sum(axis=0) + 30 * is_changed.mean()) / (len(is_changed) + 30)


def fit_atlas(profiles: Profiles, held_out: list[str]) -> dict[str, NDArray]:
    kept = ~profiles.rows.study.isin(held_out).to_numpy()
    rows, genes = profiles.rows[kept], profiles.genes
    malignant, is_cell = rows.malignant.to_numpy(), (rows.kind != "bulk").to_numpy()
    level, folds = _fold_changes(profiles.values[kept], genes.cpm.to_numpy(), is_cell)
    measured = ~np.isnan(folds)
    departures = (folds - 1) / (1 + BEND * (folds - 1))
    offset = np.nan_to_num(np.nanmean(departures[is_cell], axis=0))
    departures = np.where(measured, departures - offset, 0)
    spread = np.sqrt((departures**2).sum(axis=0) / measured.sum(axis=0).clip(min=1) + 0.02)
    scaled = departures / spread
    weight = rows.groupby("study").study.transform("size").to_numpy()[:, None] ** -0.25

    # Tumours teach the factors their programs only once their copy number is taken out.
    unexplained = (scaled - _explained(scaled, _leading((scaled * weight)[~malignant], 24)))[malignant]
    terms, precision = unexplained * measured[malignant] / spread, measured[malignant] / spread**2
    running = [ndimage.uniform_filter1d(part, 81, axis=1) for part in (terms, precision)]
    scaled[malignant] -= running[0] / np.maximum(running[1], 1e-9) / spread
    arm = pd.factorize(genes.arm)[0]
    on_arm = np.eye(arm.max() + 1)[arm]
    shifts = terms @ on_arm / np.maximum(precision @ on_arm, 1e-9)
    shifts -= np.median(shifts, axis=1, keepdims=True)

    for _ in range(2):
        scaled = np.where(measured, scaled, _explained(scaled, _leading(scaled * weight, 24)))
    factors = _leading(scaled * weight, N_FACTORS) / np.linalg.norm(weight)
    residuals = (scaled - _explained(scaled, factors)) * measured * spread
    # Cell types that the atlas lacks fit less well than its own.
    variance = 1.3 * (residuals**2).sum(axis=0) / measured.sum(axis=0).clip(min=1) + 0.02 + CELL_VARIANCE
    # Protocols differ in their abundant genes, which would otherwise outweigh the rest in a shallow cell.
    variance += 1.5 * level / (level + 2000)
    abundance, length = ((x - x.mean()) / x.std() for x in np.log([level, genes.length.to_numpy()]))
    design = np.vstack(
        [factors * spread, np.ones(len(genes)), 0.3 * abundance, 0.1 * abundance**2, 0.2 * length]
    )
    step = np.abs(design).max(axis=1) / np.iinfo(np.int8).max
    floats = {"share": level / level.sum(), "offset": offset, "variance": variance, "step": step}
    floats |= {"gain": _frequency(shifts > CHANGED), "loss": _frequency(shifts < -CHANGED)}
    return {f"atlas_{name}": values.astype(np.float32) for name, values in floats.items()} | {
        "atlas_genes": np.array(genes.symbol.tolist()),
        "atlas_arm": arm.astype(np.int8),
        "atlas_factors": np.ascontiguousarray(np.round(design.T / step), dtype=np.int8),
    }
