import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
import safetensors.torch
from distributed import Client, LocalCluster

from cckd.distill.losses import loss_names
from cckd.pipeline.comparison_results import Comparison, Result, format_comparison
from tests.pipeline.small import SMALL, cckd, snapshot


def results(folder):
    return json.loads((folder / "compare.json").read_text())["results"]


@pytest.fixture(scope="module")
def compared(colours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    cckd("compare", colours, "--out", folder, "--methods", "none,kd", "--seeds", 2, *SMALL)
    return folder


def test_the_table_has_t_intervals_and_differences_paired_by_seed():
    scores = {"kd": [90, 92, 94], "cckd": [91, 93, 95], "sp": [89]}
    rows = [
        Result(method, seed, each, 2 * each - 100, 7) for method in scores for seed, each in enumerate(scores[method])
    ]
    lines = format_comparison(Comparison(student="a", test_images=9, results=rows)).splitlines()
    # t(0.975, 2) = 4.303, and the standard error is 2 / sqrt(3).
    assert [" ".join(line.split()) for line in lines[2:5]] == [
        "kd 3 84.00 ± 9.94 92.00 ± 4.97 7",
        "cckd 3 86.00 ± 9.94 +2.00 ± 0.00 93.00 ± 4.97 +1.00 ± 0.00 7",
        "sp 1 78.00 -2.00 89.00 -1.00 7",
    ]


def test_the_notes_say_what_sets_the_students_apart():
    one = [Result("kd", 0, 90, 80, 7)]
    settings = {"pretrained": False, "val_images": 8, "unlabelled_images": 30}
    text = format_comparison(Comparison(student="a", test_images=9, results=one, **settings))
    assert all(each in text for each in ("random weights", "30 model-labelled", "12.50 points"))
    assert not any(each in text for each in ("±", "Test - kd"))


def test_a_loss_is_free_to_change_until_a_student_uses_it(compared, colours, tmp_path):
    folder, config = shutil.copytree(compared, tmp_path / "more"), tmp_path / "tuned.toml"

    def compare(table, methods, status):
        config.write_text(f"[distill.losses]\n{table}")
        options = ["--methods", methods, "--seeds", 1, *SMALL, "--config", config]
        return cckd("compare", colours, "--out", folder, *options, status=status).stderr

    assert "unknown key 'angel_weight'" in compare("rkd.angel_weight = 10", "none", 2)
    assert "strides must be some of" in compare("hint.strides = [3, 4]", "none", 2)
    assert "kd.temperature is 4.0 there" in compare("kd.temperature = 2", "rkd", 2)
    compare("rkd.angle_weight = 10", "rkd", 0)
    assert "rkd.angle_weight is 10 there" in compare("rkd.angle_weight = 20", "rkd", 2)


def test_a_compared_student_is_the_one_that_run_trains(compared, colours, tmp_path):
    cckd("teacher", colours, "--out", tmp_path, *SMALL)
    cckd("distill", tmp_path, "--method", "kd")
    paths = (tmp_path / "student.safetensors", *(compared / f"students/kd-{seed}.safetensors" for seed in (0, 1)))
    alone, same, other = (safetensors.torch.load_file(path)["fc.weight"] for path in paths)
    assert alone.equal(same)
    assert not alone.equal(other)


def test_every_loss_trains_and_finished_students_are_kept(compared, colours, tmp_path):
    folder = shutil.copytree(compared, tmp_path / "more")
    before = snapshot(folder / "students")
    cckd("compare", colours, "--out", folder, "--methods", ",".join(loss_names()), "--seeds", 1, *SMALL)
    assert before.items() <= snapshot(folder / "students").items()
    assert {each["method"] for each in results(folder)} == {"none", *loss_names()}
    assert len(results(folder)) == len(loss_names()) + 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--methods", "kd", "--epochs", 3], "student.epochs is 16 there"),
        (["--methods", "kd", "--epochs", 3], "to reuse this teacher"),
        (["--methods", "kd,kd"], "each method once"),
        (["--methods", "Hint + KD, kd+hint"], "each method once"),
        (["--methods", "none+kd"], "none cannot be part of the sum"),
        (["--methods", "kd", "--method", "dkd"], "takes no --method"),
        (["--methods", "kd,nts"], "Unknown method 'nts'"),
        (["--methods", "kd", "--scheduler", "nonsense://127.0.0.1:1"], "Cannot reach the Dask scheduler"),
    ],
)
def test_a_bad_comparison_changes_nothing(compared, colours, options, cause):
    before = snapshot(compared)
    assert cause in cckd("compare", colours, "--out", compared, *SMALL, *options, status=2).stderr
    assert snapshot(compared) == before


def test_a_cluster_finishes_when_a_worker_is_killed_mid_run(colours, tmp_path):
    killed = []

    def kill_one(client):
        deadline = time.monotonic() + 240
        while not killed and time.monotonic() < deadline:
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if len(busy) == 2 and list(tmp_path.glob("students/*.progress.safetensors")):
                killed.append(pids[busy[0]])
                os.kill(killed[0], signal.SIGKILL)
            time.sleep(0.02)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **local) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            pids = client.run(os.getpid)
            killer = threading.Thread(target=kill_one, args=(client,), daemon=True)
            killer.start()
            options = ["--methods", "none,cckd+kd", "--seeds", 2, "--scheduler", cluster.scheduler_address]
            cckd("compare", colours, "--out", tmp_path, *options, *SMALL)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert killed
    assert [(each["method"], each["seed"]) for each in results(tmp_path)] == [
        (method, seed) for method in ("none", "cckd+kd") for seed in (0, 1)
    ]
    assert not list(tmp_path.glob("students/*.progress.safetensors"))
