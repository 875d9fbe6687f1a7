"""Reading a page without a browser, and what the tests put in one."""

import html
import re

import msgspec

from cckd.runtime.files import write_json
from cckd.runtime.manifest import Latency
from cckd.runtime.results import Benchmark, Sustained, Window
from cckd.runtime.sensors import Reading

CLASSES = ["<img src=x onerror=alert(1)> & $a_b$ {{ 7 }}", "very_long_" * 12, "高密度住宅区与商业混合用地"]
MISLABELLED = '"><b>wrong.png'


def section(folder, name):
    """Return the markup of the first section with this id or class."""
    return re.search(rf'<section \w+="{name}">(.*?)</section>', (folder / "report.html").read_text("utf-8"), re.S)[1]


def text(folder, name):
    """Return what a reader sees in a section."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", section(folder, name))).split())


def write_board(run, path, **changes):
    """Write what a board that heats up and throttles would bring back from this run's INT8 file."""
    report = msgspec.json.decode((run / "report.json").read_bytes())
    windows = [
        Window(
            end_s=30 * step,
            latency_ms=Latency(20 + step, 30, 40),
            images_per_s=50,
            sensors=Reading(power_w=6.5 - step / 10, temperature_c=55.5 + 5 * step, throttling=["hot"] * (step > 4)),
        )
        for step in range(1, 7)
    ]
    measured = {
        "latency_ms": Latency(20.25, 30, 40),
        "sensors": Reading(power_w=6.5, power_source="vcgencmd", temperature_c=50),
        "joules_per_image": 0.13,
        "sustained": Sustained(windows=windows, slowdown=1.24),
    }
    fields = {
        "arch": report["student"]["arch"],
        "image_size": report["image_size"],
        "device": report["device"] | {"board": "Raspberry Pi <5>"},
        "variants": [each | measured if each["precision"] == "int8" else each for each in report["variants"]],
    }
    write_json(path, Benchmark(**fields | changes, images=31, reference=None, idle=Reading(power_w=2.5), problems=[]))
    return path
