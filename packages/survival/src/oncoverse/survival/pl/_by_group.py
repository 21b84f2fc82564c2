"""What the plots that compare high risk with low share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError

from .._immune.results import genes_used

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GROUP_COLOURS = {"low": PALETTE[0], "high": PALETTE[1]}


def check_kind(kind: str, kinds: Sequence[str]) -> None:
    if kind not in kinds:
        raise InputError(f"kind={kind!r} is not known. Use one of {list(kinds)}.")


def with_coverage(names: Iterable[str], table: pd.DataFrame) -> list[str]:
    pairs = zip(names, genes_used(table), strict=True)
    return [f"{name} ({genes} genes)" if genes else name for name, genes in pairs]


def draw_boxes(ax: Axes, values: Sequence[Any], places: Any, colour: str, **style: Any) -> Any:
    """Give a box to stand for them all in a legend."""
    dots = {"marker": ".", "markersize": 3, "markeredgewidth": 0, "markerfacecolor": colour}
    drawn = ax.boxplot(
        values,
        positions=places,
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": colour, "linewidth": 0.6},
        medianprops={"color": "black"},
        whiskerprops={"linewidth": 0.6},
        showcaps=False,
        flierprops=dots,
        **style,
    )
    return drawn["boxes"][0]
