"""Read ranges of the flat arrays of a sparse matrix in HDF5 or Zarr: on any thread, and each chunk once."""

import os
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import decompress  # Over twice as fast as zlib's.
from numpy.typing import DTypeLike, NDArray

PIECE_VALUES = 1 << 20  # Asked of h5py or zarr at a time, at least, since each call has a cost.
_DEFLATE, _SHUFFLE = 1, 2  # HDF5's numbers for its filters.
Fill = Callable[[int, NDArray], None]  # Writes the chunk of that number into an array of its size and type.


def _hdf5_reader(dataset: Any) -> Fill | None:
    """Read HDF5 chunks from the file itself, if they are plain or gzip: h5py lets one thread in at a time."""
    import h5py

    if not (isinstance(dataset, h5py.Dataset) and dataset.chunks and dataset.dtype.kind in "fiu"):
        return None
    file, settings = dataset.file, dataset.id.get_create_plist()
    filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
    if (
        (file.driver, file.mode, file.userblock_size) != ("sec2", "r", 0)
        or filters not in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE])
        or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype)
        or not (hasattr(os, "preadv") and hasattr(dataset.id, "chunk_iter"))
    ):
        return None
    # The open file, and not its path, which may since have been given to another.
    handle, (size,), dtype = file.id.get_vfd_handle(), dataset.chunks, dataset.dtype
    places = np.zeros((-(-len(dataset) // size), 2), np.int64)

    def note(chunk: Any) -> None:
        if not chunk.filter_mask:
            places[chunk.chunk_offset[0] // size] = chunk.size, chunk.byte_offset

    dataset.id.chunk_iter(note)

    def fill(number: int, out: NDArray) -> None:
        length, offset = places[number].tolist()
        if filters:
            raw = np.frombuffer(decompress(os.pread(handle, length, offset), bufsize=out.nbytes), np.uint8)
            if _SHUFFLE in filters:
                raw = np.stack(list(raw.reshape(-1, size)), axis=1).ravel()
            out[:] = raw.view(dtype).reshape(size)
        elif not length or os.preadv(handle, [out], offset) != out.nbytes:
            raise EOFError

    return fill


def _zarr_reader(array: Any) -> Fill | None:
    """Read the local zstd shards that `write_zarr` makes. zarr takes as long again as decompressing does."""
    import zarr
    from numcodecs import Zstd

    if not (isinstance(array, zarr.Array) and type(array.store) is zarr.storage.LocalStore and array.shards):
        return None
    about: Any = array.metadata.to_dict()
    layout, little = (
        about["codecs"][0]["configuration"],
        {"name": "bytes", "configuration": {"endian": "little"}},
    )
    if (
        len(about["codecs"]) > 1
        or about.get("storage_transformers")
        or [codec["name"] for codec in layout["codecs"]] != ["bytes", "zstd"]
        or layout["codecs"][0] != little
        or list(layout["index_codecs"]) != [little, {"name": "crc32c"}]
        or layout["index_location"] != "end"
    ):
        return None
    folder, key_of = array.store.root / array.path, array.metadata.encode_chunk_key
    (size,), dtype = array.chunks, np.dtype(array.dtype).newbyteorder("<")
    n_chunks = array.shards[0] // size

    def fill(number: int, out: NDArray) -> None:
        shard, chunk = divmod(number, n_chunks)
        with (folder / key_of((shard,))).open("rb") as file:
            # A shard ends with the offset and length of each chunk, and a checksum of four bytes.
            index = file.seek(-16 * (n_chunks - chunk) - 4, os.SEEK_END)
            offset, length = struct.unpack("<QQ", file.read(16))
            file.seek(offset)
            out[:] = np.frombuffer(Zstd().decode(file.read(min(length, index))), dtype).reshape(size)

    return fill


def _read_piece(array: Any, size: int, fill: Fill | None, number: int, out: NDArray | None = None) -> NDArray:
    # The library is left the chunks that were never written or skipped a filter, and names damage.
    if fill:
        with suppress(Exception):
            fill(number, filled := np.empty(size, array.dtype) if out is None else out)
            return filled
    return np.asarray(array[number * size : (number + 1) * size])


class _Piece:
    """Whole chunks, read by the first thread that needs them, and freed with the last range that does."""

    def __init__(self, number: int, read: Callable[[int], NDArray]) -> None:
        self.number, self._read, self._lock = number, read, threading.Lock()
        self._values: NDArray | None = None

    def values(self) -> NDArray:
        with self._lock:
            if self._values is None:
                self._values = self._read(self.number)
            return self._values


class StoredArray:
    """A flat array in a file. Ranges that are asked for in order share the chunks in which they meet."""

    def __init__(self, array: Any, dtype: DTypeLike) -> None:
        chunk, fill = array.chunks[0] if array.chunks else 1, _hdf5_reader(array) or _zarr_reader(array)
        self._size = chunk if fill else chunk * -(-PIECE_VALUES // chunk)
        # A method would make a cycle through `_last`, which keeps the file open.
        self._read = partial(_read_piece, array, self._size, fill)
        self._dtype, self._stored_dtype = np.dtype(dtype), np.dtype(array.dtype)
        self._last = _Piece(-1, self._read)

    def reader(self, start: int, stop: int) -> Callable[[], NDArray]:
        numbers = range(start // self._size, -(-stop // self._size))
        pieces = [self._last if n == self._last.number else _Piece(n, self._read) for n in numbers]
        self._last = pieces[-1] if pieces else self._last
        return partial(self._join, pieces, start, stop)

    def _join(self, pieces: list[_Piece], start: int, stop: int) -> NDArray:
        out = np.empty(stop - start, self._dtype)
        # In the file's order, so that the system reads ahead. The first piece waits: it is the last of the
        # range before, whose thread may be reading it.
        for piece in pieces[1:] + pieces[:1]:
            first = piece.number * self._size
            low, high = max(start, first), min(stop, first + self._size)
            part = out[low - start : high - start]
            if high - low < self._size or self._dtype != self._stored_dtype:
                part[:] = piece.values()[low - first : high - first]
            elif (values := self._read(piece.number, part)) is not part:
                part[:] = values
        return out


def stored_matrix(lazy: Any) -> Any:
    """The CSR matrix in a file that a dask array from anndata reads and does nothing more to, or None."""
    import anndata as ad
    import h5py

    # This is how anndata builds it today. Any other graph is computed by dask.
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        (layer,) = lazy.dask.layers.values()
        call = layer.indices[0][0]
        source, name = call.args
        if lazy.name.startswith("make_dask_chunk-") and call.func.__module__.startswith("anndata."):
            if isinstance(source, Path):
                source = h5py.File(source, "r")[name]
                source = ad.io.sparse_dataset(source) if isinstance(source, h5py.Group) else None
            if source.format == "csr" and source.shape == lazy.shape:
                return source
    return None
