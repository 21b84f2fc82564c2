"""Colours for labels."""

import colorsys
from collections.abc import Iterable
from functools import cache
from itertools import chain, count

from oncoverse.core.slots import MISSING

from ._names import LINEAGE_COLOURS, LINEAGES, UNKNOWN, UNRESOLVED
from ._vocabulary import vocabulary

# Okabe and Ito's colours, then from Paul Tol's muted and light schemes. The first seven differ the most.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#999933", "#882255", "#44BB99", "#FFAABB", "#117733", "#AA4499"),
    *("#99DDFF", "#EE8866", "#BBCC33", "#663333", "#EEDD88", "#000000"),
)
_GREYS = {UNKNOWN: LINEAGE_COLOURS[-1], MISSING: "#E5E5E5"}
_GOLDEN = 0.618034  # Steps of this size keep neighbours in the vocabulary far apart.


def label_colours(labels: Iterable[str]) -> list[str]:
    """Colour lineages as everywhere, and built-in subtypes in fixed shades of them. Unknown is grey.

    If any label is neither, all are given `distinct_colours`.
    """
    labels, fixed = list(labels), _fixed_colours()
    return [fixed[label] for label in labels] if set(labels) <= set(fixed) else distinct_colours(labels)


def distinct_colours(labels: Iterable[str]) -> list[str]:
    """Give each label the next colour of the palette, and then shades of them. Unknown is grey."""
    palette = chain(PALETTE, (_shade(colour, place) for place in count(2) for colour in PALETTE))
    return [_GREYS.get(label) or next(palette) for label in labels]


@cache
def _fixed_colours() -> dict[str, str]:
    table, of_lineage = vocabulary(), dict(zip(LINEAGES, LINEAGE_COLOURS, strict=False))
    places = table.groupby("lineage").cumcount()
    shades = {
        name: _shade(of_lineage[lineage], place)
        for name, lineage, place in zip(table.index, table.lineage, places, strict=True)
    }
    shades |= {name + UNRESOLVED: shade for name, shade in shades.items()}
    return shades | of_lineage | _GREYS


def _shade(colour: str, place: int) -> str:
    hue, lightness, saturation = colorsys.rgb_to_hls(*(byte / 255 for byte in bytes.fromhex(colour[1:])))
    lightness = max(lightness - 0.3, 0.2) + 0.48 * ((0.45 + (place - 1) * _GOLDEN) % 1)
    shade = colorsys.hls_to_rgb(hue + 0.015 * (place % 3 - 1), lightness, min(saturation, 0.8))
    return "#" + bytes(round(255 * part) for part in shade).hex().upper()
