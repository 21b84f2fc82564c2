"""Work on a real Dask cluster: two worker processes on loopback."""

import logging
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from anndata import AnnData
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

from oncoverse import bmr, core, malignant, subtype, survival
from oncoverse.bmr._checkpoint import Checkpoint
from oncoverse.core import cluster
from oncoverse.core.cluster import Spread, cluster_map, current_client, slot_threads
from oncoverse.core.errors import OncoverseWarning, ScaleError
from oncoverse.core.expression import Expression

SEARCH = {"n_folds": 2, "population": 6, "generations": 2, "n_trees": 10, "max_features": 8}


@pytest.fixture(scope="module")
def local_cluster():
    # Without an address, the scheduler would still serve its health pages on port 8787.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Watching stacks and memory would take more time than the tests do.
    with (
        dask.config.set(
            {
                "distributed.worker.profile.enabled": False,
                "distributed.admin.tick.interval": "1s",
                "distributed.admin.system-monitor.interval": "1h",
                "distributed.admin.system-monitor.gil.enabled": False,
            }
        ),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=quiet,
            memory_limit=0,
        ) as started,
    ):
        yield started


@pytest.fixture
def client(local_cluster):
    with Client(local_cluster) as opened:
        opened.wait_for_workers(2)
        yield opened


@contextmanager
def without_cluster():
    with dask.config.set({"oncoverse.cluster": False}):
        yield


@pytest.fixture
def receipts(monkeypatch, caplog):
    """What comes back from workers, in a test during which nothing falls back to this process."""
    received, wait = [], cluster.receive

    def watched(*arguments):
        received.append(wait(*arguments))
        return received[-1]

    monkeypatch.setattr(cluster, "receive", watched)
    yield received
    assert not [record for record in caplog.get_records("call") if "Dask cluster" in record.getMessage()]


def worker_pids(client):
    return set(client.run(os.getpid).values())


def test_tasks_run_in_order_in_both_workers_on_one_thread(client):
    def describe(item):
        time.sleep(0.02)
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        with ThreadPoolExecutor(1) as pool:
            is_nested = current_client() is not None or pool.submit(cluster.in_worker).result() is False
        inner = set(cluster_map(lambda _: threading.get_ident(), range(4), 4))
        return item, os.getpid(), (blas, slot_threads(8), is_nested, inner == {threading.get_ident()})

    items, pids, limits = zip(*cluster_map(describe, range(20), 2), strict=True)
    assert items == tuple(range(20))
    assert set(pids) == worker_pids(client)
    assert all(found == ({1}, 1, False, True) for found in limits)


def test_inputs_travel_once_and_tiny_tasks_in_batches(client, receipts):
    sent = []

    class Large:
        def __reduce__(self):
            sent.append(1)
            return np.ones, (3,)

    large = Large()
    with Spread(lambda item: item * large.sum(), 1) as spread:
        for n_items in (101, 0, 7):
            assert list(spread.map(range(n_items), are_tiny=True)) == list(range(0, 3 * n_items, 3))
    assert len(sent) == 1
    assert [len(receipt.results) for receipt in receipts] == [51, 50, 4, 3]


def test_errors_warnings_and_logs_come_back(client, receipts, caplog):
    def complain(item):
        if item:
            raise ScaleError("not expression")
        warnings.warn("a caveat", OncoverseWarning, stacklevel=1)
        logging.getLogger("oncoverse").warning("%d%% dropped", 5)

    with (
        pytest.warns(OncoverseWarning, match="a caveat"),
        pytest.raises(ScaleError, match=r"^not expression$"),
    ):
        list(cluster_map(complain, range(2), 1))
    assert "5% dropped" in caplog.messages
    assert len(receipts) == 2


def test_an_interrupt_cancels_what_is_pending(client, tmp_path, monkeypatch):
    def wait_for_leave(item):
        (tmp_path / f"{item}.started").touch()
        while not (tmp_path / "leave").exists():
            time.sleep(0.02)

    def interrupted(*_):
        while not any(tmp_path.iterdir()):
            time.sleep(0.02)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "receive", interrupted)
        with pytest.raises(KeyboardInterrupt):
            list(cluster_map(wait_for_leave, range(50), 1))
    try:
        for _ in range(500):
            if not any(client.run(lambda dask_worker: len(dask_worker.state.ready)).values()):
                break
            time.sleep(0.02)
        assert not any(client.processing().values())
    finally:
        (tmp_path / "leave").touch()
    assert list(cluster_map(abs, range(4), 1)) == [0, 1, 2, 3]
    assert len(list(tmp_path.glob("*.started"))) <= 2


