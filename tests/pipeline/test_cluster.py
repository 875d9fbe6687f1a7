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
