"""The lines of a GCT file that are not its table."""

import io
import re
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from oncoverse.core.errors import InputError
from oncoverse.core.reading import is_filler


class Gct(NamedTuple):
    n_genes: int
    n_samples: int
    n_gene_fields: int
    notes: list[str]  # The rows that describe the samples, which version 1.3 has.
    table: bytes


def gct_parts(path: Path, text: bytes) -> Gct | None:
    """Give None for a file of another kind."""
    lines = map(bytes.decode, stream := io.BytesIO(text))
    if not any(re.match(r'"?#1[.,][23]\b', line) for line in islice(lines, 20)):
        return None
    rows = filterfalse(is_filler, lines)
    head = list(islice(rows, 2))
    sizes = list(map(int, re.findall(r"\d{1,18}", head[0]))) if len(head) == 2 else []
    if len(sizes) not in (2, 4):
        raise InputError(f"The second line of {path} must give the sizes of a GCT table.")
    n_genes, n_samples, n_gene_fields, n_notes = [*sizes, 1, 0][:4]
    notes = list(islice(rows, n_notes))
    return Gct(n_genes, n_samples, n_gene_fields, notes, head[1].encode() + stream.read())
