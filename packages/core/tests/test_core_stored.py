"""Sparse matrices in files, read past h5py and dask."""

import weakref

import anndata as ad
import h5py
import numpy as np
import pytest
import zarr
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.expression import _rows, _stored


@pytest.fixture
def matrix(monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 250)
    monkeypatch.setattr(_stored, "PIECE_VALUES", 100)
    counts = np.random.default_rng(0).poisson(0.5, (90, 70)).astype(np.float32)
    counts[[0, 40, 41, 89]] = 0
    return sparse.csr_matrix(counts)


def read(stored):
    blocks = [reader() for reader in reversed(list(_rows.row_readers(stored)))][::-1]
    assert [block.start for block in blocks] == [0, *(block.rows.stop for block in blocks[:-1])]
    return sparse.vstack([block.to_csr(stored.shape[1]) for block in blocks]).toarray()


def write(path, matrix, dtype="f4", userblock_size=0, **layout):
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        ad.io.write_elem(file, "X", matrix)
        for name, kind in (("data", dtype), ("indices", "i8")):
            del file["X"][name]
            file["X"].create_dataset(name, data=getattr(matrix, name), dtype=kind, **layout)
    return path


@pytest.mark.parametrize(
    ("layout", "is_direct"),
    [
        ({}, False),
        ({"chunks": (64,)}, True),
        ({"chunks": (1000,), "compression": "gzip", "dtype": "u2"}, True),
        ({"chunks": (37,), "compression": "gzip", "shuffle": True, "dtype": ">f8"}, True),
        ({"chunks": (64,), "compression": "lzf"}, False),
        ({"chunks": (64,), "compression": "gzip", "fletcher32": True}, False),
        ({"chunks": (64,), "userblock_size": 512}, False),
    ],
)
def test_any_layout_of_hdf5_gives_the_matrix(matrix, layout, is_direct, tmp_path, monkeypatch):
    with h5py.File(write(tmp_path / "x.h5", matrix, **layout)) as file:
        np.testing.assert_array_equal(read(ad.io.sparse_dataset(file["X"])), matrix.toarray())
        reader = _stored._hdf5_reader(file["X/data"])
        assert (reader is not None) == is_direct
        if is_direct:
            monkeypatch.delattr(h5py.Dataset, "__getitem__")
            second = np.empty(layout["chunks"], file["X/data"].dtype)
            reader(1, second)
            np.testing.assert_array_equal(second, matrix.data[len(second) :][: len(second)])


@pytest.mark.parametrize(
    ("layout", "is_direct"),
    [
        ({}, True),
        ({"chunks": (30,), "shards": (300,)}, True),
        ({"chunks": (30,), "shards": (300,), "compressors": zarr.codecs.BloscCodec()}, False),
        ({"chunks": (30,), "shards": None}, False),
    ],
)
def test_any_layout_of_zarr_gives_the_matrix(matrix, layout, is_direct, tmp_path):
    matrix.data[300:690] = 0  # Zarr stores neither this shard nor these chunks.
    ad.io.write_elem(zarr.open_group(tmp_path), "X", matrix, dataset_kwargs=layout)
    group = zarr.open_group(tmp_path, mode="r")["X"]
    np.testing.assert_array_equal(read(ad.io.sparse_dataset(group)), matrix.toarray())
    reader = _stored._zarr_reader(group["indices"])
    assert (reader is not None) == is_direct
    if is_direct:
        (size,) = group["indices"].chunks
        pieces = np.empty((-(-matrix.nnz // size), size), group["indices"].dtype)
        for number, piece in enumerate(pieces):
            reader(number, piece)
        np.testing.assert_array_equal(pieces.ravel()[: matrix.nnz], matrix.indices)


def test_the_open_file_is_read_though_its_path_is_taken(matrix, tmp_path):
    with h5py.File(write(tmp_path / "x.h5", matrix, chunks=(64,))) as file:
        write(tmp_path / "other.h5", 2 * matrix, chunks=(64,)).replace(tmp_path / "x.h5")
        np.testing.assert_array_equal(read(ad.io.sparse_dataset(file["X"])), matrix.toarray())


def test_a_reader_lets_go_of_its_file_without_waiting_for_the_collector(matrix, tmp_path):
    with h5py.File(write(tmp_path / "x.h5", matrix, chunks=(64,))) as file:
        held = weakref.ref(dataset := file["X/data"])
        _stored.StoredArray(dataset, np.float32).reader(0, 100)()
        del dataset
        assert held() is None


def test_each_chunk_is_inflated_once(matrix, tmp_path, monkeypatch):
    calls, inflate = [], _stored.decompress
    monkeypatch.setattr(_stored, "decompress", lambda raw, bufsize: calls.append(1) or inflate(raw))
    with h5py.File(write(tmp_path / "x.h5", matrix, chunks=(400,), compression="gzip")) as file:
        read(ad.io.sparse_dataset(file["X"]))
        assert len(calls) == 2 * file["X/data"].id.get_num_chunks()


def test_damage_is_an_error_and_never_a_wrong_value(matrix, tmp_path):
    path = write(tmp_path / "x.h5", matrix, chunks=(400,), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["X/data"].id.write_direct_chunk((400,), b"not what was written")
    with h5py.File(path) as file, pytest.raises(OSError, match="read data"):
        read(ad.io.sparse_dataset(file["X"]))
    with h5py.File(path, "r+") as file:
        file["X/data"].resize((100,))
        with pytest.raises(InputError, match="incomplete"):
            read(ad.io.sparse_dataset(file["X"]))


@pytest.mark.parametrize("suffix", ["h5", "zarr"])
def test_only_an_untouched_lazy_matrix_is_read_without_dask(matrix, suffix, tmp_path):
    import dask

    path = tmp_path / f"x.{suffix}"
    if suffix == "zarr":
        ad.io.write_elem(zarr.open_group(path), "X", matrix, dataset_kwargs={"chunks": (30,)})
    root = zarr.open_group(path, mode="r") if suffix == "zarr" else h5py.File(write(path, matrix))
    lazy, dense = ad.experimental.read_elem_lazy(root["X"], chunks=(40, -1)), matrix.toarray()
    assert _stored.stored_matrix(lazy) is not None
    np.testing.assert_array_equal(read(lazy), dense)
    doubled = lazy.map_blocks(lambda chunk: 2 * chunk, meta=lazy._meta)
    for changed, expected in (
        (doubled, 2 * dense),
        (dask.optimize(doubled)[0], 2 * dense),
        (lazy[5:], dense[5:]),
    ):
        assert _stored.stored_matrix(changed) is None
        np.testing.assert_array_equal(read(changed), expected)
