import csv
import logging
import os
import re
from itertools import chain
from pathlib import Path

from ..errors import InputError
from ..genes import known_share, restore_dates
from ..reading import delimiter_of, read_lines

logger = logging.getLogger("oncoverse")
MAX_BYTES = 256 * 2**20  # All of MSigDB is about 30 MB.
_HEADER_END = re.compile(r"genes|gene[ _]?(symbols?|list|names?)|symbols?|members", re.IGNORECASE)
_GENE_SEPARATOR = re.compile(r"\s*[,;\t]\s*")


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    lines = ["" if line.startswith("#") else line for line in read_lines(path, MAX_BYTES)]
    reader, rows = csv.reader(lines, delimiter=delimiter_of(lines), strict=True), []
    try:
        for record in reader:
            is_wrapped = "\n" in "".join(record)
            fields = list(
                map(str.strip, (field.replace("\n", " ") for field in record) if is_wrapped else record)
            )
            while fields and not fields[-1]:
                fields.pop()
            if fields:
                rows.append((reader.line_num, fields))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from None
    return rows


def _split(fields: list[str]) -> list[str]:
    """Give the genes in these fields, each once."""
    is_joined = any(map("".join(fields).__contains__, ",;\t"))
    genes = dict.fromkeys(_GENE_SEPARATOR.split("\t".join(fields)) if is_joined else fields)
    genes.pop("", None)
    return list(genes)


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file.

    A row is a name, a description and the genes. Tabs, commas or semicolons may separate them, and the
    description may be left out of every row. A header, empty rows, `#` comments and rows without
    genes are skipped. Symbols that a spreadsheet made dates are restored where only one gene fits.

    Parameters
    ----------
    path
        A UTF-8 text file of up to 256 MB, gzipped if it ends in `.gz`.

    Returns
    -------
    The genes of each set, in the order of the file and without repeats.
    """
    rows = _rows(path := Path(path).expanduser())
    listed = [fields for _, fields in rows if len(fields) > 1]
    if listed and [field.lower() for field in listed[0][:2]] == ["source", "target"]:
        raise InputError(
            f"{path} is a table of source and target. Read it with pandas and pass the DataFrame."
        )
    if listed and _HEADER_END.fullmatch(listed[0][min(2, len(listed[0]) - 1)]) and len(listed) > 1:
        header = listed.pop(0)
        rows = [row for row in rows if row[1] is not header]
    # Without descriptions, the second field is a gene and must not be lost.
    second = [_split(fields[1:2]) for fields in listed[:200]]
    holds_genes = [
        bool(words) and words != fields[:1] and known_share(words) > 0.7
        for words, fields in zip(second, listed, strict=False)
    ]
    first_gene = 1 if sum(holds_genes) > 0.7 * len(holds_genes) else 2

    sets: dict[str, list[str]] = {}
    skipped = []
    for number, fields in rows:
        genes = _split(fields[first_gene:])
        if not genes:
            skipped.append(number)
        elif not fields[0]:
            raise InputError(f"{path}, line {number}, has genes but no name. Put the set's name first.")
        elif sets.setdefault(fields[0], genes) != genes:
            raise InputError(
                f"{path}, line {number}, repeats the name {fields[0]!r} for other genes. Rename one."
            )
    if not sets:
        raise InputError(f"{path} holds no gene set. A GMT row is: name, tab, description, tab, genes.")
    if skipped:
        logger.warning(
            "%s: skipped %d rows without genes, the first on line %d.", path, len(skipped), skipped[0]
        )
    written = list(dict.fromkeys(chain.from_iterable(sets.values())))
    if (mended := restore_dates(written, path)) == written:
        return sets
    restored = dict(zip(written, mended, strict=True))
    return {name: list(dict.fromkeys(map(restored.__getitem__, genes))) for name, genes in sets.items()}
