"""Run coarse tasks on the user's Dask cluster if there is one, and otherwise on threads.

Dask is optional: nothing here imports it unless the user has.
"""

from __future__ import annotations

import io
import logging
import math
import operator
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import batched, chain, cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from numba.extending import is_jitted

from ._parcel import RECORDER, Parcel, Receipt, versions
from .compute import ordered_map

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger("oncoverse")
TASKS_AHEAD = 4  # For each slot: enough that one slow task idles no other, and few enough to bound memory.
PATIENCE = 60  # Seconds to wait for a worker, once all are gone.
_LIBRARIES = {"sklearn": "scikit-learn"} | {
    name: name for name in ("numpy", "scipy", "pandas", "numba", "xgboost")
}
_PACKAGES = ("core", "malignant", "subtype", "spatial", "survival", "bmr")


def in_worker() -> bool:
    if "distributed" not in sys.modules:
        return False
    with suppress(ValueError):
        sys.modules["distributed"].get_worker()
        return True
    return bool(RECORDER.receipts)  # Dask does not know the threads that a task starts.


def slot_threads(threads: int) -> int:
    """How many of `threads` may be used here. A worker gives each task one."""
    return 1 if in_worker() else threads


def _versions_in_use() -> dict[str, str]:
    names = _LIBRARIES | {f"oncoverse.{name}": f"oncoverse-{name}" for name in _PACKAGES}
    return versions(["Python", *(name for module, name in names.items() if module in sys.modules)])


@cache
def stay_local(client_id: str, reason: str) -> None:
    logger.warning("Running on this machine and not on the Dask cluster: %s.", reason)


def _objection(client: Client) -> str | None:
    if client.asynchronous or client.status != "running":
        return "its client is asynchronous, or not connected"
    if client.scheduler.address.startswith("inproc"):
        return "its workers are threads of this process"
    wanted = _versions_in_use()
    answers = client.run(versions, list(wanted), on_error="return")
    for address, found in answers.items():
        if isinstance(found, Exception):
            return f"the worker {address} cannot run this oncoverse ({found!r})"
        for name in wanted:
            if found[name] != wanted[name]:
                return f"the worker {address} has {name} {found[name]}, and this machine {wanted[name]}"
    return None if answers else "it has no workers yet. Call client.wait_for_workers(1) first"


def current_client() -> Client | None:
    """The user's client, unless we are inside a worker or its workers cannot give the same results."""
    if "distributed" not in sys.modules or in_worker():
        return None
    import dask
    from distributed import Client

    try:
        client: Client = Client.current()
    except ValueError:
        return None
    if not dask.config.get("oncoverse.cluster", True):
        return None
    try:
        reason = _objection(client)
    except Exception as error:
        reason = f"it does not answer ({error!r})"
    if reason:
        stay_local(client.id, reason)
    return None if reason else client


def _slots(client: Client) -> list[str]:
    """A worker's address for each of its threads, in turns. A cluster that does not answer has none."""
    try:
        own = [[address] * n for address, n in client.nthreads().items()]
    except Exception:
        own = []
    if not own:
        stay_local(client.id, "its workers are gone")
    return [address for address in chain(*zip_longest(*own)) if address]


def n_slots() -> int:
    """How many tasks the cluster runs at once, or 0 without one."""
    client = current_client()
    return 0 if client is None else len(_slots(client))


class Spread[Item, Result]:
    """A function to map many times. It travels once, with all that it refers to, so keep items small.

    In a worker it must change nothing, read no file of the client, and ask `slot_threads` before it starts
    threads. If the cluster fails, what is left runs here.
    """

    def __init__(self, function: Callable[[Item], Result], threads: int) -> None:
        self._function, self._threads, self._client = function, slot_threads(threads), current_client()
        self._parcel: Future[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parcel is not None:
            self._parcel.release()

    def map(self, items: Iterable[Item], *, are_tiny: bool = False) -> Iterator[Result]:
        """Give results in order. Items that `are_tiny` go in one batch for each slot of the cluster."""
        left = iter(items)
        if self._client is not None:
            left = yield from self._on_cluster(self._client, left, are_tiny)
        yield from ordered_map(self._function, left, self._threads)

    def _on_cluster(
        self, client: Client, items: Iterator[Item], are_tiny: bool
    ) -> Generator[Result, None, Iterator[Item]]:
        """Yield results, and return the items that are left if the cluster fails."""
        if not (slots := _slots(client)):
            return items
        size = 1
        if are_tiny:
            every = list(items)
            items, size = iter(every), math.ceil(len(every) / len(slots)) or 1
        batches, turns = batched(items, size, strict=False), cycle(slots)
        pending: deque[tuple[Item, ...]] = deque()
        futures: deque[Future[bytes]] = deque()
        try:
            while True:
                pending += islice(batches, TASKS_AHEAD * len(slots) - len(pending))
                if not pending:
                    return iter(())
                try:
                    for batch in islice(pending, len(futures), None):
                        futures.append(self._submit(client, batch, next(turns)))
                    receipt = receive(client, futures[0])
                except Exception as error:
                    stay_local(client.id, f"a task could not be run there ({error!r})")
                    self._client = None
                    return chain(*pending, items)
                pending.popleft()
                futures.popleft().release()
                yield from receipt.replay()
        finally:
            if futures and client.status == "running":
                client.cancel(list(futures))

    def _submit(self, client: Client, batch: tuple[Item, ...], worker: str) -> Future[bytes]:
        """The scheduler sees only bytes and the standard library, so it needs no oncoverse."""
        import cloudpickle

        if self._parcel is None:
            self._parcel = send(client, self._function)
        # Left to itself, the scheduler would queue every task on the worker that holds the inputs.
        where = {"workers": [worker], "allow_other_workers": True}
        key = f"oncoverse-{uuid4().hex}"
        return client.submit(operator.call, self._parcel, cloudpickle.dumps(batch), key=key, **where)


def send(client: Client, function: Callable[[Any], Any]) -> Future[Parcel]:
    """Give the cluster a function, once. A worker calls the parcel with a pickled batch of items."""
    import cloudpickle
    import dask

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            # By name, since numba would send a copy that must be compiled again.
            return value.__qualname__ if is_jitted(value) else super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(function)
    sealed = pickle.dumps(Parcel(file.getvalue(), _versions_in_use()))
    # A task and not `scatter`: the scheduler keeps it, and runs it again if its holders die.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        parcel: Future[Parcel] = client.submit(pickle.loads, sealed, key=f"oncoverse_inputs-{uuid4().hex}")
    return parcel


def receive(client: Client, future: Future[bytes]) -> Receipt:
    """Wait for a task's receipt, for as long as the cluster has workers."""
    from distributed import wait

    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(TimeoutError):
            wait([future], timeout=1)
            receipt: Receipt = pickle.loads(future.result(timeout=10 * PATIENCE))
            return receipt
        if client.nthreads():
            deadline = time.monotonic() + PATIENCE
    raise TimeoutError(f"no worker for {PATIENCE} s")


def cluster_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`ordered_map`, on the cluster if there is one. See `Spread` for what `function` may do."""
    with Spread(function, threads) as spread:
        yield from spread.map(items)
