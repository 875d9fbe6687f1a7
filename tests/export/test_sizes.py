import json

import pytest
import torch
from click.testing import CliRunner

from cckd.export.sizes import count_macs
from cckd.pipeline.cli import main


def test_the_counts_are_those_of_the_papers_table_4():
    result = CliRunner().invoke(main, ["size", "resnet50", "resnet18", "mobilenetv2_100", "--json"])
    rows = json.loads(result.stdout)
    assert [row["parameters"] for row in rows] == [23_551_061, 11_187_285, 2_250_773]
    assert [row["parameter_share"] for row in rows] == [100, 47.50, 9.56]
    # The paper counts a batch of eight.
    assert [8 * row["macs"] / 1e9 for row in rows] == pytest.approx([32.88, 14.55, 2.50], abs=0.005)
    assert rows[1]["flops"] == 2 * rows[1]["macs"]


def test_one_convolution_by_hand_with_what_was_not_counted():
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, padding=1, bias=False), torch.nn.MaxPool2d(2))
    assert count_macs(module, 32) == (221_184, {"aten::max_pool2d": 1})
