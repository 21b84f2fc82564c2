"""Gene symbols that a spreadsheet took for dates."""

import logging
import re
from collections.abc import Iterable
from datetime import date, timedelta

logger = logging.getLogger("oncoverse")
# By the month, as English and German spell it: the family's name, and its highest number.
_FAMILIES = {3: ("MARCH", 11), 9: ("SEPT", 15), 10: ("OCT", 11), 12: ("DEC", 2)}
_MONTHS = {"MAR": 3, "MRZ": 3, "MÄR": 3, "SEP": 9, "SEPT": 9, "OCT": 10, "OKT": 10, "DEC": 12, "DEZ": 12}
_MONTH, _DAY = f"(?P<month>{'|'.join(_MONTHS)})", r"(?P<day>\d\d?)"
_YEAR, _TIME = r"(?P<year>\d\d(\d\d)?)", r"([ T]0?0:00(:00)?)?"
_DATES = [
    re.compile(rf"X?{_DAY}[-. ]+{_MONTH}([-. ]{_YEAR})?"),  # R puts the X there.
    re.compile(rf"{_MONTH}[-. ]{_DAY}"),
    re.compile(rf"X?(?P<year>(19|20)\d\d)[-/.](?P<month>\d\d)[-/.]{_DAY}{_TIME}"),
    re.compile(rf"{_DAY}[/.](?P<month>\d\d?)[/.]{_YEAR}{_TIME}"),
    re.compile(rf"(?P<month>\d\d?)/{_DAY}/{_YEAR}{_TIME}"),
]
_SERIAL = re.compile(r"(3[5-9]|4\d)\d{3}")  # Days since 1900, for the years 1995 to 2036.


def _genes_on(month: int, day: int, year: int = 0) -> set[str]:
    family, last = _FAMILIES.get(month, ("", 0))
    numbers = [day, year % 100] if day == 1 else [day]  # SEPT2 can also become 1 September 2002.
    genes = {f"{family}{number}" for number in numbers if 1 <= number <= last}
    return genes | {gene.replace("MARCH", "MARC") for gene in genes & {"MARCH1", "MARCH2"}}


def undated(name: str) -> str | None:
    """Restore a symbol that was made a date. None for a date that fits several genes, or none."""
    if name.isalnum() or not (name[:1].isdigit() or name[:1] in "XMSODxmsod"):
        return name
    readings = [found.groupdict() for form in _DATES if (found := form.fullmatch(name.upper()))]
    genes: set[str] = set()
    for parts in readings:
        month = _MONTHS.get(parts["month"]) or int(parts["month"])
        genes |= _genes_on(month, int(parts["day"]), int(parts.get("year") or 0))
    if len(genes) == 1:
        return genes.pop().replace("SEPT15", "SELENOF")
    return None if readings else name


def _is_serial(name: str) -> bool:
    """Such a number is never restored: it may be an id, and spreadsheets count days from 1900 or 1904."""
    if not _SERIAL.fullmatch(name):
        return False
    day = date(1899, 12, 30) + timedelta(int(name))
    return bool(_genes_on(day.month, day.day))


def restore_dates(names: Iterable[str], source: object) -> list[str]:
    """Give the names of genes as they were before a spreadsheet. Those past repair stay, with a warning."""
    written = list(names)
    # Nearly every name is letters and digits, and needs no closer look.
    genes = {name: undated(name) for name in written if name.isdigit() or not name.isalnum()}
    are_ids = 2 * sum(map(str.isdigit, written)) > len(written)
    if lost := [name for name, gene in genes.items() if gene is None or (not are_ids and _is_serial(name))]:
        logger.warning(
            "A spreadsheet made dates of gene names in %s. These are past repair: %s. They match no gene "
            "until you write their symbols: 1-Mar, for one, is MARCHF1 or MTARC1.",
            *(source, ", ".join(map(repr, lost[:10]))),
        )
    return [genes.get(name) or name for name in written]
