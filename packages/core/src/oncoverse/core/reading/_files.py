"""Open files that may be gzipped, and refuse what is past a limit before it takes any memory."""

import codecs
import csv
import gzip
import io
import json
import os
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from ..errors import InputError

type File = str | os.PathLike[str]

MAX_TABLE_BYTES = 2**31
MAX_JSON_BYTES = 2**29
MAX_LINE_BYTES = 2**24
MAX_PACKING = 256  # Only a file that repeats itself packs so tightly.
BYTES_A_LINE = 32  # A line costs memory however short it is, so a limit on bytes is also one on lines.
DAMAGED = (OSError, EOFError, ValueError, zlib.error)
_BLOCK_BYTES = 2**19


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of {what}, not a {type(path).__name__}.")
    return Path(path).expanduser()


def local_file(path: object, what: str) -> Path:
    if not (file := as_path(path, what)).is_file():
        raise InputError(f"{path} is not a file on this machine. Give the path of {what}.")
    return file


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".bgz")


def open_bytes(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if is_gzipped(path) else path.open("rb")


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not UTF-8 text. Save it again as that, a table as CSV or TSV. "
        "The name of a gzipped file must end in .gz."
    )


def _long_line(path: Path) -> InputError:
    return InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit. Check its line ends.")


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, FileNotFoundError, PermissionError:
        raise
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except (*DAMAGED, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}. It may be damaged or cut short.") from None


def _blocks(path: Path, max_bytes: int, remedy: str) -> Iterator[bytes]:
    size, n_read = path.stat().st_size, 0
    with open_bytes(local_file(path, "a file")) as file:
        while max(size, n_read) <= max_bytes:
            if not (block := file.read(_BLOCK_BYTES)):
                return
            n_read += len(block)
            yield block
    raise InputError(f"{path} holds over {max_bytes >> 20:,} MB, the limit for such a file. {remedy}")


def check_text(path: Path, max_bytes: int) -> None:
    """Pass over a file that is to be read whole, keeping none of it."""
    length, n_lines, max_lines = 0, 0, max_bytes // BYTES_A_LINE
    with naming_damage(path):
        for block in _blocks(path, max_bytes, "Split it, or keep only what is needed."):
            if b"\0" in block:
                raise _not_text(path)
            end = b"\n" if b"\n" in block else b"\r"
            if length + block.find(end) % (len(block) + 1) > MAX_LINE_BYTES:
                raise _long_line(path)
            length = len(block) - 1 - block.rfind(end) if end in block else length + len(block)
            n_lines += count_byte(block, end)
            if n_lines > max_lines:
                raise InputError(f"{path} has over {max_lines:,} lines, the limit for such a file. Split it.")


def packed_too_tightly(path: Path) -> InputError:
    return InputError(
        f"{path} unpacks to over {MAX_PACKING} times its size, the limit. "
        "If it is what you meant, unpack it first."
    )


def check_packing(path: Path) -> None:
    """Refuse a gzip bomb by its start, where a file is streamed and may be of any size."""
    most = MAX_PACKING * _BLOCK_BYTES
    if is_gzipped(path) and path.stat().st_size > most / 1032:  # Deflate packs no tighter.
        with path.open("rb") as file, suppress(EOFError):
            if gzip.GzipFile(fileobj=io.BytesIO(file.read(_BLOCK_BYTES))).seek(most) == most:
                raise packed_too_tightly(path)


def stream_lines(path: Path) -> Iterator[str]:
    """Lines keep their endings and any bytes that are not UTF-8, so that their size can be told."""
    with io.TextIOWrapper(open_bytes(path), "utf-8", "surrogateescape", newline="") as file:
        while line := file.readline(MAX_LINE_BYTES + 1):
            if "\0" in line:
                raise _not_text(path)
            if len(line) > MAX_LINE_BYTES:
                raise _long_line(path)
            yield line


def read_text(path: Path, max_bytes: int) -> bytes:
    """Give UTF-8 text whose lines end in a line feed however they were saved. The last may lack it."""
    check_text(path, max_bytes)
    with naming_damage(path), open_bytes(path) as file:
        if not (text := file.read().removeprefix(codecs.BOM_UTF8)).isascii():
            text.decode()
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def lines_in(text: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(text))


def read_lines(path: Path, max_bytes: int) -> list[str]:
    return list(lines_in(read_text(path, max_bytes)))


def table_text(path: File) -> tuple[Path, bytes]:
    """Give a user's table as `parse_table` takes it."""
    file = as_path(path, "a file")
    if file.suffix.lower() in (".xlsx", ".xls", ".rds", ".rda", ".rdata", ".zip"):
        raise InputError(f"{file} is not text. Save the table as CSV or TSV, or pass it as a DataFrame.")
    return file, read_text(file, MAX_TABLE_BYTES)


def count_byte(block: Buffer, byte: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def read_json(path: Path, remedy: str) -> Any:
    try:
        for _ in _blocks(path, MAX_JSON_BYTES, remedy):
            pass
        with open_bytes(path) as file:
            return json.load(file)
    except InputError, FileNotFoundError:
        raise
    except (*DAMAGED, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}. {remedy}") from error