class Unimportable:
    def __reduce__(self):
        return __import__, ("a_package_that_workers_lack",)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("version", "has oncoverse-core"),
        ("late version", "joined later"),
        ("no package", "cannot run this oncoverse"),
        ("late import", "a_package_that_workers_lack"),
        ("unpicklable", "pickle"),
    ],
)
def test_an_unfit_cluster_leaves_the_work_here(client, monkeypatch, caplog, fault, reason):
    held = {"late import": Unimportable(), "unpicklable": threading.Lock()}.get(fault)
    if "version" in fault:
        monkeypatch.setattr(cluster, "_versions_in_use", lambda: {"oncoverse-core": "0.0"})
    if fault == "late version":
        monkeypatch.setattr(cluster, "_objection", lambda _: None)
    if fault == "no package":
        monkeypatch.setattr(cluster, "_versions_in_use", lambda: {Unimportable(): "1"})
    found = list(cluster_map(lambda item: (item, os.getpid(), held), range(12), 2))
    assert found == [(item, os.getpid(), held) for item in range(12)]
    assert reason in caplog.text


@pytest.fixture(scope="module")
def cohorts():
    return survival.datasets.simulated_cohorts((70, 50), n_genes=40, effect=2)


def assert_same_model(found, wanted):
    pd.testing.assert_frame_equal(found.validation, wanted.validation, check_exact=True)
    for name, table in wanted.tables.items():
        pd.testing.assert_frame_equal(found.tables[name], table, check_exact=True)
    for name, scores in wanted.held_out.items():
        pd.testing.assert_series_equal(found.held_out[name], scores, check_exact=True)


def test_3s_and_its_comparison_give_the_same_bits(client, cohorts, receipts):
    asked = {"recipes": ["3s", "top 5"], "options": SEARCH}
    with without_cluster():
        wanted = survival.tl.compare_recipes(cohorts, **asked).models
    for name, model in survival.tl.compare_recipes(cohorts, **asked).models.items():
        assert_same_model(model, wanted[name])
    # The recipes share their learners: two folds for each fit, of six at most. The rest is the search.
    assert 2 < sum(isinstance(receipt.results[0], tuple) for receipt in receipts) <= 2 * 6
    assert any(isinstance(receipt.results[0], float) for receipt in receipts)
    receipts.clear()
    assert_same_model(survival.tl.fit(cohorts, method="3s", options=SEARCH), wanted["3s"])
    assert sum(isinstance(receipt.results[0], tuple) for receipt in receipts) == 2 + 5  # Whole folds too.


@pytest.fixture(scope="module")
def genomes():
    made = bmr.datasets.simulated_cohort(40, n_genes=100, n_drivers=2)
    return bmr.pp.build(made.mutations, made.elements, tracks=made.tracks, genome=made.genome)


def fitted(genomes, **options):
    bmr.tl.fit(genomes, n_bootstraps=2, **options)
    return np.concatenate([adata.obs["expected"] for adata in genomes.mod.values()])


def test_published_bootstraps_give_the_same_bits(client, genomes, receipts):
    with without_cluster():
        wanted = fitted(genomes, method="published")
    np.testing.assert_array_equal(fitted(genomes, method="published"), wanted)
    assert len(receipts) == 2 * 2


def test_bmr_splits_give_the_same_bits(client, genomes, receipts):
    with without_cluster():
        wanted = bmr.tl.evaluate(genomes, n_splits=2, n_bootstraps=2)
    found = bmr.tl.evaluate(genomes, n_splits=2, n_bootstraps=2)
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    assert len(receipts) == 2


def test_the_client_keeps_checkpoints(client, genomes, receipts, tmp_path, monkeypatch):
    with without_cluster():
        wanted = fitted(genomes)
    keep = Checkpoint.keep

    def stop_at_five(*arguments):
        if len(list(tmp_path.iterdir())) == 5:
            raise KeyboardInterrupt
        return keep(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "keep", stop_at_five)
        with pytest.raises(KeyboardInterrupt):
            fitted(genomes, checkpoint=tmp_path)
    np.testing.assert_array_equal(fitted(genomes, checkpoint=tmp_path), wanted)
    assert len(receipts) == 4 + 2 * 2  # No member was fitted twice.


# Keep this last: the workers that replace the dead ones have imported nothing yet.
def test_a_fit_survives_the_death_of_every_worker_that_holds_its_inputs(
    client, cohorts, receipts, monkeypatch
):
    with without_cluster():
        wanted = survival.tl.fit(cohorts, covariates="age")
    doomed, wait = worker_pids(client), cluster.receive

    def kill_after_two(*arguments):
        if len(receipts) == 2:
            for pid in doomed:
                os.kill(pid, signal.SIGKILL)
        return wait(*arguments)

    monkeypatch.setattr(cluster, "receive", kill_after_two)
    assert_same_model(survival.tl.fit(cohorts, covariates="age"), wanted)
    assert len(receipts) == 3 * 5 + 2
    assert not doomed & worker_pids(client)


