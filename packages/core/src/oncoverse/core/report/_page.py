"""Collect a report's parts, and write them as one file."""

from __future__ import annotations

import html
import os
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from ..files import replacing
from ._citations import CITATIONS, Citation
from ._figures import Picture
from ._text import Table, as_text

MAX_ROWS = 30
_WARNINGS = "<!-- warnings -->"  # Its place in page.html. Users' text is escaped, so it cannot hold this.
_PAGE_FILES = ("page.html", "page.css")
_LIBRARIES = ("oncoverse-core", "anndata", "numpy", "pandas", "scipy", "numba", "matplotlib")


@dataclass
class Section:
    """`parts` are in reading order, each with its kind. `settings` come last."""

    title: str
    parts: list[tuple[str, Any]] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)

    def text(self, text: str) -> None:
        self.parts.append(("text", text))

    def facts(self, facts: Mapping[str, Any]) -> None:
        self.parts.append(("facts", _as_facts(facts)))

    def chosen(self, *settings: Mapping[str, Any]) -> None:
        for some in settings:
            self.settings |= _as_facts(some)

    def table(self, caption: str, table: pd.DataFrame | None, max_rows: int = MAX_ROWS) -> None:
        if table is not None and len(table):
            self.parts.append(("table", Table.of(caption, table, max_rows)))

    def figure(self, caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """A plot that refuses these data leaves its reason, and the rest of the report stands."""
        try:
            self.parts.append(("picture", Picture.of(caption, lambda: plot(*arguments, **options))))
        except InputError as error:
            self.parts.append(("note", f"A figure was not drawn. {as_text(str(error))}"))


def _as_facts(facts: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, value in facts.items() if value is not None and (text := as_text(value))}


class Report:
    """A page about one package's results. It checks `path` at once, so that a mistake costs no work."""

    def __init__(self, package: str, path: str | os.PathLike[str], title: str) -> None:
        self.path = _checked(path)
        self.package, self.title = f"oncoverse-{package}", str(title)
        self.simulated = ""
        self.findings: list[str] = []
        self.cautions: list[str] = []
        self.methods: list[str] = []
        self.sections: list[Section] = []
        self.libraries: list[str] = []
        self._cited: set[Citation] = set()

    def section(self, title: str) -> Section:
        self.sections.append(section := Section(title))
        return section

    def caution(self, applies: Any, text: str) -> None:
        if applies:
            self.cautions.append(text)

    def cite(self, name: str) -> str:
        """List a work among the references, and give the words that cite it."""
        self._cited.add(work := CITATIONS[name])
        return f"{work.authors} {work.year}"

    def write(self) -> None:
        import jinja2

        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        template, style = (files(__package__).joinpath(name).read_text("utf-8") for name in _PAGE_FILES)
        versions = {name: version(name) for name in (self.package, *_LIBRARIES, *self.libraries)}
        page = environment.from_string(template).render(
            report=self,
            style=style,
            today=date.today().isoformat(),
            cautions=_once(self.cautions),
            methods=_once(self.methods),
            citations=sorted(self._cited),
            versions=versions | {"Python": platform.python_version()},
        )
        with replacing(self.path) as file:
            file.write(page.encode("utf-8", "replace"))


def add_warnings(path: Path, texts: Sequence[str]) -> None:
    """Put in a written report what its tools warned of, which only their caller knows."""
    items = "".join(f"<li>{html.escape(text)}</li>" for text in texts)
    page = path.read_text("utf-8").replace(_WARNINGS, f"<h3>Warnings of this run</h3><ul>{items}</ul>")
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _once(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _checked(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, such as 'report.html'; got a {type(path).__name__}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():  # A slip must not replace the data.
        raise InputError(f"path must be a file whose name ends in .html; got {str(path)!r}.")
    if not file.parent.is_dir():
        raise InputError(f"The folder {str(file.parent)!r} does not exist. Make it, or choose another path.")
    return file
