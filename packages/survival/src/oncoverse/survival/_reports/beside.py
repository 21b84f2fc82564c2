"""Read the columns that `tl.predict` wrote beside a score or a group."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def beside(table: pd.DataFrame, column: str, suffix: str) -> pd.Series | None:
    stem, _, kind = column.rpartition("_")
    return table.get(f"{stem}_{suffix}") if kind in ("score", "group") else None


def seen_in(table: pd.DataFrame, column: str) -> NDArray[np.bool_] | None:
    """Who trained the model behind a column, if that is known."""
    marks = beside(table, column, "in_training")
    return None if marks is None else marks.isin([True, "True", "TRUE"]).to_numpy()


def is_of_cells(table: pd.DataFrame, column: str) -> bool:
    """Only cells get a depth."""
    return all(beside(table, column, suffix) is not None for suffix in ("support", "depth"))
