"""Take a function to the chunks of a dask array, in the workers of the user's cluster."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Generator
from itertools import accumulate
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from .. import cluster
from .._parcel import Parcel
from ._rows import Reader, chunk_readers

if TYPE_CHECKING:
    from distributed import Client, Future

# A worker holds a whole row of chunks. Past this many values, that of a matrix cut by columns is too much.
MAX_JOINED_VALUES = 1 << 28


def _submit(client: Client, matrix: Any, run: Callable[[Reader], Any]) -> list[Future[bytes]]:
    """Give dask every chunk at once, so that it computes once what they share, and works where they lie."""
    import dask

    def of_chunk(chunk: tuple[int, int, tuple[Any, ...]]) -> list[Any]:
        offset, n_rows, slabs = chunk
        return [run(read) for read in chunk_readers(iter(slabs), offset, n_rows, len(slabs))]

    def deliver(parcel: Parcel, offset: int, n_rows: int, *slabs: Any) -> bytes:
        return parcel(pickle.dumps([(offset, n_rows, slabs)]))

    parcel = cluster.send(client, of_chunk)
    sizes, task = matrix.chunks[0], dask.delayed(deliver)
    chunks = zip(accumulate(sizes, initial=0), sizes, matrix.to_delayed(), strict=False)
    tasks = [
        task(parcel, offset, n_rows, *slabs, dask_key_name=f"oncoverse_cells-{uuid4().hex}")
        for offset, n_rows, slabs in chunks
        if n_rows
    ]
    return list(client.compute(tasks))


def on_cluster[Result](matrix: Any, run: Callable[[Reader], Result]) -> Generator[Result, None, int]:
    """Yield each block's result in order. Return the number of rows done: 0 if there is no cluster."""
    if not hasattr(matrix, "__dask_graph__") or (client := cluster.current_client()) is None:
        return 0
    sizes = [size for size in matrix.chunks[0] if size]
    if matrix.numblocks[1] > 1 and max(sizes) * matrix.shape[1] > MAX_JOINED_VALUES:
        cluster.stay_local(client.id, "the matrix is cut by columns. Store it by rows (CSR), or rechunk it")
        return 0
    futures: deque[Future[bytes]] = deque()
    n_done = 0
    try:
        for size in sizes:
            try:
                futures = futures or deque(_submit(client, matrix, run))
                receipt = cluster.receive(client, futures[0])
            except Exception as error:
                cluster.stay_local(client.id, f"a task could not be run there ({error!r})")
                break
            futures.popleft().release()
            for results in receipt.replay():
                yield from results
            n_done += size
    finally:
        if futures and client.status == "running":
            client.cancel(list(futures))
    return n_done
