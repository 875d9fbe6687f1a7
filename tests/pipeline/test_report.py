import pytest
import torch

from cckd.distill.network import create_network
from cckd.distill.scenes import Scenes
from cckd.pipeline import report
from cckd.runtime.dataset import read_dataset
from tests.fixtures import write_colours


@pytest.mark.parametrize(("by_threads", "expected"), [({1: 8.0, 4: 3.0}, 3), ({1: 8.0, 4: 900.0}, 8)])
def test_a_network_is_timed_with_the_threads_that_suit_it(tmp_path, monkeypatch, by_threads, expected):
    monkeypatch.setattr(report, "core_count", lambda: 4)
    monkeypatch.setattr(report, "time_calls", lambda *_, **__: [by_threads[torch.get_num_threads()]])
    network, threads = create_network("test_resnet", 3, 32), torch.get_num_threads()
    write_colours(tmp_path / "data", 6)
    with Scenes(read_dataset(tmp_path / "data"), [network.preprocess], tmp_path, 0.6, 0.1, seed=0) as scenes:
        assert report.time_network(network, scenes).p50 == expected
    assert torch.get_num_threads() == threads
