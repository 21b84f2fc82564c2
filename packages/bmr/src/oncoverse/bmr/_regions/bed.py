"""Read BED files, and tables with named columns, as they are written."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncoverse.core.errors import InputError

from .._blocks import Blocks
from .._cohort import Mask
from .._coordinates import coordinate_columns
from .._genome import Genome
from .._text import TextTable, plain_name
from .algebra import running_total, singles
from .places import number_lists, offsets

_POSITIONS = {"name": "3", "strand": "5", "count": "9", "sizes": "10", "starts": "11"}
_HEADINGS = {
    "name": ("name", "element", "elementid", "elementname", "id", "binid"),
    "type": ("type", "elementtype"),
    "gene": ("gene", "genename", "genesymbol", "symbol", "hugosymbol"),
    "strand": ("strand",),
    "count": ("blockcount",),
    "sizes": ("blocksizes",),
    "starts": ("blockstarts", "chromstarts"),
    "width": ("width",),
    "score": ("score",),
}
_BLANKS = pa.array([".", "NA"])


@dataclass(frozen=True)
class Rows:
    """Each row is an interval of `blocks`, which mean nothing on chromosomes that the genome lacks."""

    blocks: Blocks
    is_placed: Mask
    places: dict[str, Any]  # `chrom`, `start` and `end`.
    text: dict[str, pa.Array]  # `name`, `strand`, and any `type` and `gene`.


def _columns(table: TextTable) -> tuple[list[str], dict[str, str]]:
    """The columns of the chromosome, start and end, and those of the other roles that have one."""
    if coordinates := coordinate_columns(table.names):
        plain = {plain_name(name): name for name in table.names}
        roles = {
            role: plain[name] for role, names in _HEADINGS.items() for name in names[::-1] if name in plain
        }
        if "name" not in roles and "gene" in roles:
            roles["name"] = roles["gene"]
        elif "name" not in roles and table.names[:3] == coordinates:  # As in a BED file, the fourth column.
            roles |= [("name", name) for name in table.names[3:4] if name not in roles.values()]
        return coordinates, roles
    if table.names[:3] != ["0", "1", "2"]:
        raise InputError(
            f"{table.source} needs a chromosome, a start and an end: as its first three columns, or as "
            "columns named chrom, start and end."
        )
    roles = {role: name for role, name in _POSITIONS.items() if name in table.names}
    # Other formats also have twelve columns, but in BED12 the last is a list or 0.
    if "starts" in roles:
        is_bed12 = np.asarray(pc.match_substring_regex(table.strings(roles["starts"]), r"^0$|^\d+,(\d|$)"))
        if is_bed12.mean() < 0.5:
            del roles["starts"]
    return ["0", "1", "2"], roles


def read_blocks(table: TextTable, genome: Genome) -> Rows:
    if not len(table):
        raise InputError(f"{table.source} has no rows. Leave it out.")
    (chrom, *edges), roles = _columns(table)
    start, end = map(table.integers, edges)
    is_picard = any(line.startswith("@SQ") for line in table.above)
    if is_picard:
        roles = {role: name for role, name in (("strand", "3"), ("name", "4")) if name in table.names}
    if is_picard or ("width" in roles and (table.numbers(roles["width"]) == end - start + 1).all()):
        start = start - 1  # Picard's interval lists and R's GRanges count from 1.
    offset = offsets(table, chrom, start, end, genome)

    def text(role: str) -> pa.Array:
        cells = table.strings(roles[role]) if role in roles else pa.repeat("", len(table))
        return pc.if_else(pc.is_in(cells, _BLANKS), "", cells)

    labels = {role: text(role) for role in ("name", "strand", *({"type", "gene"} & roles.keys()))}
    described = offset >= 0, {"chrom": table.strings(chrom), "start": start, "end": end}, labels
    if not {"sizes", "starts"} <= roles.keys():
        return Rows(singles(start + offset, end + offset), *described)

    if "count" in roles:
        count = table.integers(roles["count"])
    else:
        count = np.asarray(pc.count_substring_regex(table.strings(roles["starts"]), r"\d+"))
    sizes, starts = (number_lists(table, roles[role], count) for role in ("sizes", "starts"))
    row = np.repeat(np.arange(len(table)), count)
    for bad in row[starts + sizes > (end - start)[row]][:1]:
        table.fail(bad, "a block runs past the row's end. In BED12, block starts count from the row's start")
    for bad in row[sizes == 0][:1]:
        table.fail(bad, "a block has no bases. Mend or remove the row")
    first = (start + offset)[row] + starts
    return Rows(Blocks(running_total(count), first, first + sizes), *described)
