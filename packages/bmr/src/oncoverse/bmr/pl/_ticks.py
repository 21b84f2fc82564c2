"""Label an axis with as many names as there is room for."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator

from .._cohort import Floats

_FONT_POINTS = 8
_DIGIT_WIDTH, _GAP = 0.65, 0.5  # In font sizes.


class _Roomy(Locator):
    """Chooses each time it is drawn, as only then is the size of the Axes known."""

    def __init__(self, ax: Axes, names: dict[float, str]) -> None:
        self._ax, self._names = ax, names

    def __call__(self) -> list[float]:
        ax, shown, taken = self._ax, [], -np.inf
        font = _FONT_POINTS / 72 * ax.figure.dpi * ax.viewLim.width / ax.bbox.width
        for place, name in self._names.items():
            if place - (half := font * (_DIGIT_WIDTH * len(name) + _GAP) / 2) >= taken:
                shown.append(place)
                taken = place + half
        return shown


def name_where_they_fit(ax: Axes, places: Floats, names: Sequence[str]) -> None:
    by_place = {float(place): name.replace("$", r"\$") for place, name in zip(places, names, strict=True)}
    ax.xaxis.set_major_locator(_Roomy(ax, by_place))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda place, _: by_place.get(place, "")))
    ax.tick_params("x", labelsize=_FONT_POINTS)
