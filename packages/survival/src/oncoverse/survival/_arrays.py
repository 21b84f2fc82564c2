"""Keep the arrays of a model's parts in one file, each under its part's name."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

type Arrays = Mapping[str, NDArray[Any]]


def named_arrays(**parts: Arrays) -> dict[str, NDArray[Any]]:
    return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}


def arrays_under(arrays: Arrays, part: str) -> dict[str, Any]:
    prefix = f"{part}."
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
