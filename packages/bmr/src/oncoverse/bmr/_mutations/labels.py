"""Work on columns of labels through their few distinct values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .slices import filled, taken

type Labels = pd.Categorical[Any]

BLANKS = ("", ".", "NA", "N/A", "NaN", "nan", "<NA>", "NULL", "null")
_MAX_DENSE_PAIRS = 2**22


def labelled(codes: NDArray[np.integer], names: Any, threads: int = 1) -> Labels:
    """Give `names[code]` for each code. Names may repeat; the categories come out sorted."""
    lookup, categories = pd.Index(names, dtype="str").factorize(sort=True)
    lookup = lookup.astype(np.min_scalar_type(-len(categories) - 2))
    return pd.Categorical.from_codes(taken(lookup, codes, threads), categories, validate=False)


def marked(labels: Labels, marks: Any) -> NDArray[np.bool_]:
    """Spread a mark for each category over the rows."""
    marks = np.asarray(marks, bool)
    return taken(marks, labels.codes) if marks.any() else np.zeros(len(labels), bool)


def constant(name: str, n_rows: int) -> Labels:
    return pd.Categorical.from_codes(np.zeros(n_rows, np.int8), pd.Index([name]), validate=False)


def joined(parts: Sequence[Labels]) -> Labels:
    return parts[0] if len(parts) == 1 else pd.api.types.union_categoricals(list(parts), sort_categories=True)


def distinct_pairs(
    first: Labels, second: Labels, threads: int = 1
) -> tuple[NDArray[Any], list[str], list[str]]:
    """Give a code for each row, and the two labels that each code stands for."""
    width = len(second.categories)
    n_possible = len(first.categories) * width
    firsts, seconds, n_rows = first.codes, second.codes, len(first)
    dtype = np.min_scalar_type(-n_possible - width - 1)
    keys = filled(lambda part: firsts[part].astype(dtype) * width + seconds[part], n_rows, dtype, threads)

    if n_possible <= min(_MAX_DENSE_PAIRS, 16 * n_rows):
        seen = np.sort(pa.array(keys).unique())
        lookup = np.zeros(n_possible, np.min_scalar_type(len(seen)))
        lookup[seen] = np.arange(len(seen))
        codes = taken(lookup, keys, threads)
    else:
        encoded = pa.array(keys).dictionary_encode()
        codes, seen = encoded.indices.to_numpy(), encoded.dictionary.to_numpy()
    return codes, first.categories[seen // width].tolist(), second.categories[seen % width].tolist()
