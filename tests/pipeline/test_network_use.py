"""The network is used once for pretrained weights, and never again. A server on loopback stands in for the hub."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants

from cckd.distill.network import create_network
from tests.fixtures import write_colours
from tests.pipeline.small import SMALL

COMMANDS = """
import json, sys
from cckd.pipeline.cli import main
for arguments in json.loads(sys.argv[1]):
    assert not main(arguments, standalone_mode=False), arguments
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serve weights for test_resnet to an empty cache, and yield the list of requests."""
    weights, requests = safetensors.torch.save(timm.create_model("test_resnet").state_dict()), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(weights)))
            self.send_header("ETag", hashlib.sha256(weights).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "hub")
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": cache}
        # The environment's timeout is for the real hub. One of years overflows the client's wait for a connection.
        settings["HF_HUB_ETAG_TIMEOUT"] = constants.DEFAULT_ETAG_TIMEOUT
        for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
            monkeypatch.setattr(constants, name, value)
        for name, value in {"HF_ENDPOINT": address, "HF_HUB_CACHE": cache, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield requests
        server.shutdown()


def pretrained():
    torch.manual_seed(0)
    return create_network("test_resnet", 3, 32, pretrained=True).state_dict()


def test_cached_weights_load_with_no_request_and_give_the_same_network(hub):
    downloaded = pretrained()
    assert hub
    hub.clear()
    torch.testing.assert_close(pretrained(), downloaded, rtol=0, atol=0)
    assert not hub


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_command_opens_a_connection_once_the_weights_are_on_disk(hub, tmp_path):
    pretrained()
    write_colours(tmp_path / "data")
    options = [each for each in SMALL if each != "--no-pretrained"]
    commands = [
        ["run", "data", "--out", "run", *options, "--epochs", "1", "--teacher-epochs", "1", "--budget", "100"],
        ["fit", "data", "--out", "fit", *options, "--epochs", "1", "--teacher-epochs", "1", "--max-size-mb", "99"],
        ["predict", "run", "data/red"],
        ["check", "run", "--data", "run/split.csv", "--precision", "fp32", "--min-accuracy", "0"],
        ["map", "run", "data/red/000.png", "--out", "map.tif"],
        ["pack", "run", "--profile", "cpu", "--out", "kit.tar.gz"],
    ]
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", "calls"]
    command = [*strace, sys.executable, "-c", COMMANDS, json.dumps(commands)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line for line in (tmp_path / "calls").read_text().splitlines() if "AF_INET" in line] == []
