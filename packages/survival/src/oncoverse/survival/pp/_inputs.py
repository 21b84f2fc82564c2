"""Take paths, tables or AnnData objects as expression and clinical data."""

import os
from typing import Any

import pandas as pd
from anndata import AnnData

from oncoverse.core.errors import InputError

from .._input.profiles import table_of
from ..io._read_clinical import read_clinical
from ..io._read_expression import ClinicalOnlyError, GenesIn, from_file, from_frame, oriented
from ._matching import default_ids, match


def _expression(expression: Any, genes_in: GenesIn | None, ids: list[str]) -> AnnData:
    def n_matched(names: list[str]) -> int:
        return int((match(names, ids) >= 0).sum())

    if isinstance(expression, pd.DataFrame):
        return from_frame(expression, genes_in, n_matched)
    if isinstance(expression, str | os.PathLike):
        return from_file(expression, genes_in, n_matched)
    return oriented(expression, genes_in)


def read_inputs(
    expression: Any, clinical: Any, id_key: str | None, genes_in: GenesIn | None
) -> tuple[AnnData | None, Any]:
    """Give the expression as samples by genes, and the clinical DataFrame or AnnData. One may be None."""
    if expression is None and clinical is None:
        raise InputError("Give expression, a clinical table, or both.")
    if isinstance(clinical, str | os.PathLike):
        clinical = read_clinical(clinical, id_key=id_key)
    if expression is None:
        return None, clinical
    ids = [] if clinical is None else default_ids(table_of(clinical), id_key)[1]
    try:
        return _expression(expression, genes_in, ids), clinical
    except ClinicalOnlyError:
        if clinical is not None:
            raise
    return read_inputs(None, expression, id_key, genes_in)
