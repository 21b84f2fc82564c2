"""Fixtures that the tests of every package share."""

import gc
import os
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anndata as ad
import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import settings
from scipy import sparse

from oncoverse import core
from oncoverse.core.expression import _rows

mpl.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # With all these libraries loaded, collecting takes a twentieth of the time.


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the repository."""
    root = Path(os.environ.get("ONCOVERSE_TEST_DATA", Path(__file__).parents[1] / "shared"))
    if not (root / "data").is_dir():
        pytest.skip("needs the real data sets: set ONCOVERSE_TEST_DATA to the folder that holds data/")
    return root / "data"


@contextmanager
def _serving(folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture(scope="session")
def serving():
    """Serve a folder on loopback, giving its address and the paths asked for."""
    return _serving


@pytest.fixture
def mirror(shared, tmp_path, monkeypatch):
    """Downloads come from exact local copies into an empty cache. Gives the paths asked for."""
    with _serving(shared / "downloads") as (address, requests):
        monkeypatch.setenv("ONCOVERSE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("ONCOVERSE_MIRROR", address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield requests


@pytest.fixture(scope="session")
def whole_tumour():
    return core.datasets.ovarian_tumour()


@pytest.fixture
def tumour(whole_tumour):
    """Real counts that a test may change."""
    return whole_tumour[:300].copy()


def _logged(adata, total=1e4, base=np.e):
    out = adata.copy()
    counts = sparse.csr_matrix(adata.X, dtype=np.float64)
    if total:
        counts = sparse.diags(total / np.maximum(counts.sum(axis=1).A1, 1)) @ counts
    out.X = sparse.csr_matrix(counts if base is None else counts.log1p() / np.log(base), dtype=np.float32)
    return out


@pytest.fixture(scope="session")
def normalised():
    """Scale each cell to `total`, unless None, then take the log to `base`, unless None."""
    return _logged


def _with_x(adata, matrix):
    return ad.AnnData(matrix, obs=adata.obs.copy(), var=adata.var.copy())


def _unsorted(matrix):
    for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        matrix.indices[start:stop] = matrix.indices[start:stop][::-1].copy()
        matrix.data[start:stop] = matrix.data[start:stop][::-1].copy()
    matrix.has_sorted_indices = False
    return matrix


def _stored_zeros(matrix):
    full = sparse.csr_matrix(matrix.toarray() + 1)
    full.data -= 1
    return full


def _backed(adata, matrix, folder):
    _with_x(adata, matrix).write_h5ad(folder / "backed.h5ad")
    return ad.read_h5ad(folder / "backed.h5ad", backed="r")


def _lazy_zarr(adata, matrix, folder):
    import zarr

    _with_x(adata, matrix).write_zarr(folder / "lazy.zarr")
    return _with_x(adata, ad.experimental.read_elem_lazy(zarr.open(folder / "lazy.zarr", mode="r")["X"]))


def _read_lazy(adata, folder):
    adata.write_zarr(folder / "whole.zarr")
    return ad.experimental.read_lazy(folder / "whole.zarr")


def _dask(adata, matrix, chunks):
    import dask.array as da

    return _with_x(adata, da.from_array(matrix, chunks=chunks, asarray=False))


def _view(adata):
    return ad.concat([adata[:7], adata], index_unique="+")[7:]


def _scaled(adata):
    values = _logged(adata).X.toarray()
    return _with_x(adata, (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6))


def _scaled_with_layer(adata):
    out = _scaled(adata)
    out.layers["counts"] = adata.X.copy()
    return out


def _cut_with_raw(adata):
    out = _logged(adata)
    out.raw = out.copy()
    return out[:, :2000].copy()


def _scanpy_pipeline(adata):
    import scanpy as sc

    out = _with_x(adata, adata.X.toarray())  # On sparse input, scanpy spends many seconds compiling.
    sc.pp.normalize_total(out)
    sc.pp.log1p(out)
    out.raw = _with_x(out, sparse.csr_matrix(out.X))
    sc.pp.highly_variable_genes(out, n_top_genes=1000, subset=True)
    sc.pp.scale(out, max_value=10)
    return out


FORMS = {
    "dense": lambda a, _: _with_x(a, a.X.toarray()),
    "dense-fortran-float64": lambda a, _: _with_x(a, np.asfortranarray(a.X.toarray(), dtype=np.float64)),
    "csr-array-int64": lambda a, _: _with_x(a, sparse.csr_array(a.X).astype(np.int64)),
    "csr-unsorted": lambda a, _: _with_x(a, _unsorted(a.X.copy())),
    "csr-stored-zeros": lambda a, _: _with_x(a, _stored_zeros(a.X)),
    "csc": lambda a, _: _with_x(a, a.X.tocsc()),
    "csc-unsorted": lambda a, _: _with_x(a, _unsorted(a.X.tocsc())),
    "view": lambda a, _: _view(a),
    "backed-csr": lambda a, folder: _backed(a, a.X, folder),
    "backed-csc": lambda a, folder: _backed(a, a.X.tocsc(), folder),
    "backed-dense": lambda a, folder: _backed(a, a.X.toarray(), folder),
    "dask-dense": lambda a, _: _dask(a, a.X.toarray(), (110, 5000)),
    "dask-csr": lambda a, _: _dask(a, a.X, (110, -1)),
    "zarr-csr": lambda a, folder: _lazy_zarr(a, a.X, folder),
    "zarr-csc": lambda a, folder: _lazy_zarr(a, a.X.tocsc(), folder),
    "read-lazy": _read_lazy,
    "cpm": lambda a, _: _logged(a, 1e6, None),
    "log1p": lambda a, _: _logged(a),
    "log1p-of-counts": lambda a, _: _logged(a, None),
    "log2-cpm": lambda a, _: _logged(a, 1e6, 2),
    "log10": lambda a, _: _logged(a, 3000, 10),
    "pooled-scales": lambda a, _: ad.concat([a[:100], _logged(a[100:200]), _logged(a[200:], 1e6, 2)]),
    "scaled-with-layer": lambda a, _: _scaled_with_layer(a),
    "cut-with-raw": lambda a, _: _cut_with_raw(a),
    "scanpy-pipeline": lambda a, _: _scanpy_pipeline(a),
}


@pytest.fixture(params=FORMS)
def tumour_in_any_form(request, tumour, tmp_path, monkeypatch):
    """The cells of `tumour`, stored and scaled each way that users have them, read in several blocks."""
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 100_000)
    monkeypatch.setattr(_rows, "SLAB_VALUES", 200_000)
    return FORMS[request.param](tumour, tmp_path)


@pytest.fixture
def scaled_tumour(tumour):
    return _scaled(tumour)


@pytest.fixture(scope="session")
def fingerprint():
    """Summarise all that an in-memory AnnData holds, to show that a call left it alone."""

    def summarise(adata):
        values = adata.X.toarray() if sparse.issparse(adata.X) else np.asarray(adata.X)
        slots = [sorted(map(str, slot)) for slot in (adata.uns, adata.obsm, adata.varm, adata.layers)]
        return values.tobytes(), adata.obs.to_csv(), adata.var.to_csv(), slots

    return summarise


@pytest.fixture(scope="session")
def _whole_slide():
    from oncoverse import spatial

    return spatial.datasets.simulated_slide()


@pytest.fixture
def slide(_whole_slide):
    """A simulated Visium slide of 900 spots that a test may change."""
    return _whole_slide.copy()


@pytest.fixture(scope="session")
def real_slide(shared):
    """Read a real slide by name, such as "her2_H1"."""
    return lambda name: ad.read_h5ad(shared / f"spatial/{name}.h5ad")
