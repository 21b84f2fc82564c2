"""Work out the scale of a matrix."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, ScaleError
from ._kernels import MAX_LOGGED, UNDECIDED, survey_rows
from ._rows import Block

Scale = Literal["counts", "linear", "cpm", "tpm", "fpkm", "log1p", "log2", "log10"]

Basis = Literal[
    "given",
    "whole numbers",
    "count steps",
    "equal totals",
    "range",
    "uns['log1p']",
    "usual totals",
    "assumed",
]

_LOG_BASE = {"log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_LINEAR = ("counts", "linear", "cpm", "tpm", "fpkm")
_USUAL_TOTALS = np.array([1e4, 1e5, 1e6])
_NEEDED = "Give counts, CPM, TPM or log-normalised values: keep them in layers['counts'] or .raw"


@dataclass(frozen=True)
class Verdict:
    """The scale of a matrix, and the evidence for it."""

    name: str
    basis: Basis

    @property
    def is_doubtful(self) -> bool:
        return self.basis in ("uns['log1p']", "usual totals", "assumed")

    @property
    def log_base(self) -> float:
        return _LOG_BASE.get(self.name, 0.0)


def given_scale(scale: str) -> Verdict:
    if str(scale).lower() not in (*_LINEAR, *_LOG_BASE):
        raise InputError(f"scale={scale!r} is not known. Use one of {[*_LINEAR, *_LOG_BASE]}, or None.")
    return Verdict(scale.lower(), "given")


def _survey(block: Block, source: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    log_base, whole = np.empty(block.n_rows), np.empty(block.n_rows, dtype=bool)
    bad = survey_rows(block.data, block.indptr, log_base, whole)
    if bad < 0:
        return log_base, whole
    where = f"first in cell number {block.start + bad}"
    if np.isfinite(block.data[block.indptr[bad] : block.indptr[bad + 1]]).all():
        raise ScaleError(
            f"{source} has negative values ({where}), so it is z-scored, regressed or batch-corrected. "
            f"{_NEEDED} before scaling."
        )
    # Not a ScaleError: unlike a wrong scale, this is never grounds for quietly using another matrix.
    raise InputError(
        f"{source} has NaN or infinite values ({where}). Drop genes that some cells do not measure "
        "(concatenate with join='inner'), or drop those cells; write 0 only for a measured zero."
    )


def _name_of(log_base: float) -> str:
    return next((name for name, base in _LOG_BASE.items() if math.isclose(base, log_base)), "linear")


def _totals(block: Block, log_base: float) -> NDArray[np.float64]:
    values = block.data.astype(np.float64)
    return np.add.reduceat(np.expm1(values * log_base) if log_base else values, block.indptr[:-1])


def _peak_over_mean(rows: Block) -> NDArray[np.float64]:
    return np.maximum.reduceat(rows.data, rows.indptr[:-1]) * np.diff(rows.indptr) / _totals(rows, 0.0)


def _has_unit_variance(sample: Block, var: pd.DataFrame) -> bool:
    """Recognise scanpy's scale(zero_center=False), which leaves no negative value."""
    is_marked = {"mean", "std"} <= set(var.columns)
    rows = sample.to_csr(len(var)).astype(np.float64)
    common = np.bincount(sample.indices, minlength=len(var)) > 0.2 * sample.n_rows
    spread = np.sqrt(np.maximum(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2, 0))[common]
    if sample.n_rows < 30 or len(spread) < 20:
        return is_marked
    # The sample may be one cell type, whose spread is not that of all the cells.
    return bool(np.quantile(np.abs(spread - 1), 0.75) < (0.6 if is_marked else 0.15))


def _by_equal_totals(totals: dict[str, NDArray[np.float64]]) -> str | None:
    """Find the one scale on which every cell has the same sum."""
    found = []
    for name, total in totals.items():
        middle = np.median(total)
        usual = np.array([1.0, 100.0]) if name == "linear" else _USUAL_TOTALS
        is_usual = np.abs(middle / usual - 1).min() < 1e-4
        # One or two cells agree by accident.
        if (is_usual or len(np.unique(total)) > 2) and np.quantile(np.abs(total / middle - 1), 0.75) < 1e-3:
            if is_usual:
                return name
            found.append(name)
    return found[0] if len(found) == 1 else None


