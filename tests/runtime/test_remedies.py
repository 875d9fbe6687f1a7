import pytest

from cckd.runtime.remedies import Host, remedy


@pytest.mark.parametrize(
    ("backend", "host", "advice"),
    [
        ("tflite", Host((3, 11), "aarch64"), "pip install ai-edge-litert"),
        ("tflite", Host((3, 8), "aarch64", jetpack=5), 'pip install tflite-runtime "numpy<2"'),
        ("tflite", Host((3, 11), "armv7l"), "tflite-runtime"),
        ("tflite", Host((3, 13), "armv7l"), "64-bit"),
        ("onnxruntime", Host((3, 11), "armv7l"), "64-bit"),
        ("onnxruntime", Host((3, 15), "x86_64"), "Use Python 3.14"),
        ("tensorrt", Host((3, 14), "x86_64"), "pip install tensorrt"),
        ("tensorrt", Host((3, 11), "aarch64"), "needs a Jetson"),
        ("tensorrt", Host((3, 10), "aarch64", jetpack=6), "apt install"),
        ("tensorrt", Host((3, 10), "aarch64", jetpack=6, isolated=True), "--system-site-packages"),
        ("tensorrt", Host((3, 14), "aarch64", jetpack=6), "/usr/bin/python3"),
        ("tensorrt", Host((3, 8), "aarch64", jetpack=4), "trtexec"),
    ],
)
def test_the_advice_suits_the_board_and_its_python(backend, host, advice):
    assert advice in remedy(backend, host)
