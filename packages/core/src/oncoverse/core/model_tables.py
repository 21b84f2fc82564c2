"""Tables that travel in a model's file, a column an array."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from .modelfile import ModelFile

_PREFIX = "table"


def with_tables(file: ModelFile, tables: Mapping[str, pd.DataFrame]) -> ModelFile:
    """Add tables of numbers, booleans and text. Their indexes are not kept."""
    arrays = dict(file.arrays)
    for name, table in tables.items():
        for column in table:
            values = table[column].to_numpy()
            arrays[f"{_PREFIX}.{name}.{column}"] = values.astype(str) if values.dtype == object else values
    return replace(file, arrays=arrays)


def read_tables(file: ModelFile) -> dict[str, pd.DataFrame]:
    columns: dict[str, dict[str, np.ndarray]] = {}
    for key, values in file.arrays.items():
        if key.startswith(f"{_PREFIX}."):
            _, name, column = key.split(".", 2)
            columns.setdefault(name, {})[column] = values
    return {name: pd.DataFrame(table) for name, table in columns.items()}
