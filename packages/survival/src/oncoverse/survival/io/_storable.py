"""Build an AnnData that can be written to a file."""

import warnings
from typing import Any

import anndata
import numpy as np
import pandas as pd

from oncoverse.core.slots import storable_columns

from .._input.cells import text_of
from .._input.genes import unique_names
from .._input.samples import names_in


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Give columns the names and types that an h5ad file can hold."""
    columns = {}
    names = storable_columns(unique_names([str(name) for name in table.columns]), None)
    for name, (_, column) in zip(names, table.items(), strict=True):
        if column.dtype.kind in "fiub" or isinstance(column.dtype, pd.CategoricalDtype):
            is_float = column.dtype.kind == "f"
            columns[name] = column.to_numpy(float, na_value=np.nan) if is_float else column.array
        else:
            columns[name] = pd.Categorical(pd.array(list(map(text_of, column.to_numpy(object))), dtype=str))
    return pd.DataFrame(columns, pd.Index(names_in(table.index.astype(object)), dtype=str))


def build(values: Any, obs: pd.DataFrame, var: pd.DataFrame | None = None) -> anndata.AnnData:
    with warnings.catch_warnings():  # Repeated samples are dropped later, and counted.
        warnings.filterwarnings("ignore", "Observation names are not unique")
        return anndata.AnnData(values, obs=storable(obs), var=None if var is None else storable(var))
