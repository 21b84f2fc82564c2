"""Choose among X, the layers and .raw."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError, ScaleError
from ._rows import Block, Reader, row_readers
from ._scale import Verdict, given_scale, infer_scale, row_log_bases

if TYPE_CHECKING:
    from anndata import AnnData

SAMPLE_ROWS = 128
_COUNTS_LAYER = re.compile(r"count|^raw|umi", re.IGNORECASE)
_NORMALISED_LAYER = re.compile(r"norm|log|tpm|cpm|^data$", re.IGNORECASE)
_DERIVED_LAYER = re.compile(r"splice|ambig|scale|resid|pearson|imput|ambient", re.IGNORECASE)


@dataclass
class Source:
    """A matrix of the object, with its scale."""

    name: str
    matrix: Any
    var: pd.DataFrame
    verdict: Verdict
    # The pass that found the scale, ready to go on: a lazy matrix is costly to start twice.
    started: Iterator[Reader] | None
    reason: str = ""

    def readers(self) -> Iterator[Reader]:
        started, self.started = self.started, None
        return started or row_readers(self.matrix)


def _leading_sample(matrix: Any) -> tuple[Block | None, Iterator[Reader]]:
    """Take the first rows that are not empty, which are the same rows however the matrix is stored."""
    readers = row_readers(matrix)
    used, parts, missing = [], [], SAMPLE_ROWS
    for read in readers:
        used.append(read)
        block = read()
        filled_before = block.indptr
        if np.count_nonzero(block.data == 0):
            filled_before = np.concatenate([[0], np.cumsum(block.data != 0, dtype=np.int32)])[block.indptr]
        rows = block.take_rows(np.flatnonzero(np.diff(filled_before))[:missing]).to_csr(matrix.shape[1])
        rows.eliminate_zeros()
        parts.append(rows)
        missing -= parts[-1].shape[0]
        if not missing:
            break
    sample = sparse.vstack(parts, format="csr")
    block = Block(0, sample.data, sample.indices.astype(np.int32), sample.indptr.astype(np.int64))
    return (block if sample.shape[0] else None), chain(used, readers)


def _open(adata: AnnData, name: str, layer: str | None, given: Verdict | None = None) -> Source:
    holder = adata.raw if name == "raw" else adata
    matrix = holder.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ScaleError("X is empty. Pass layer= to say where the expression is.")
    if np.dtype(matrix.dtype).kind not in "fiub":
        raise InputError(f"{name} holds values of type {matrix.dtype}, not numbers. Convert it to float32.")
    var = holder.var if isinstance(holder.var, pd.DataFrame) else holder.var.to_memory()
    sample, started = _leading_sample(matrix)
    if sample is None:
        raise ScaleError(f"{name} is all zeros. Pass layer= to say where the expression is.")
    if given:
        row_log_bases(sample, given, name)
        return Source(name, matrix, var, given, started)
    noted = adata.uns.get("log1p")
    noted_base = (noted.get("base") or math.e) if isinstance(noted, dict) else None
    # scanpy's marks of scaling in `var` describe X alone.
    marks = var if name == "X" else var[[]]
    return Source(name, matrix, var, infer_scale(sample, marks, noted_base, name), started)


def _candidates(adata: AnnData) -> list[tuple[str, str | None]]:
    layers = sorted(
        (name for name in adata.layers if name and not _DERIVED_LAYER.search(name)),
        key=lambda name: (name.lower() != "counts", name),
    )
    counts = [(f"layers[{name!r}]", name) for name in layers if _COUNTS_LAYER.search(name)]
    normalised = [(f"layers[{name!r}]", name) for name in layers if _NORMALISED_LAYER.search(name)]
    if adata.raw is None:
        return [("X", None), *counts, *normalised]
    if adata.raw.shape[1] > adata.n_vars:
        return [("raw", None), ("X", None), *counts, *normalised]
    return [("X", None), *counts, ("raw", None), *normalised]


def choose_source(adata: AnnData, layer: str | None, use_raw: bool | None, scale: str | None) -> Source:
    """Take the matrix that the user names, or else the fullest one whose scale can be undone."""
    given = None if scale is None else given_scale(scale)
    if layer is not None and use_raw:
        raise InputError("Both layer and use_raw=True were given. Give one of them.")
    if layer is not None:
        if layer not in list(adata.layers):
            names = list(filter(None, adata.layers))
            raise InputError(f"There is no layer {layer!r}. The layers are {names}.")
        return _open(adata, f"layers[{layer!r}]", layer, given)
    if use_raw:
        if adata.raw is None:
            raise InputError("use_raw=True was given, but the object has no .raw. Leave use_raw out.")
        return _open(adata, "raw", None, given)

    candidates = [found for found in _candidates(adata) if found[0] != "raw" or use_raw is None]
    refusals: list[ScaleError] = []
    chosen = None
    for name, candidate_layer in candidates:
        try:
            source = _open(adata, name, candidate_layer, given if name == "X" else None)
        except ScaleError as refusal:
            refusals.append(refusal)
            continue
        if given and name != "X":
            if not source.verdict.is_doubtful and source.verdict.log_base != given.log_base:
                continue  # The user is describing another matrix.
            source.verdict = given
        if chosen is None or not source.verdict.is_doubtful:
            source.reason = _reason(adata, source, refusals)
            chosen = source
        # A doubtful base costs less than the genes that the other matrices lack.
        if not chosen.verdict.is_doubtful or len(chosen.var) > adata.n_vars:
            break
    if chosen is None:
        raise ScaleError(f"{refusals[0]} No counts layer or .raw could be used instead.")
    return chosen


def _reason(adata: AnnData, source: Source, refusals: list[ScaleError]) -> str:
    if source.name == "X":
        return ""
    if len(source.var) > adata.n_vars:
        return f"X keeps only {adata.n_vars:,} of its {len(source.var):,} genes"
    return "X is scaled or empty" if refusals else "the scale of X is unclear"
