import pytest

from cckd.profiles import board_model, detect_profile, jetpack_version, l4t_release
from tests.boards import write_board


@pytest.mark.parametrize(
    ("compatible", "model", "name"),
    [
        ("nvidia,jetson-nano nvidia,tegra210", "NVIDIA Jetson Nano Developer Kit", "jetson-nano"),
        ("nvidia,p3509-0000+p3668-0001 nvidia,tegra194", "A carrier", "jetson-xavier-nx"),
        ("nvidia,galen nvidia,tegra194", "Jetson-AGX", "jetson-agx-xavier"),
        ("nvidia,p3768-0000+p3767-0005-super nvidia,tegra234", "", "jetson-orin-nano"),
        ("nvidia,p3768-0000+p3767-0000 nvidia,tegra234", "NVIDIA Orin Nano Developer Kit", "jetson-orin-nx"),
        ("nvidia,tegra234", "NVIDIA Orin NX Developer Kit", "jetson-orin-nx"),
        ("nvidia,p3737-0000+p3701-0005 nvidia,tegra234", "", "jetson-agx-orin"),
        ("nvidia,tegra234", "Jetson AGX Orin", "jetson-agx-orin"),
        ("nvidia,tegra264", "", "jetson-agx-thor"),
        ("raspberrypi,400 brcm,bcm2711", "Raspberry Pi 400", "raspberry-pi-4"),
        ("raspberrypi,5-model-b brcm,bcm2712", "Raspberry Pi 5 Model B", "raspberry-pi-5"),
        ("rockchip,rk3588", "Some AGX NX board", "cpu"),
    ],
)
def test_a_board_is_known_by_its_chip_and_module(tmp_path, compatible, model, name):
    assert detect_profile(write_board(tmp_path, compatible, model)).name == name
    assert board_model(tmp_path) == (model or None)


def test_a_missing_or_unreadable_device_tree_is_a_plain_cpu(tmp_path):
    assert detect_profile(tmp_path).name == "cpu"
    (tmp_path / "proc/device-tree/model").mkdir(parents=True)
    (tmp_path / "proc/device-tree/compatible").write_bytes(b"\xff\xfe\0")
    assert (detect_profile(tmp_path).name, jetpack_version(tmp_path)) == ("cpu", None)


@pytest.mark.parametrize(("l4t", "jetpack"), [("32.7.1", 4), ("35.6.0", 5), ("36.4.7", 6), ("38.2.0", 7), ("39.2", 7)])
def test_jetpack_follows_from_the_release_file(tmp_path, l4t, jetpack):
    write_board(tmp_path, "nvidia,tegra234", l4t=l4t)
    assert (l4t_release(tmp_path), jetpack_version(tmp_path)) == (l4t, jetpack)
