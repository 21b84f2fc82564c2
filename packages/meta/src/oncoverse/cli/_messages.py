"""Turn errors and warnings into lines that make sense at a shell."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oncoverse.core.errors import InputError, ModelFileError

MAX_LINE = 700
_ARGUMENT = re.compile(r"""(?<![^\s(`])`?([a-z_]+)(=(?:'[^']*'|"[^"]*"|\w+)?)?`?(?![\w/'\]]|\.\w)""")


def say(text: str) -> None:
    """Print one line to stderr, whatever breaks and escapes a file's name or content put in it."""
    line = " ".join("".join(mark if mark.isprintable() else " " for mark in text).split())
    if len(line) > MAX_LINE:  # The remedy is at the end.
        line = f"{line[: MAX_LINE // 2]} ... {line[-MAX_LINE // 2 :]}"
    print(f"oncoverse: {line}", file=sys.stderr, flush=True)


def flags_of(command: Any) -> dict[str, str]:
    """Give a command's flags by their names in Python."""
    return {option.name: option.opts[0] for option in command.params if option.opts[0].startswith("--")}


def with_flags(text: str, flags: Mapping[str, str]) -> str:
    """Spell `sample_key` and `scale='counts'` as `--sample-key` and `--scale counts`."""

    def respelt(found: re.Match[str]) -> str:
        name, value = found[1], (found[2] or "=")[1:]
        if name not in flags or not (found[2] or "_" in name):
            return found[0]
        if value == "False":
            return f"--no-{flags[name][2:]}"
        return flags[name] if value in ("", "True") else f"{flags[name]} {value}"

    return _ARGUMENT.sub(respelt, text)


def explained(error: Exception, flags: Mapping[str, str]) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, InputError | ModelFileError | OSError | ImportError):
        return with_flags(str(error), flags)
    if isinstance(error, MemoryError):
        return "The memory ran out. Give the job more, or give it fewer samples at once."
    return f"Unexpected {type(error).__name__}: {error}. Set ONCOVERSE_DEBUG=1 for a traceback to report."


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever a library raises on reading it."""
    try:
        yield
    except InputError, MemoryError, ImportError, PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind}: {error}. It may be cut short, or another kind of file."
        ) from error


@contextmanager
def collected() -> Iterator[list[tuple[int, str]]]:
    """Gather the level and text of each warning and log record, once."""
    notes: list[tuple[int, str]] = []

    def note(level: int, text: object) -> None:
        if (level, str(text)) not in notes:
            notes.append((level, str(text)))

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.levelno, record.getMessage())

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        is_for_developers = issubclass(category, (DeprecationWarning, FutureWarning, ResourceWarning))
        # The tools add up a gene's columns, which anndata's advice would prevent.
        is_for_developers |= str(message).startswith("Variable names are not unique")
        note(logging.INFO if is_for_developers else logging.WARNING, message)

    # pooch has a handler of its own, and says what our notice of the licence has said.
    from pooch import get_logger

    ours, theirs, handler = logging.getLogger("oncoverse"), get_logger(), Handler()
    levels = ours.level, theirs.level
    ours.setLevel(logging.INFO)
    theirs.setLevel(logging.ERROR)
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="default"):
            warnings.showwarning = show
            yield notes
    finally:
        logging.root.removeHandler(handler)
        ours.setLevel(levels[0])
        theirs.setLevel(levels[1])
