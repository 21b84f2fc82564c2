"""Open the bytes under a table's header for pyarrow, and stop a gzip bomb wherever it lies."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from oncoverse.core.reading import MAX_PACKING, Layout, is_gzipped, packed_too_tightly

_FREE_BYTES = 2**27  # So much may unpack from any file.


@dataclass(frozen=True)
class Rows:
    path: Path
    file: pa.NativeFile
    stream: pa.NativeFile

    def limited[Part: pa.RecordBatch | NDArray[Any] | memoryview](
        self, parts: Iterable[Part]
    ) -> Iterator[Part]:
        """Pass on what is made from the stream, while that is in proportion to what was read of the file."""
        n_bytes = 0
        for part in parts:
            if (n_bytes := n_bytes + part.nbytes) > max(MAX_PACKING * self.file.tell(), _FREE_BYTES):
                raise packed_too_tightly(self.path)
            yield part


@contextmanager
def rows_of(layout: Layout) -> Iterator[Rows]:
    with pa.OSFile(str(layout.path)) as file:
        stream = pa.CompressedInputStream(file, "gzip") if is_gzipped(layout.path) else file
        stream.read(len("".join(layout.above).encode(errors="surrogateescape")))
        yield Rows(layout.path, file, stream)
