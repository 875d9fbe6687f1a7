import struct
import zlib

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from cckd.runtime import ImageError, header
from cckd.runtime.preprocess import Preprocess, Scene, load_image

SMALL = Preprocess.rgb(32)


def smooth(width=256, height=256):
    coarse = np.random.default_rng(0).integers(0, 256, (24, 24, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def gap(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("shape", [(256, 256), (300, 173), (67, 131), (20, 20)])
def test_a_scene_gives_nearly_the_same_input_in_every_format(tmp_path, shape):
    smooth(*shape).save(tmp_path / "a.jpg", quality=95, subsampling=0)
    decoded = Image.open(tmp_path / "a.jpg").convert("RGB")
    from_array = load_image(np.asarray(decoded), SMALL)
    assert from_array.shape == (32, 32, 3)
    assert gap(load_image(tmp_path / "a.jpg", SMALL), from_array) < 1
    assert np.array_equal(load_image(decoded, SMALL), from_array)
    for name in ("a.png", "a.TIFF", "a.bmp"):
        decoded.save(tmp_path / name)
        assert np.array_equal(load_image(tmp_path / name, SMALL), from_array)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_scene_decoded_for_several_sizes_matches_single_loads(tmp_path, suffix):
    smooth().save(path := tmp_path / f"a{suffix}")
    scene = Scene(path)
    assert scene.pixels().shape == (256, 256, 3)
    for settings in map(Preprocess.rgb, (160, 128, 40)):
        assert np.array_equal(scene.model_input(settings), load_image(path, settings))


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    upright, exif = smooth(128, 256), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / f"a{suffix}", exif=exif)
    assert gap(load_image(path, SMALL), load_image(upright, SMALL)) < 6


def test_every_colour_mode_gives_three_channels(tmp_path):
    colour = Image.new("RGB", (40, 40), (200, 100, 50))
    images = {mode: colour.convert(mode) for mode in ("RGB", "RGBA", "L", "LA")} | {"P": colour.quantize()}
    for mode in ("RGBA", "LA"):
        images[mode].putalpha(0)
    for mode, image in images.items():
        image.save(tmp_path / "a.png")
        expected = (124, 124, 124) if mode.startswith("L") else (200, 100, 50)
        assert (load_image(tmp_path / "a.png", SMALL) == expected).all(), mode


def test_a_crop_keeps_the_centre_and_no_crop_keeps_everything():
    pixels = np.zeros((64, 192, 3), np.uint8)
    pixels[:, 60:132] = 255
    assert load_image(pixels, Preprocess.rgb(32, crop=1.0)).min() == 255
    assert load_image(pixels, SMALL).mean() == pytest.approx(255 * 72 / 192, abs=2)


def test_damaged_files_are_named_with_the_cause(tmp_path):
    smooth().save(tmp_path / "cut.jpg")
    content = (tmp_path / "cut.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(content[: len(content) // 2])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("hello")
    causes = {"cut.jpg": "truncated", "empty.png": "empty", "text.png": "format", "gone.png": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(ImageError, match=f"{name}: .*{cause}"):
            load_image(tmp_path / name, SMALL)


def test_deep_images_are_refused_not_clipped(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    rgb48 = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(7))) + chunk(b"IEND", b"")
    (tmp_path / "rgb.png").write_bytes(rgb48)
    Image.fromarray(np.full((8, 8), 9000, np.uint16)).save(tmp_path / "grey.tif")
    for name in ("rgb.png", "grey.tif"):
        with pytest.raises(ImageError, match="16-bit values, and the model takes 8-bit"):
            load_image(tmp_path / name, SMALL)


def test_a_fourth_band_that_is_not_alpha_is_refused(tmp_path):
    Image.new("RGBX", (8, 8)).save(tmp_path / "nir.tif")
    assert Image.open(tmp_path / "nir.tif").tag_v2[TiffImagePlugin.EXTRASAMPLES] == (0,)
    with pytest.raises(ImageError, match="4 bands"):
        load_image(tmp_path / "nir.tif", SMALL)


@pytest.mark.parametrize("array", [np.zeros((32, 32, 3)), np.zeros((3, 32, 32), np.uint8), np.zeros(5, np.uint8)])
def test_arrays_of_another_type_or_layout_are_refused(array):
    with pytest.raises(ImageError, match="uint8 pixels as height x width x 3"):
        load_image(array, SMALL)


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(header, "MAX_PIXELS", 1000)
    with pytest.raises(ImageError, match="over the limit"):
        load_image(smooth(), SMALL)
