import pytest

from cckd.profiles import ProfileError, load_profile, profile_names

VALID = 'name = "drone"\nvariants = ["tflite/int8"]\n'


@pytest.mark.parametrize("name", profile_names())
def test_built_in_profiles_put_tensorrt_first_on_jetsons_alone(name):
    profile = load_profile(name)
    jetson = name.startswith("jetson")
    assert profile.name == name
    assert (profile.backends[0] == "tensorrt") == ("tensorrt" in profile.backends) == jetson
    assert bool(profile.jetpack) == bool(profile.power_rails) == jetson


def test_the_nano_gets_what_jetpack_4_takes():
    nano = load_profile("jetson-nano")
    assert (nano.opset, nano.tensorrt_input, nano.jetpack) == (13, "float32", [4])
    assert "tensorrt/int8" not in nano.variants


def test_a_users_file_may_start_with_a_byte_order_mark(tmp_path):
    (tmp_path / "drone.toml").write_text(VALID + "threads = 2", encoding="utf-8-sig")
    assert load_profile(tmp_path / "drone.toml").threads == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID + "thread = 2", "unknown key 'thread'; choose from .*threads"),
        (VALID.replace("tflite", "trt"), "unknown backend 'trt'.*tensorrt"),
        (VALID.replace("int8", "int4"), "unknown precision 'int4'.*fp16"),
        (VALID.replace("/int8", ""), "backend/precision"),
        (VALID.replace('"tflite/int8"', ""), "variants is empty"),
        (VALID + 'power_rails = ["VIN", "VIN"]', "'VIN' more than once"),
        (VALID + "threads = 0", "threads must be at least 1"),
        (VALID + "memory_gb = nan", "memory_gb must be above 0"),
        (VALID + 'opset = "13"', "opset"),
        ('name = "drone"', "variants"),
        ("name = drone", "line 1"),
    ],
)
def test_a_malformed_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "drone.toml").write_text(text)
    with pytest.raises(ProfileError, match=f"drone.toml.*{message}"):
        load_profile(tmp_path / "drone.toml")


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ProfileError, match=r"'orin'.*jetson-orin-nx"):
        load_profile("orin")
