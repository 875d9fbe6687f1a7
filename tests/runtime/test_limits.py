"""Small files that claim to be huge are refused from their headers, by a process that could never hold them."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import tifffile
from PIL import Image

from tests.fixtures import write_bundle

CAPPED = """
import resource, sys
from cckd.runtime import Classifier
classifier = Classifier(sys.argv[1], threads=1)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 200_000_000, resource.RLIM_INFINITY))
for path in sys.argv[2:]:
    print(*classifier.stream(path))
"""


def png(path, side):
    Image.new("RGB", (1, 1)).save(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    return path


def tiff(path, **tags):
    tifffile.imwrite(path, np.zeros((8, 8, 3), np.uint8), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    return path


def test_huge_images_are_refused_under_a_cap_on_memory(tmp_path):
    causes = {
        png(tmp_path / "large.png", 9_000): "over the limit of 80,000,000",
        png(tmp_path / "larger.png", 12_000): "over the limit of 80,000,000",
        png(tmp_path / "vast.png", 60_000): "limit of",
        tiff(tmp_path / "vast.tif", ImageWidth=60_000, ImageLength=60_000): "limit of",
        tiff(tmp_path / "deep.tif", ImageWidth=8_000, ImageLength=8_000, SamplesPerPixel=60_000): "60000 bands",
    }
    command = [sys.executable, "-c", CAPPED, write_bundle(tmp_path / "bundle"), *causes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, (path, cause) in zip(done.stdout.splitlines(), causes.items(), strict=True):
        assert line.startswith(str(path))
        assert cause in line