def _by_usual_totals(totals: dict[str, NDArray[np.float64]]) -> str | None:
    """Find the base under which cells sum to a little less than usual, as they do once genes are dropped."""
    support = {}
    for name in ("log1p", "log2"):
        kept = totals[name][:, None] / _USUAL_TOTALS
        support[name] = np.mean(np.where((kept > 0.6) & (kept < 1.01), kept, 0), axis=0)
    # A few cells can fit both. Without scanpy's record, log2(1 + TPM / 10) is then the likelier.
    head_start = np.where(_USUAL_TOTALS == 1e5, 0.5 / math.sqrt(len(totals["log2"])), 0)
    if (support["log2"] > np.maximum(0.5, support["log1p"].max() - head_start)).any():
        return "log2"
    if support["log1p"].max() > 0.6:
        return "log1p"
    return "log2" if np.median(totals["log1p"]) > 1.01 * _USUAL_TOTALS[-1] else None


def infer_scale(sample: Block, var: pd.DataFrame, noted_base: float | None, source: str) -> Verdict:
    """Name the scale of a sample of rows, none of them empty. `noted_base` is scanpy's record of its log."""
    log_base, whole = _survey(sample, source)
    if whole.all():
        return Verdict("counts", "whole numbers")
    logged = log_base[log_base > 0]
    if len(logged) > 0.2 * np.sum(~whole):
        return Verdict(_name_of(float(np.quantile(logged, 0.5, method="lower"))), "count steps")
    may_be_logged = sample.data.max() <= MAX_LOGGED and np.mean(log_base[~whole] == 0) <= 0.2
    totals = {name: _totals(sample, base) for name, base in _LOG_BASE.items() if may_be_logged}
    if name := _by_equal_totals(totals | {"linear": _totals(sample, 0.0)}):
        return Verdict(name, "equal totals")
    if _has_unit_variance(sample, var):
        raise ScaleError(
            f"{source} is scaled to unit variance, gene by gene. {_NEEDED} before scaling, "
            "or pass scale= if it is not scaled."
        )
    if not may_be_logged:
        return Verdict("linear", "range")
    if noted_base is not None and (noted := _name_of(math.log(noted_base))) != "linear":
        return Verdict(noted, "uns['log1p']")
    if name := _by_usual_totals(totals):
        return Verdict(name, "usual totals")
    return Verdict("log1p", "assumed")


def _contradicts(undecided: Block, verdict: Verdict) -> bool:
    """Tell whether cells that show no scale singly show, together, one other than the matrix's."""
    if not verdict.log_base:
        # A linear cell's top gene towers over the rest.
        return bool(np.sum(_peak_over_mean(undecided) < 6) >= min(5, undecided.n_rows))
    if verdict.basis != "count steps":
        return False
    totals = {name: _totals(undecided, base) for name, base in _LOG_BASE.items()}
    return (_by_equal_totals(totals) or _by_usual_totals(totals)) not in (None, verdict.name)


def row_log_bases(block: Block, verdict: Verdict, source: str) -> NDArray[np.float64]:
    """Check a block's values and give each row's log base: its own where it shows one, else the matrix's."""
    log_base, _ = _survey(block, source)
    if verdict.basis == "given":
        if verdict.log_base and block.data.max(initial=0) > MAX_LOGGED:
            raise ScaleError(
                f"scale={verdict.name!r} was given, but {source} holds {block.data.max():g}, which is too "
                "large for a logged value. Leave scale out, or use scale='counts' or 'linear'."
            )
        return np.full(block.n_rows, verdict.log_base)
    undecided = log_base == UNDECIDED
    rich = np.flatnonzero(undecided & (np.diff(block.indptr) >= 200))
    if len(rich) >= min(5, block.n_rows) and _contradicts(block.take_rows(rich), verdict):
        raise ScaleError(
            f"{source} mixes scales: its first cells are {verdict.name}, but cells near number "
            f"{block.start + rich[0]} are logged otherwise. Run each data set before concatenating, "
            "or pass scale= if all cells are on one scale."
        )
    log_base[undecided] = verdict.log_base
    return log_base
