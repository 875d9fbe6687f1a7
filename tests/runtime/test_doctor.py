from cckd.runtime.doctor import diagnose, format_diagnosis
from tests.boards import put_library, write_board, write_files


def test_a_jetson_gets_versions_and_a_fix_for_each_library_that_does_not_import(tmp_path, monkeypatch):
    root = write_board(tmp_path, "nvidia,p3767-0005 nvidia,tegra234", "Orin Nano Kit", l4t="36.4.3")
    write_files(root / "sys/devices/system/cpu/cpufreq/policy0", {"scaling_min_freq": 9, "scaling_max_freq": 9})
    monkeypatch.setenv("PATH", str(tmp_path))
    put_library(monkeypatch, tmp_path, "tensorrt", "raise ImportError('libnvinfer.so.10 is missing')")
    put_library(monkeypatch, tmp_path, "onnxruntime", "print('a warning'); __version__ = '1.2.3'")
    put_library(monkeypatch, tmp_path, "openvino", "import os, signal; os.kill(os.getpid(), signal.SIGKILL)")

    diagnosis = diagnose(root=root)

    device, (tensorrt, onnxruntime, openvino, _) = diagnosis.device, diagnosis.runtimes
    assert (device.profile, device.jetpack, device.cpu_clocks_pinned) == ("jetson-orin-nano", 6, True)
    assert (onnxruntime.version, onnxruntime.wanted, onnxruntime.fix) == ("1.2.3", True, None)
    assert "libnvinfer.so.10" in tensorrt.problem
    assert "signal 9" in openvino.problem
    text = format_diagnosis(diagnosis)
    for expected in (
        "Orin Nano Kit",
        "tensorrt: sudo apt install",
        "--force-reinstall openvino",
        "Power: n/a",
        "tegrastats",
    ):
        assert expected in text
