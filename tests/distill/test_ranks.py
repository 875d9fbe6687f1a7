import json
import os
import socket
import subprocess
import sys

from cckd.distill.checkpoint import load_checkpoint
from tests.fixtures import write_colours
from tests.pipeline.small import SMALL

# Each rank has half of a batch, in which every class spans both ranks.
SCRIPT = """
import sys, torch
from cckd.distill import ranks
from cckd.distill.losses import create_losses
from cckd.distill.network import Outputs

def loss_and_gradient(rows):
    torch.manual_seed(0)
    student, teacher = ({4: torch.randn(6, 5, 4, 4)[rows], 8: torch.randn(6, 5, 2, 2)[rows]} for _ in "st")
    student = Outputs(None, None, {at: each.requires_grad_() for at, each in student.items()})
    teacher = Outputs(None, None, teacher)
    loss = create_losses("cckd", {}, student, teacher)["cckd"]
    value = loss(student, loss.targets(teacher), torch.tensor([0, 1, 1, 0, 0, 1])[rows])
    return value, torch.autograd.grad(value, list(student.stages.values()))

whole, gradients = loss_and_gradient(slice(None))
with ranks.joined():
    assert ranks.count() == 2
    rows = slice(3 * ranks.rank(), 3 * ranks.rank() + 3)
    # DDP averages the ranks' gradients.
    torch.testing.assert_close(loss_and_gradient(rows), (whole, [2 * each[rows] for each in gradients]))
    from cckd.pipeline.cli import main
    main(sys.argv[1:], standalone_mode=False)
"""


def test_two_ranks_share_class_centres_and_finish_one_run(tmp_path):
    data, script, run = write_colours(tmp_path / "data", per_class=35, size=40), tmp_path / "job.py", tmp_path / "run"
    script.write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launcher, f"--master-port={port}", script, "run", data, "--out", run, *SMALL, "--method", "cckd+vid"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("onnxruntime/int8") == 1
    report = json.loads((run / "report.json").read_text())
    assert report["data"]["test"] == 21
    assert report["variants"][0]["agreement"] == 100
    assert [epoch.images for epoch in load_checkpoint(run / "student.safetensors").card.history] == [64] * 16