def label_cells(adata):
    malignant.tl.classify(adata, sample_key="half")
    malignant.tl.infer_cnv(adata)
    subtype.tl.annotate(adata)
    core.tl.score_signatures(adata, {"first": adata.var_names[:500:5].tolist()}, method=["aucell", "mean"])
    return adata


def test_cells_are_scored_in_the_workers_to_the_same_bits(client, receipts, tumour, tmp_path):
    tumour.obs["half"] = np.arange(tumour.n_obs) % 2
    tumour.write_zarr(tmp_path / "cells.zarr")
    stored = zarr.open_group(tmp_path / "cells.zarr", mode="r")["X"]
    tumour.X = read_elem_lazy(stored, chunks=(tumour.n_obs // 3 + 1, -1))
    with without_cluster():
        alone = label_cells(tumour.copy())
    assert not receipts
    spread = label_cells(tumour)
    assert len(receipts) == 3 * 7  # Each chunk in each pass, of which copy number makes four.
    pd.testing.assert_frame_equal(spread.obs, alone.obs, check_exact=True)
    for key in ("cnv_arms", "tme_labels", "score_aucell", "score_mean"):
        pd.testing.assert_frame_equal(spread.obsm[key], alone.obsm[key], check_exact=True)
    genes = (adata.uns["malignancy"]["genes"] for adata in (spread, alone))
    pd.testing.assert_frame_equal(*genes, check_exact=True)
    assert alone.obsm["X_cnv"].nnz
    assert not (spread.obsm["X_cnv"] != alone.obsm["X_cnv"]).nnz


def in_chunks(adata, chunks=(40, -1)):
    return AnnData(da.from_array(adata.X, chunks=chunks, asarray=False), var=adata.var)


def test_only_a_portable_function_leaves_this_process(client, receipts, tumour):
    is_kept = np.arange(120) % 3 > 0
    expected = np.diff(Expression(tumour[:120]).of_cells(is_kept).to_csr().indptr)
    expression = Expression(in_chunks(tumour[:120], (40, 10_000))).of_cells(is_kept)
    written = np.zeros(len(expected), int)

    def count(block):
        written[block.rows] = np.diff(block.indptr)
        return np.diff(block.indptr), os.getpid()

    counts, pids = zip(*(found for _, found in expression.map_blocks(count, is_portable=True)), strict=True)
    np.testing.assert_array_equal(np.concatenate(counts), expected)
    assert set(pids) <= worker_pids(client)
    assert not written.any()
    assert {pid for _, (_, pid) in expression.map_blocks(count)} == {os.getpid()}
    np.testing.assert_array_equal(written, expected)


def test_bad_cells_are_named_from_a_worker(client, receipts, tumour):
    tumour = tumour[:200].copy()
    tumour.X = tumour.X.astype(np.float32)
    tumour.X.data[tumour.X.indptr[190]] = -1
    with pytest.raises(ScaleError, match="cell number 190"):
        subtype.tl.annotate(in_chunks(tumour))
    assert receipts[-1].error


def test_cells_that_the_cluster_fails_on_are_scored_here(client, tumour, monkeypatch, caplog):
    expression, answers = Expression(in_chunks(tumour[:120])), [cluster.receive]
    monkeypatch.setattr(cluster, "receive", lambda *arguments: answers.pop()(*arguments))
    blocks = list(expression.map_blocks(lambda _: os.getpid(), is_portable=True))
    assert [(rows.start, pid == os.getpid()) for rows, pid in blocks] == [(0, False), (40, True), (80, True)]
    assert "not on the Dask cluster" in caplog.text


def test_cells_get_the_same_calls_when_a_worker_is_killed(client, receipts, tumour, tmp_path):
    doomed = worker_pids(client)

    def die_once(chunk, block_id=None):
        if block_id[0] == 5 and os.getpid() in doomed and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    spread = in_chunks(tumour)
    spread.X = spread.X.map_blocks(die_once, meta=spread.X._meta)
    for adata in (tumour, spread):
        malignant.tl.classify(adata)
    assert (tmp_path / "killed").exists()
    assert len(receipts) == spread.X.numblocks[0]
    for column in ("malignancy", "malignancy_score", "malignancy_cnv_evidence"):
        np.testing.assert_array_equal(spread.obs[column], tumour.obs[column])
