import os
import threading
import time

import dask.config
import pytest
from distributed import LocalCluster, get_worker

from cckd.pipeline.cluster import Cluster
from cckd.runtime import CckdError


@pytest.fixture
def local():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0, "distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **settings) as cluster,
    ):
        yield cluster


def test_work_that_ends_its_workers_is_an_error_that_suggests_why(local):
    def lose_contact():
        get_worker().loop.add_callback(get_worker().batched_stream.abort)
        time.sleep(1)

    with Cluster(local.scheduler_address) as cluster, pytest.raises(CckdError, match="lack of memory"):
        list(cluster.map(lose_contact, [()]))


def test_a_scheduler_that_stops_is_an_error_that_says_how_to_go_on(local):
    local.scale(0)
    stop = threading.Timer(1, local.sync, [local.scheduler.close])
    with Cluster(local.scheduler_address) as cluster:
        stop.start()
        with pytest.raises(CckdError, match="Repeat the command"):
            list(cluster.map(time.sleep, [(2,)]))
    stop.join()


@pytest.mark.parametrize("wait_s", [0, 3])
def test_a_scheduler_that_stopped_between_calls_is_named(local, tmp_path, wait_s):
    with Cluster(local.scheduler_address) as cluster:
        local.scale(0)
        local.sync(local.scheduler.close)
        time.sleep(wait_s)
        for call in (
            lambda: list(cluster.map(abs, [(1,)])),
            cluster.worker_count,
            lambda: cluster.check_paths([tmp_path]),
        ):
            with pytest.raises(CckdError, match="Lost the Dask"):
                call()


def test_a_result_is_released_once_it_is_here_so_a_lost_worker_cannot_repeat_it(local):
    with Cluster(local.scheduler_address) as cluster:
        results = cluster.map(abs, [(-1,), (-2,), (-3,)])
        next(results), next(results), next(results)
        deadline = time.monotonic() + 5
        while len(local.scheduler.tasks) > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(local.scheduler.tasks) <= 1


def test_a_calls_own_error_comes_last_and_unchanged(local, tmp_path):
    with Cluster(local.scheduler_address) as cluster:
        results = cluster.map(os.listdir, [(tmp_path / "absent",), (tmp_path,)])
        assert next(results) == []
        with pytest.raises(FileNotFoundError):
            next(results)
