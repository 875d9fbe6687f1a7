import numpy as np
import pytest

from cckd.runtime.backends import Backend
from cckd.runtime.benchmarking.worker import time_model


class SlowStartingDevice(Backend):
    """Queues its work at no cost. Its clock moves only while it waits for the device."""

    def __init__(self):
        self._declare_input([None, 3, 8, 8], np.uint8)
        self.now = 0.0

    def _run(self, batch):
        self.now += 0.010 if self.now else 2.0
        return np.zeros((len(batch), 2), np.float32)

    def close(self):
        pass


def test_warm_up_is_left_out_and_the_wait_for_the_device_is_counted():
    device = SlowStartingDevice()
    timing = time_model(device, np.zeros((1, 8, 8, 3), np.uint8), 0.995, clock=lambda: device.now)
    assert (timing.latency_ms.p50, timing.latency_ms.p99, timing.runs) == (10, 10, 100)
    assert timing.end - timing.start == pytest.approx(1.0)
