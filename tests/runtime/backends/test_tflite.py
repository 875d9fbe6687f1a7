import numpy as np

from cckd.runtime.backends.tflite import dequantize, quantize


def test_values_are_rounded_to_the_grid_and_never_wrap():
    assert quantize(np.array([1.0, 5.0, -5.0]), 0.02, -10, np.dtype("int8")).tolist() == [40, 127, -128]


def test_outputs_are_dequantized_without_overflow():
    assert np.allclose(dequantize(np.array([40, 127], np.int8), 0.02, -10), [1.0, 2.74])


def test_float_tensors_pass_unchanged():
    values = np.array([1.25, -300.5], np.float32)
    assert quantize(values, 0, 0, values.dtype).tolist() == dequantize(values, 0, 0).tolist() == values.tolist()
