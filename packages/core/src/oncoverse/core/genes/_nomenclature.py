"""The bundled tables of gene names, and the spelling rules that lead to a current symbol."""

import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Literal

Species = Literal["human", "mouse"]

_ENSEMBL_ID = re.compile(r"ENS(?:MUS)?G\d{11}")
_COPY_SUFFIX = re.compile(r"(.+)[-._]\d{1,2}")  # Left by var_names_make_unique and R's make.unique.
_GENOME_PREFIX = {
    "human": re.compile(r"(?:GRCH3[78]|HG19|HG38)[_-]+(.+)"),
    "mouse": re.compile(r"(?:GRCM3[89]|MM10|MM39)[_-]+(.+)"),
}


@dataclass(frozen=True)
class Nomenclature:
    """The names of one species. Keys are upper case; values are current symbols, upper case too."""

    species: Species
    official: dict[str, str] = field(default_factory=dict)  # Symbols, former symbols and Ensembl ids.
    aliases: dict[str, list[str]] = field(default_factory=dict)
    human_ortholog: dict[str, str] = field(default_factory=dict)

    def respell(self, name: str) -> str | None:
        """Recognise an official name that was decorated on its way into a matrix."""
        if "ENS" in name and (found := _ENSEMBL_ID.search(name)):
            return self.official.get(found[0])
        if "." in name and (symbol := self.official.get(name.replace(".", "-"))):
            return symbol
        if "|" in name:
            return self.official.get(name.partition("|")[0])
        if found := _GENOME_PREFIX[self.species].match(name):
            return self.official.get(found[1])
        return None

    def symbols(self, names: Sequence[str]) -> list[str | None]:
        """Resolve upper-case names by their official spelling alone."""
        lookup = self.official.get
        return [lookup(name) or self.respell(name) for name in names]

    def fill_gaps(self, names: Sequence[str], symbols: list[str | None]) -> None:
        """Resolve what is left, in the light of the names already resolved.

        A numbered copy joins its original. An alias counts only if it leads to one gene
        that nothing else in the list stands for.
        """
        gaps = [position for position, symbol in enumerate(symbols) if symbol is None]
        if not gaps:
            return
        present, spelled = set(symbols), set(names)
        claims: dict[str, list[int]] = {}
        for position in gaps:
            name = names[position]
            candidates = self.aliases.get(name) or self.aliases.get(name.replace(".", "-"), ())
            absent = [symbol for symbol in candidates if symbol not in present]
            if len(absent) == 1:
                claims.setdefault(absent[0], []).append(position)
            elif (copy := _COPY_SUFFIX.fullmatch(name)) and copy[1] in spelled:
                symbols[position] = self.official.get(copy[1])
        for symbol, positions in claims.items():
            if len({names[position] for position in positions}) == 1:
                for position in positions:
                    symbols[position] = symbol


@cache
def nomenclature(species: Species) -> Nomenclature:
    table = Nomenclature(species)
    text = gzip.decompress((files(__package__) / f"data/{species}.tsv.gz").read_bytes()).decode()
    for line in text.upper().splitlines()[1:]:
        symbol, ids, former, last = line.split("\t")
        for name in f"{symbol} {ids} {former}".split():
            table.official[name] = symbol
        if species == "human":
            for alias in set(last.split()):
                table.aliases.setdefault(alias, []).append(symbol)
        elif last:
            table.human_ortholog[symbol] = last
    return table


def guess_species(names: Sequence[str]) -> Species:
    """Decide by the names that only one species has; letter case breaks a tie and no more."""
    human, mouse = nomenclature("human"), nomenclature("mouse")
    sample = names if len(names) <= 4000 else sorted(names)[:: len(names) // 2000]
    upper = [name.upper() for name in sample]
    in_human, in_mouse = human.symbols(upper), mouse.symbols(upper)
    only_human = sum(h is not None and m is None for h, m in zip(in_human, in_mouse, strict=True))
    only_mouse = sum(
        h is None and m is not None and (name not in human.aliases or spelling == name.capitalize())
        for h, m, name, spelling in zip(in_human, in_mouse, upper, sample, strict=True)
    )
    if only_human or only_mouse:
        # A xenograft aligned to both genomes has as many of each, and its tumour is human.
        return "mouse" if only_mouse > 2 * only_human else "human"
    shared = [name for name, symbol in zip(sample, in_mouse, strict=True) if symbol]
    capitalised = sum(name == name.capitalize() != name.upper() for name in shared)
    return "mouse" if 2 * capitalised > max(len(shared), len(sample) // 2) else "human"
